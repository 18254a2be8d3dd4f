"""Detection of the landmarks that bound a body region."""

from pathlib import Path

import numpy as np

from ...images.geometry.volume import Array
from ...images.scan import Scan
from ...resources import RESOURCES_DIRECTORY
from .features import compute_cnn_features, compute_tissue_features
from .matching import Exemplar, match_exemplar
from .thumbnails import THUMBNAIL_SIZE, create_body_thumbnails

EXEMPLAR_DIRECTORY = RESOURCES_DIRECTORY / "Models" / "regions"
MIN_SIMILARITY = {"cnn": 0.22, "tissue": 0.3}
MIN_SCAN_LENGTH_MM = 70
_RIGHT_LUNG_ROI = np.s_[
    :, int(0.25 * THUMBNAIL_SIZE) : int(0.6 * THUMBNAIL_SIZE), int(0.2 * THUMBNAIL_SIZE) : int(0.33 * THUMBNAIL_SIZE)
]


def find_landmarks(scan: Scan, region: str, weights_path: Path | None, thread_count: int = 0) -> dict[str, float]:
    """Return the slice position in mm of each landmark, or an empty dict if `scan` does not match the exemplar.

    Args:
        scan: The CT. The landmarks may lie outside it.
        region: "abdomen" for liver_dome, l3 and aortic_bifurcation, or "neck-thorax" for orbits, lung_apex and
            lung_base.
        weights_path: The ResNet-18 weights, or None to use tissue features.
        thread_count: The number of threads, or 0 for the default.
    """
    positions_mm, thumbnails = create_body_thumbnails(scan)
    tissue_features = compute_tissue_features(thumbnails)
    # A short scan, or one whose first and last slices are alike, cannot be matched.
    if np.ptp(positions_mm) < MIN_SCAN_LENGTH_MM or np.corrcoef(tissue_features[1], tissue_features[-2])[0, 1] > 0.99:
        return {}
    feature_type, features = (
        ("cnn", compute_cnn_features(thumbnails, weights_path, thread_count))
        if weights_path
        else ("tissue", tissue_features)
    )
    with np.load(EXEMPLAR_DIRECTORY / f"{region}.npz") as archive:
        exemplar_landmarks_mm = dict(zip(archive["landmarks"].tolist(), archive["landmarks_mm"].tolist(), strict=True))
        match = match_exemplar(
            positions_mm,
            features,
            Exemplar(archive["positions_mm"], archive[feature_type].astype(np.float32), exemplar_landmarks_mm),
        )
    if match.similarity < MIN_SIMILARITY[feature_type]:
        return {}
    if "liver_dome" in match.landmarks_mm:
        match.landmarks_mm["liver_dome"] = _refine_liver_dome_mm(
            positions_mm, thumbnails, match.landmarks_mm["liver_dome"]
        )
    return match.landmarks_mm


def _refine_liver_dome_mm(positions_mm: Array, thumbnails: Array, matched_mm: float) -> float:
    """Move `matched_mm` to the base of the right lung, since breathing shifts the liver relative to the match."""
    nearby_indices = np.flatnonzero((positions_mm > matched_mm - 90) & (positions_mm < matched_mm + 40))
    is_lung = (thumbnails[_RIGHT_LUNG_ROI][nearby_indices] > -300).mean(axis=(1, 2)) < 0.15
    if not is_lung.any():
        return matched_mm
    first_lung_index = int(is_lung.argmax())
    return (
        float(positions_mm[nearby_indices[first_lung_index]])
        if first_lung_index
        else min(matched_mm, float(positions_mm[nearby_indices[0]]) - 15)
    )
