"""The base types of abdominal and brown fat cases: disjoint segments, measured between two limits."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any, ClassVar, Self

import numpy as np
from scipy import ndimage

from ..denoising.parameters import DenoisingParameters, choose_denoising
from ..errors import InputError
from ..fat.window import STANDARD_WINDOW, HuWindow
from ..flags import Flag
from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.morphology import fill_holes
from ..images.geometry.volume import Array, Volume
from ..images.io.segmentation_file import SegmentType
from ..images.scan import AIR_HU, Scan
from ..results.case import BaseCase, StoredCase
from ..results.delineation import BaseDelineation, create_position_metadata
from .record import BodyRecord

SKIN_MARGIN_MM = 10


@dataclass(frozen=True)
class BodyDelineation(BaseDelineation):
    """The limits and settings. A subclass adds masks, which extend beyond the limits so that those can be widened."""

    NON_CORRECTION_FIELDS = ("denoising",)

    # Both limits are inclusive.
    lower_slice: int = field(default=0, metadata=create_position_metadata("lower_limit_mm"))
    upper_slice: int = field(default=0, metadata=create_position_metadata("upper_limit_mm"))
    window: HuWindow = STANDARD_WINDOW
    # The denoising that was applied before the masks were segmented.
    denoising: DenoisingParameters = field(default=DenoisingParameters(), kw_only=True, metadata={"key": "treatment"})

    def get_window(self, segment_type: SegmentType) -> HuWindow:
        """Return the HU range of the voxels that `segment_type` may contain."""
        return self.window

    def get_required_slices(self) -> list[int]:
        """Return the slice indices that must lie within the segmented range."""
        return [self.lower_slice, self.upper_slice]


@dataclass(frozen=True)
class BodyCase[BodyDelineationT: BodyDelineation, BodyRecordT: BodyRecord](BaseCase[BodyDelineationT, BodyRecordT]):
    """A scan with its delineation and record. Edits return a new case."""

    DELINEATION_TYPE: ClassVar[type[Any]]

    # The denoised CT, held only during the first measurement. Afterwards, voxels are denoised on demand.
    denoised_image: Volume | None = field(default=None, kw_only=True)

    @classmethod
    def from_automatic_result(
        cls,
        scan: Scan,
        delineation: BodyDelineationT,
        record: BodyRecordT,
        quality_flags: Mapping[Flag, bool],
        **extra_fields: Any,
    ) -> Self:
        """Create and measure the case of `scan` from its automatic `delineation` and its initial `record`.

        The flags that are true in `quality_flags` are added to the record. `extra_fields` are the subclass's fields.
        """
        findings = list(
            dict.fromkeys(record.findings + [flag for flag, is_raised in quality_flags.items() if is_raised])
        )
        case = cls(scan, delineation, replace(record, findings=findings), delineation, **extra_fields)
        case = case.measure_delineation(delineation)
        return replace(
            case, record=replace(case.record, automatic_ml=case.record.primary_volume_ml), denoised_image=None
        )

    @classmethod
    def from_stored(cls, stored: StoredCase[BodyRecordT], scan: Scan, **extra_fields: Any) -> Self:
        """Restore the case `stored` on `scan`. `extra_fields` are the subclass's fields."""
        delineation, automatic_delineation = stored.restore_delineations(cls.DELINEATION_TYPE)
        record = replace(stored.record, inputs={}, automatic_inputs=None)
        if not record.noise_measured:
            # The masks and measurements are kept. The record only gains the noise level and whether it needs denoising.
            limits = slice(delineation.lower_slice, delineation.upper_slice + 1)
            record = replace(assess_noise(record, scan, limits)[0], denoising_description=delineation.denoising.label)
        return cls(scan, delineation, record, automatic_delineation, **extra_fields)

    @abstractmethod
    def _compute_measurements(self, lower_limit_mm: float, upper_limit_mm: float, previous_case: Self) -> Any:
        """Compute the measurements between the limits. `previous_case` is the case before the edit."""

    def get_segment_types(self) -> list[SegmentType]:
        """Return the segment types of this case."""
        return list(self.delineation.get_masks())

    def get_segments(self) -> dict[SegmentType, CroppedMask]:
        """Return the mask of each segment type, clipped to the limits."""
        return self._clipped_segments

    def get_visible_segments(self) -> dict[SegmentType, CroppedMask]:
        """Return the masks in every slice that contributes to a measurement, for the reader to review and edit."""
        return {
            segment_type: self._crop_to_visible_slices(self.delineation.get_masks()[segment_type])
            for segment_type in self.get_segment_types()
        }

    def _crop_to_visible_slices(self, mask: CroppedMask) -> CroppedMask:
        return mask.select_slices(self.delineation.lower_slice, self.delineation.upper_slice)

    def measure_delineation(self, delineation: BodyDelineationT) -> Self:
        """Return the case with `delineation` and its measurements. Raises `InputError` if its slices are invalid."""
        grid = self.scan.ct.grid
        limits = (delineation.lower_slice, delineation.upper_slice)
        first_slice, last_slice = map(grid.get_slice_index, self.record.outlined_mm)
        if limits[0] > limits[1]:
            raise InputError("The superior limit would lie below the inferior limit.")
        if not all(first_slice <= index <= last_slice for index in delineation.get_required_slices()):
            raise InputError("That slice lies outside the segmented range. Measure again with --limits to include it.")
        reference = self.automatic_delineation or self.delineation
        limits_moved = limits != (reference.lower_slice, reference.upper_slice) or (
            self.record.limits_moved and not self.automatic_delineation
        )
        case = replace(self, delineation=delineation)
        measurements = case._compute_measurements(
            grid.get_slice_position_mm(limits[0]), grid.get_slice_position_mm(limits[1]), self
        )
        return replace(case, record=replace(self.record, measurements=measurements, limits_moved=limits_moved))

    def apply_paint(self, *edited_masks: CroppedMask) -> BodyDelineationT | None:
        """Return the delineation that results from `edited_masks`, one per visible segment; None if it is unchanged.

        Voxels painted into a segment are removed from the others, and are kept only within that segment's HU range.
        """
        delineation = self.delineation
        visible_masks = self.get_visible_segments()
        cropped_masks = [self._crop_to_visible_slices(mask) for mask in edited_masks]
        strokes = {
            segment_type: edited_mask - visible_masks[segment_type]
            for segment_type, edited_mask in zip(visible_masks, cropped_masks, strict=True)
        }
        # An editor may erase the other segments under a stroke, even where the painted voxels are then discarded.
        all_strokes = reduce(or_, strokes.values())
        changes = {
            segment_type: (
                self._restrict_to_window(strokes[segment_type], delineation.get_window(segment_type)),
                visible_masks[segment_type] - edited_mask - all_strokes,
            )
            for segment_type, edited_mask in zip(visible_masks, cropped_masks, strict=True)
        }
        if not any(added or removed for added, removed in changes.values()):
            return None
        masks = delineation.get_masks()
        for segment_type, (added, removed) in changes.items():
            masks = {other_type: mask - added for other_type, mask in masks.items()} | {
                segment_type: (masks[segment_type] - removed) | added
            }
        return delineation.replace_masks(masks)

    def compute_mean_hu(self, mask: CroppedMask) -> float | None:
        """Return the mean denoised HU within `mask`, or None if it is empty."""
        return float(self.get_hu_values(mask).mean()) if mask else None

    def get_hu_values(self, mask: CroppedMask) -> Array:
        """Return the denoised HU value of each voxel of `mask`."""
        image = (
            self.denoised_image.crop_to_box(mask.box)
            if self.denoised_image
            else self.delineation.denoising.denoise_box(self.scan.ct, mask.box)
        )
        return np.asarray(image.voxels[mask.mask])

    def _restrict_to_window(self, stroke: CroppedMask, window: HuWindow) -> CroppedMask:
        in_window = stroke.mask.copy()
        in_window[stroke.mask] = window.contains_hu(self.get_hu_values(stroke))
        return CroppedMask.from_mask(in_window, stroke.box)

    @cached_property
    def _clipped_segments(self) -> dict[SegmentType, CroppedMask]:
        limits = self.delineation.lower_slice, self.delineation.upper_slice
        return {
            segment_type: self.delineation.get_masks()[segment_type].select_slices(*limits)
            for segment_type in self.get_segment_types()
        }


def assess_noise[BodyRecordT: BodyRecord](
    record: BodyRecordT, scan: Scan, limits: slice
) -> tuple[BodyRecordT, DenoisingParameters]:
    """Return `record` with the noise level of `scan` within the slices `limits`, and the denoising that it needs."""
    ct = scan.ct
    box = (limits, *scan.body_box[1:])
    sampled_slices = ct.voxels[box][:: max(1, (limits.stop - limits.start) // 8)]
    common_body_mask = np.logical_and.reduce([fill_holes(plane > AIR_HU) for plane in sampled_slices])
    # Exclude the skin: a bright line next to air would be mistaken for the overshoot of a sharp kernel.
    interior_mask = ndimage.minimum_filter(
        common_body_mask, np.ceil(2 * SKIN_MARGIN_MM / ct.grid.spacing_mm[1:]).astype(int), mode="constant"
    )
    denoising, noise_hu = choose_denoising(
        ct, CroppedMask(box, np.broadcast_to(interior_mask, ct.grid.crop_to_box(box).shape))
    )
    record = replace(record, noise_hu=noise_hu, noise_measured=True, needs_denoising=denoising.is_strong)
    return replace(record, denoising_description=denoising.label), denoising


AnyBodyCase = BodyCase[Any, Any]
