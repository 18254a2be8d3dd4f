"""One-shot matching, which transfers an exemplar's landmarks to a scan."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...images.geometry.vectors import normalize_vectors
from ...images.geometry.volume import Array

POSITIVE_MAX_DISTANCE_MM = 8  # The positive learner uses the slices within this distance of a position.
NEGATIVE_MIN_DISTANCE_MM = 35  # The negative learner uses the slices beyond this distance.
POSITIVE_WEIGHT = 0.5  # The weight of the positive learner in the opinion pool.
TEMPERATURE = 0.03
SCALES = np.exp(np.linspace(-0.2, 0.2, 9))  # The patient's size relative to the exemplar.
ORGAN_POSITION_SD_MM = 15  # The deviation of an organ from the position that the global match predicts.
MIN_OVERLAP_MM = 40


@dataclass(frozen=True, eq=False)
class Exemplar:
    """The position and the feature vector of each slice of a reference scan, and its landmarks."""

    positions_mm: Array
    features: Array
    landmarks_mm: dict[str, float]


@dataclass(frozen=True)
class ExemplarMatch:
    """The landmarks that were transferred to a scan, and the quality of the match."""

    landmarks_mm: dict[str, float]  # These may lie outside the scan.
    similarity: float  # The mean cosine similarity of corresponding slices, at most 1.


def match_exemplar(positions_mm: Array, features: Array, exemplar: Exemplar) -> ExemplarMatch:
    """Match `exemplar` to the slices with `positions_mm` and `features`, searching over translation and scale.

    The global match also locates landmarks outside the scan. Those inside it are refined locally.
    """
    mean_features = exemplar.features.mean(axis=0)
    similarity = normalize_vectors(features - mean_features) @ normalize_vectors(exemplar.features - mean_features).T
    opinions = np.column_stack(
        [_compute_log_opinion_pool(similarity, exemplar, position_mm) for position_mm in exemplar.positions_mm]
    )
    first_mm = exemplar.positions_mm[0]
    length_mm = np.ptp(exemplar.positions_mm)
    step_mm = length_mm / (len(exemplar.positions_mm) - 1)
    slice_indices = np.arange(len(positions_mm))

    starts_mm = np.arange(positions_mm[0] - length_mm * SCALES[-1], positions_mm[-1], 2.5)
    exemplar_indices = np.rint((positions_mm - starts_mm[:, None]) / SCALES[:, None, None] / step_mm).astype(int)
    is_overlapping = (exemplar_indices >= 0) & (exemplar_indices < len(exemplar.positions_mm))
    exemplar_indices = exemplar_indices.clip(0, len(exemplar.positions_mm) - 1)
    scores = ((opinions + similarity / 2)[slice_indices, exemplar_indices] * is_overlapping).sum(axis=-1)
    scores -= 10 * np.square(np.log(SCALES))[:, None]
    scores[is_overlapping.sum(axis=-1) < min(len(slice_indices), MIN_OVERLAP_MM / step_mm)] = -np.inf
    best_index = np.unravel_index(scores.argmax(), scores.shape)

    landmarks_mm = {}
    for name, position_mm in exemplar.landmarks_mm.items():
        expected_mm = starts_mm[best_index[1]] + SCALES[best_index[0]] * (position_mm - first_mm)
        if positions_mm[0] < expected_mm < positions_mm[-1] and position_mm <= exemplar.positions_mm[-1]:
            prior = -0.5 * np.square((positions_mm - expected_mm) / ORGAN_POSITION_SD_MM)
            expected_mm = (
                special.softmax(_compute_log_opinion_pool(similarity, exemplar, position_mm) / TEMPERATURE + prior)
                @ positions_mm
            )
        landmarks_mm[name] = float(expected_mm)
    return ExemplarMatch(
        landmarks_mm, float(similarity[slice_indices, exemplar_indices[best_index]][is_overlapping[best_index]].mean())
    )


def _compute_log_opinion_pool(similarity: Array, exemplar: Exemplar, position_mm: float) -> Array:
    """Return log(P(positive)^w P(negative)^(1-w)) for each slice, up to a constant and the temperature."""
    distances_mm = np.abs(exemplar.positions_mm - position_mm)
    positive = similarity[:, distances_mm < POSITIVE_MAX_DISTANCE_MM].max(axis=1)
    negative = similarity[:, distances_mm > NEGATIVE_MIN_DISTANCE_MM].max(axis=1)
    return np.asarray(POSITIVE_WEIGHT * positive - (1 - POSITIVE_WEIGHT) * negative)
