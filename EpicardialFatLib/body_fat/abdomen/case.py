"""The case and delineation types of abdominal fat and muscle."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...fat.window import HuWindow
from ...flags import Flag
from ...images.geometry.cropped_mask import CroppedMask
from ...images.io.segmentation_file import SegmentType
from ...results.delineation import create_position_metadata, create_segment_metadata
from ..case import BodyCase, BodyDelineation
from .record import WITHIN_OUTER_WALL, AbdomenMeasurements, AbdomenRecord
from .segments import INTERMUSCULAR, MUSCLE, MUSCLE_WINDOW, SUBCUTANEOUS, THORACIC, VISCERAL


@dataclass(frozen=True)
class AbdomenDelineation(BodyDelineation):
    """The masks of the four fat compartments and of the muscle, and the slice in which areas are measured."""

    visceral: CroppedMask = field(default_factory=CroppedMask, metadata=create_segment_metadata(VISCERAL))
    subcutaneous: CroppedMask = field(default_factory=CroppedMask, metadata=create_segment_metadata(SUBCUTANEOUS))
    # The slice that the user selected for the area measurements, if any.
    area_slice: int | None = field(default=None, metadata=create_position_metadata("area_slice_mm"))
    intermuscular: CroppedMask = field(default_factory=CroppedMask, metadata=create_segment_metadata(INTERMUSCULAR))
    muscle: CroppedMask = field(default_factory=CroppedMask, metadata=create_segment_metadata(MUSCLE))
    thoracic: CroppedMask = field(default_factory=CroppedMask, metadata=create_segment_metadata(THORACIC))

    def get_required_slices(self) -> list[int]:
        return super().get_required_slices() + ([] if self.area_slice is None else [self.area_slice])

    def get_window(self, segment_type: SegmentType) -> HuWindow:
        """Return the HU range of the voxels that `segment_type` may contain."""
        return MUSCLE_WINDOW if segment_type == MUSCLE else self.window


class AbdomenCase(BodyCase[AbdomenDelineation, AbdomenRecord]):
    """A scan with its abdominal delineation and measurements."""

    DELINEATION_TYPE = AbdomenDelineation

    def get_segment_types(self) -> list[SegmentType]:
        """Return the segment types, except those that the field of view truncates or the case's definition lacks."""
        if self.record.vat_definition == WITHIN_OUTER_WALL:
            return [VISCERAL, SUBCUTANEOUS]
        truncated_types = [SUBCUTANEOUS] if Flag.OUTLINE_MISSED in self.record.findings else []
        if Flag.CUT_OFF_WALL in self.record.findings:
            truncated_types += [INTERMUSCULAR, MUSCLE]
        return [segment_type for segment_type in super().get_segment_types() if segment_type not in truncated_types]

    def get_area_slice(self) -> int | None:
        """Return the index of the slice for areas: the only slice, the selected one, or L3 if it was segmented."""
        l3_mm = self.record.landmarks_mm.get("l3", np.nan)
        first_mm, last_mm = self.record.outlined_mm
        if self.scan.is_single_slice:
            return 0
        if self.delineation.area_slice is None and first_mm <= l3_mm <= last_mm:
            return self.scan.ct.grid.get_slice_index(l3_mm)
        return self.delineation.area_slice

    def _crop_to_visible_slices(self, mask: CroppedMask) -> CroppedMask:
        """Crop `mask` to the limits, but keep the area slice even if it lies outside them."""
        visible_mask = super()._crop_to_visible_slices(mask)
        area_slice = self.get_area_slice()
        if area_slice is None or self.delineation.lower_slice <= area_slice <= self.delineation.upper_slice:
            return visible_mask
        return visible_mask | mask.select_slices(area_slice, area_slice)

    def _compute_measurements(
        self, lower_limit_mm: float, upper_limit_mm: float, previous_case: Self
    ) -> AbdomenMeasurements:
        grid = self.scan.ct.grid
        delineation = self.delineation
        area_slice = self.get_area_slice()
        segments = self.get_segments()
        areas_cm2 = {
            segment_type: delineation.get_masks()[segment_type].compute_areas_cm2(grid) for segment_type in segments
        }
        volumes_ml = {segment_type: mask.count_voxels() * grid.voxel_ml for segment_type, mask in segments.items()}
        if self.scan.is_single_slice:
            volumes_ml = {}
        slice_areas_cm2 = (
            {}
            if area_slice is None
            else {segment_type: float(areas[area_slice]) for segment_type, areas in areas_cm2.items()}
        )
        vat_amount, sat_amount = (
            (volumes_ml or slice_areas_cm2).get(segment_type) for segment_type in (VISCERAL, SUBCUTANEOUS)
        )

        def compute_segment_mean_hu(segment_type: SegmentType, column: str) -> float | None:
            if segment_type not in segments:
                return None
            previous_mean_hu = getattr(previous_case.record.measurements, column, None)
            return self._update_mean_hu(
                segments[segment_type], previous_case.get_segments()[segment_type], previous_mean_hu
            )

        def create_slice_row(slice_index: int) -> list[float | None]:
            segment_types = VISCERAL, SUBCUTANEOUS, INTERMUSCULAR, MUSCLE
            areas = (
                round(float(areas_cm2[segment_type][slice_index]), 3) if segment_type in segments else None
                for segment_type in segment_types
            )
            return [round(grid.get_slice_position_mm(slice_index), 2), *areas]

        muscle_mean_hu = None
        if MUSCLE in slice_areas_cm2:
            muscle_mean_hu = self.compute_mean_hu(delineation.muscle.select_slices(area_slice, area_slice))
        return AbdomenMeasurements(
            vat_volume_ml=volumes_ml.get(VISCERAL),
            sat_volume_ml=volumes_ml.get(SUBCUTANEOUS),
            vat_sat_ratio=vat_amount / sat_amount if vat_amount is not None and sat_amount else None,
            vat_mean_hu=compute_segment_mean_hu(VISCERAL, "vat_mean_hu"),
            sat_mean_hu=compute_segment_mean_hu(SUBCUTANEOUS, "sat_mean_hu"),
            hu_low=delineation.window.low,
            hu_high=delineation.window.high,
            lower_limit_mm=lower_limit_mm,
            upper_limit_mm=upper_limit_mm,
            slices=[
                create_slice_row(slice_index)
                for slice_index in range(delineation.lower_slice, delineation.upper_slice + 1)
            ],
            vat_area_cm2=slice_areas_cm2.get(VISCERAL),
            sat_area_cm2=slice_areas_cm2.get(SUBCUTANEOUS),
            area_slice_mm=None if area_slice is None else grid.get_slice_position_mm(area_slice),
            area_slice_source=None if area_slice is None else self._get_area_slice_source(),
            imat_volume_ml=volumes_ml.get(INTERMUSCULAR),
            imat_mean_hu=compute_segment_mean_hu(INTERMUSCULAR, "imat_mean_hu"),
            imat_area_cm2=slice_areas_cm2.get(INTERMUSCULAR),
            muscle_volume_ml=volumes_ml.get(MUSCLE),
            muscle_area_cm2=slice_areas_cm2.get(MUSCLE),
            muscle_mean_hu=muscle_mean_hu,
            thoracic_fat_volume_ml=volumes_ml.get(THORACIC),
        )

    def _get_area_slice_source(self) -> str:
        if self.scan.is_single_slice:
            return "only slice"
        return "estimated L3" if self.delineation.area_slice is None else "chosen"

    def _update_mean_hu(
        self, mask: CroppedMask, previous_mask: CroppedMask, previous_mean_hu: float | None
    ) -> float | None:
        """Update the mean HU from the added and removed voxels only, as denoising a whole abdomen takes seconds."""
        if previous_mean_hu is None or not mask:
            return self.compute_mean_hu(mask)
        if mask.is_equal_to(previous_mask):
            return previous_mean_hu
        added_sum_hu, removed_sum_hu = (
            float(self.get_hu_values(difference).sum(dtype=float))
            for difference in (mask - previous_mask, previous_mask - mask)
        )
        return (previous_mean_hu * previous_mask.count_voxels() + added_sum_hu - removed_sum_hu) / mask.count_voxels()
