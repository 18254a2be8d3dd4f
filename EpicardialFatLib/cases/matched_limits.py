"""Fat volumes of two studies of one heart, measured between the same anatomical limits."""

from dataclasses import dataclass

import numpy as np

from ..flags import Flag
from ..images.geometry.volume import Array
from .record import Record

SHIFT_STEP_MM = 0.25
MIN_OVERLAP_FRACTION = 0.6  # Of the shorter pericardium.
# Two superior limits at the bifurcation may differ by this much, because the heart lengthens during inspiration.
RESPIRATORY_TOLERANCE_MM = 6


@dataclass(frozen=True)
class MatchedVolumes:
    """The fat volumes of two studies within the range that both cover."""

    earlier_ml: float
    later_ml: float
    shift_mm: float  # Add this to a slice position of the earlier study to get the same level in the later study.
    is_cropped_above: bool  # Whether one study extends further, so that some of its fat is excluded.
    is_cropped_below: bool


class _SliceProfile:
    """The pericardial area and cumulative fat volume of a case, as functions of the slice position."""

    def __init__(self, record: Record) -> None:
        measurements = record.measurements
        assert measurements is not None
        self._positions_mm, fat_cm2, self._pericardium_areas_cm2 = np.array(measurements.slices).T
        steps_mm = np.diff(self._positions_mm)
        step_mm = float(np.median(steps_mm)) if steps_mm.size else 1.0
        self._edges_mm = np.r_[self._positions_mm[0] - step_mm / 2, self._positions_mm + step_mm / 2]
        self._cumulative_fat_ml = np.r_[0, fat_cm2.cumsum()] * measurements.eat_volume_ml / (fat_cm2.sum() or 1)
        self.inferior_mm = float(self._edges_mm[0])
        self.superior_mm = float(self._edges_mm[-1])
        bifurcation_mm = record.automatic.bifurcation_mm
        self.is_limited_at_bifurcation = (
            bifurcation_mm is not None and abs(self._positions_mm[-1] - bifurcation_mm) <= step_mm
        )
        self.is_complete_below = measurements.lower_limit_mm is None and Flag.CUT_OFF_BELOW not in record.flags

    def interpolate_pericardium_cm2(self, positions_mm: Array) -> Array:
        return np.asarray(np.interp(positions_mm, self._positions_mm, self._pericardium_areas_cm2))

    def compute_fat_ml(self, inferior_mm: float, superior_mm: float) -> float:
        inferior_cumulative_ml, superior_cumulative_ml = np.interp(
            [inferior_mm, superior_mm], self._edges_mm, self._cumulative_fat_ml
        )
        return float(superior_cumulative_ml - inferior_cumulative_ml)


def match_limits(earlier: Record, later: Record) -> MatchedVolumes:
    """Measure the fat of `earlier` and `later` between matched limits.

    An end that is anatomically defined in both studies is kept. At any other end, both are cropped to the shorter
    study.
    """
    earlier_profile = _SliceProfile(earlier)
    later_profile = _SliceProfile(later)
    shift_mm = _estimate_shift_mm(earlier_profile, later_profile)
    inferior_ends_mm = (earlier_profile.inferior_mm + shift_mm, later_profile.inferior_mm)
    superior_ends_mm = (earlier_profile.superior_mm + shift_mm, later_profile.superior_mm)
    # Two complete inferior ends are never cropped, because a slight tilt of the patient moves the tip by 10 mm.
    are_both_complete = earlier_profile.is_complete_below and later_profile.is_complete_below
    is_cropped_below = abs(inferior_ends_mm[0] - inferior_ends_mm[1]) > SHIFT_STEP_MM and not are_both_complete
    are_both_at_bifurcation = earlier_profile.is_limited_at_bifurcation and later_profile.is_limited_at_bifurcation
    is_cropped_above = abs(superior_ends_mm[0] - superior_ends_mm[1]) > (
        RESPIRATORY_TOLERANCE_MM if are_both_at_bifurcation else SHIFT_STEP_MM
    )
    inferior_mm = max(inferior_ends_mm) if is_cropped_below else -np.inf
    superior_mm = min(superior_ends_mm) if is_cropped_above else np.inf
    earlier_ml = earlier_profile.compute_fat_ml(inferior_mm - shift_mm, superior_mm - shift_mm)
    later_ml = later_profile.compute_fat_ml(inferior_mm, superior_mm)
    return MatchedVolumes(earlier_ml, later_ml, shift_mm, is_cropped_above, is_cropped_below)


def _estimate_shift_mm(earlier: _SliceProfile, later: _SliceProfile) -> float:
    """Estimate the shift that best aligns the two area profiles. Table positions are not comparable across studies."""
    shorter_mm = min(earlier.superior_mm - earlier.inferior_mm, later.superior_mm - later.inferior_mm)
    max_step_count = int(
        (earlier.superior_mm - earlier.inferior_mm + later.superior_mm - later.inferior_mm) / SHIFT_STEP_MM
    )
    later_positions_mm = np.linspace(later.inferior_mm, later.superior_mm, 200)
    shifts_mm = later.superior_mm - earlier.superior_mm + SHIFT_STEP_MM * np.arange(-max_step_count, max_step_count + 1)
    overlap_mm = np.minimum(earlier.superior_mm + shifts_mm, later.superior_mm) - np.maximum(
        earlier.inferior_mm + shifts_mm, later.inferior_mm
    )
    shifts_mm = shifts_mm[overlap_mm >= MIN_OVERLAP_FRACTION * shorter_mm]
    earlier_positions_mm = later_positions_mm - shifts_mm[:, None]
    overlap_mask = (earlier_positions_mm >= earlier.inferior_mm) & (earlier_positions_mm <= earlier.superior_mm)
    errors_cm2 = (
        np.abs(
            earlier.interpolate_pericardium_cm2(earlier_positions_mm)
            - later.interpolate_pericardium_cm2(later_positions_mm)
        )
        * overlap_mask
    )
    return float(shifts_mm[np.argmin(errors_cm2.sum(axis=1) / overlap_mask.sum(axis=1).clip(min=1))])
