"""Selection of the slices to measure: a body region, the user's limits or the whole scan."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..batch.task import Task
from ..errors import InputError
from ..flags import Flag
from ..images.scan import Scan
from ..images.sources import Source
from .landmarks.detection import find_landmarks
from .record import BodyRecord

SEGMENTATION_MARGIN_MM = 120  # The range segmented beyond each limit, so that a reader can move the limit.
COVERAGE_TOLERANCE_MM = 10
MIN_REGION_LENGTH_MM = 20
# The inferior landmark, the region's extent below it in mm, and the superior landmark.
_REGION_BOUNDS = {"abdomen": ("aortic_bifurcation", 0, "liver_dome"), "neck-thorax": ("lung_base", 5, "orbits")}


@dataclass(frozen=True, kw_only=True)
class BodyTask(Task):
    """The base task of abdominal and brown fat, which determines the limits."""

    limits_mm: tuple[float, float] | None = None
    whole_scan: bool = False
    weights_path: Path | None = None  # The ResNet-18 weights for landmark detection.

    def get_settings(self, case_id: str, source: Source | None) -> dict[str, Any]:
        """Return the setting of the region, which does not depend on `case_id` or `source`."""
        if self.limits_mm:
            return {"region": sorted(self.limits_mm)}
        return {"region": "whole scan" if self.whole_scan else self._feature_type}

    @property
    def _feature_type(self) -> str:
        return "cnn" if self.weights_path else "tissue"

    def resolve_limits[BodyRecordT: BodyRecord](
        self, record: BodyRecordT, scan: Scan, region: str
    ) -> tuple[BodyRecordT, slice]:
        """Return `record` with the landmarks and the range to segment, and the slices of `scan` between the limits.

        `region` is "abdomen" or "neck-thorax". Raises `InputError` if the limits or the region lie outside the scan.
        """
        grid = scan.ct.grid
        body_slices = scan.body_box[0]
        first_mm, last_mm = (grid.get_slice_position_mm(index) for index in (body_slices.start, body_slices.stop - 1))
        landmarks_mm = find_landmarks(scan, region, self.weights_path, self.thread_count)
        lower_landmark, below_mm, upper_landmark = _REGION_BOUNDS[region]
        findings: list[str] = []
        if self.limits_mm:
            region_source = "given"
            lower_mm, upper_mm = sorted(self.limits_mm)
            if lower_mm > last_mm + grid.spacing_mm[0] / 2 or upper_mm < first_mm - grid.spacing_mm[0] / 2:
                raise InputError(
                    f"The limits lie outside the scan, which runs from {first_mm:.0f} to {last_mm:.0f} mm."
                )
        elif landmarks_mm and not self.whole_scan:
            region_source = self._feature_type
            lower_mm = landmarks_mm[lower_landmark] - below_mm
            upper_mm = landmarks_mm[upper_landmark]
            if min(upper_mm, last_mm) - max(lower_mm, first_mm) < MIN_REGION_LENGTH_MM:
                raise InputError(
                    f"The scan does not seem to cover the {region.replace('-', ' or ')}. Use --limits if it does."
                )
        else:
            region_source = "whole scan"
            lower_mm = first_mm
            upper_mm = last_mm
            if not (self.whole_scan or scan.is_single_slice):
                findings.append(Flag.REGION_NOT_FOUND)
        if max(first_mm - lower_mm, upper_mm - last_mm) > COVERAGE_TOLERANCE_MM:
            findings.append(Flag.REGION_PARTIAL)

        def clamp_to_scan(*positions_mm: float) -> list[float]:
            return [
                grid.get_slice_position_mm(grid.get_slice_index(min(max(position_mm, first_mm), last_mm)))
                for position_mm in positions_mm
            ]

        record = replace(
            record,
            findings=findings,
            outlined_mm=clamp_to_scan(lower_mm - SEGMENTATION_MARGIN_MM, upper_mm + SEGMENTATION_MARGIN_MM),
            landmarks_mm=landmarks_mm,
            region_source=region_source,
        )
        return record, get_slice_range(scan, clamp_to_scan(lower_mm, upper_mm))


def get_slice_range(scan: Scan, limits_mm: list[float]) -> slice:
    """Return the slices of `scan` between the two positions `limits_mm`, inclusive."""
    first_slice, last_slice = map(scan.ct.grid.get_slice_index, limits_mm)
    return slice(first_slice, last_slice + 1)
