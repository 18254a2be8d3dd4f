"""An epicardial case: a scan, its delineation, and the segmentation and record derived from them."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from ..denoising.denoised_image import DenoisedImage
from ..denoising.parameters import choose_denoising
from ..fat.thickness import ThicknessMap
from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Array, Box, Volume
from ..images.io.segmentation_file import SegmentType
from ..images.scan import Scan
from ..pericardium.quality.inspection import QualityInspector
from ..results.case import BaseCase, StoredCase
from ..threads import run_concurrently
from .delineation import Delineation
from .fat_segmenter import FatSegmentation, FatSegmenter
from .record import Record
from .segments import FAT, PARACARDIAL_FAT, PERICARDIUM, REGIONAL_FAT

DISPLAY_MARGIN_MM = 15


@dataclass(frozen=True)
class Case(BaseCase[Delineation, Record]):
    """An immutable epicardial fat case."""

    segmenter: FatSegmenter
    segmentation: FatSegmentation
    # The pericardium for which the record's flags were computed.
    inspected_pericardium: CroppedMask = field(default_factory=CroppedMask)

    @classmethod
    def from_delineation(
        cls,
        scan: Scan,
        delineation: Delineation,
        record: Record,
        automatic: Delineation | None = None,
        segmenter: FatSegmenter | None = None,
    ) -> Self:
        """Create a case by measuring the fat that `delineation` defines in `scan`.

        The flags and thickness in `record` are assumed to belong to `delineation`. `automatic` is the delineation
        before any correction. Pass the scan's existing `segmenter` to reuse its caches.
        """
        segmenter = segmenter or FatSegmenter(scan.ct)
        segmentation = segmenter.segment_fat(delineation, automatic)
        measurements = segmentation.measurements if segmentation.pericardium else None
        error_message = "" if measurements else record.error or "There is no pericardium between the limits."
        record = replace(
            record, measurements=measurements, error=error_message, denoising_description=delineation.denoising.label
        )
        return cls(scan, delineation, record, automatic, segmenter, segmentation, segmentation.pericardium)

    @classmethod
    def from_stored(
        cls, stored: StoredCase[Record], scan: Scan, denoised_patch: tuple[Box, Array] | None = None
    ) -> Self:
        """Restore the case `stored` on its `scan`, and recompute its fat.

        `denoised_patch` holds voxels that another process has already denoised.
        """
        delineation, automatic = stored.restore_delineations(Delineation)
        record = replace(stored.record, inputs={}, automatic_inputs=None)  # The delineations now hold the inputs.
        # A record without measured noise keeps its voxels and volumes, and is only flagged if it needs denoising.
        if not record.noise_measured:
            required_denoising, noise_hu = choose_denoising(scan.ct, delineation.pericardium_mask)
            record = replace(
                record, noise_hu=noise_hu, noise_measured=True, needs_denoising=required_denoising.is_strong
            )
        segmenter = FatSegmenter(scan.ct, DenoisedImage(scan.ct, delineation.denoising, denoised_patch))
        return cls.from_delineation(scan, delineation, record, automatic, segmenter).complete_measurements()

    def measure_delineation(self, delineation: Delineation) -> Self:
        """Return the case with `delineation` and its measurements. The review is unchanged."""
        record = replace(self.record, thickness=None)
        automatic = self.automatic_delineation
        # A reader has started to draw the first pericardium.
        if delineation.pericardium_mask and not self.delineation.pericardium_mask and automatic is None:
            denoising, noise_hu = choose_denoising(self.scan.ct, delineation.pericardium_mask)
            delineation = replace(delineation, denoising=denoising)
            record = replace(record, noise_hu=noise_hu, needs_denoising=denoising.is_strong)
        # Update the automatic delineation too, or the effect of the filters would be reported as a correction.
        filter_settings = delineation.denoising, delineation.filter_axis
        if automatic and (automatic.denoising, automatic.filter_axis) != filter_settings:
            automatic = replace(automatic, denoising=delineation.denoising, filter_axis=delineation.filter_axis)
            automatic_ml = self.segmenter.segment_fat(automatic).measurements.eat_volume_ml
            record = replace(record, automatic=replace(record.automatic, eat_volume_ml=automatic_ml))
        case = self.from_delineation(self.scan, delineation, record, automatic, self.segmenter)
        is_same_image = delineation.denoising == self.delineation.denoising
        return replace(case, inspected_pericardium=self.inspected_pericardium if is_same_image else CroppedMask())

    def preview_delineation(self, delineation: Delineation) -> Self:
        """Return the case with `delineation`, as a fast preview if only the HU threshold has changed."""
        is_threshold_change = (
            delineation.get_changed_fields(self.delineation) == {"window"} and self.segmentation.pericardium
        )
        if not is_threshold_change or delineation.level_set or delineation.planes:
            return self.measure_delineation(delineation)
        segmentation = self.segmenter.preview_window(delineation, self.segmentation)
        record = replace(self.record, measurements=segmentation.measurements, thickness=None)
        return replace(self, delineation=delineation, segmentation=segmentation, record=record)

    def complete_measurements(self) -> Self:
        """Return the case with any deferred measurements, quality checks and thickness computed."""
        if self.segmentation.is_preview:
            return self.measure_delineation(self.delineation).complete_measurements()
        if not self.segmentation.pericardium.is_equal_to(self.inspected_pericardium):
            return self.run_quality_checks()
        if self.record.thickness is None and self.segmentation.pericardium:
            return replace(self, record=replace(self.record, thickness=self.get_thickness_map().compute_summary()))
        return self

    def run_quality_checks(self) -> Self:
        """Return the case with the flags, contrast and thickness of the current contour."""
        pericardium_mask = self.segmentation.pericardium
        record = replace(self.record, findings=[])
        if pericardium_mask:
            inspector = QualityInspector(self.scan, pericardium_mask, self.get_denoised_volume())
            compute_flags = partial(
                inspector.compute_flags, record.automatic.bifurcation_mm, self.delineation.denoising
            )
            findings, _ = run_concurrently(compute_flags, self.get_thickness_map)
            record = replace(record, findings=findings, contrast=inspector.has_contrast())
        return replace(self, record=record, inspected_pericardium=pericardium_mask).complete_measurements()

    def create_delineation_from_mask(self, pericardium_mask: CroppedMask) -> Delineation:
        """Return a delineation with `pericardium_mask` and the current settings, without limits or earlier edits."""
        previous = self.delineation
        return Delineation(
            pericardium_mask,
            previous.window,
            level_set=previous.level_set,
            planes=previous.planes,
            denoising=previous.denoising,
            filter_axis=previous.filter_axis,
        )

    def create_denoised_delineation(self) -> Delineation:
        """Return the delineation with the denoising and filter plane that a new case would use. The contour is kept."""
        denoising, _ = choose_denoising(self.scan.ct, self.delineation.pericardium_mask)
        return replace(self.delineation, denoising=denoising, filter_axis=None)

    def get_display_box(self) -> Box:
        """Return the part of the scan that images of the case show."""
        grid = self.scan.ct.grid
        pericardium_mask = self.delineation.pericardium_mask
        return grid.pad_box(pericardium_mask.box, DISPLAY_MARGIN_MM) if pericardium_mask else grid.box

    def get_denoised_volume(self, box: Box | None = None) -> Volume:
        """Return the whole CT on which fat is measured, denoised at least within `box` (default: the display box)."""
        return self.segmenter.get_denoised_volume(self.delineation.denoising, box or self.get_display_box())

    def sample_pericardium_hu(self) -> Array:
        """Return the denoised HU of every fourth voxel inside the pericardium."""
        pericardium_mask = self.segmentation.pericardium
        hu = self.get_denoised_volume(pericardium_mask.box).voxels[pericardium_mask.box]
        return np.asarray(hu[:, ::2, ::2][pericardium_mask.mask[:, ::2, ::2]])

    def get_segments(self) -> dict[SegmentType, CroppedMask]:
        """Return the masks that are displayed and exported, by segment type."""
        segments = {PERICARDIUM: self.segmentation.pericardium, FAT: self.segmentation.fat}
        if ventricles := self.segmentation.ventricles:
            segments |= zip(REGIONAL_FAT, (ventricles.combined, ventricles.left, ventricles.right), strict=True)
        return segments | {PARACARDIAL_FAT: self.segmentation.paracardial}

    def get_thickness_map(self) -> ThicknessMap:
        return self.segmentation.thickness_map
