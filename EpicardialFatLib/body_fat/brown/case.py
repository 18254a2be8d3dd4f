"""The case and delineation types of brown fat."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.volume import Array, Grid, Volume
from ...images.io.segmentation_file import BODY_FAT_CODE, SegmentType
from ...results.delineation import create_segment_metadata
from ..case import BodyCase, BodyDelineation
from .depots import RULES, iter_connected_components
from .record import BrownFatMeasurements, BrownFatRecord, DepotMeasurements

BROWN_FAT = SegmentType("Brown fat", (60, 220, 90), type_code=BODY_FAT_CODE)
REJECTED_UPTAKE = SegmentType("Rejected uptake", (110, 160, 255))


@dataclass(frozen=True, eq=False)
class Depot:
    """A connected component of brown fat or of rejected uptake."""

    unclipped_mask: CroppedMask
    mask: CroppedMask  # Clipped to the limits.
    is_included: bool
    suv: Array  # `suv` and `hu` have one value per voxel of `mask`.
    hu: Array
    peak_mm: Array  # The position of the maximum SUV, in LPS.


@dataclass(frozen=True)
class BrownFatDelineation(BodyDelineation):
    """The masks of the included and the rejected depots."""

    included_mask: CroppedMask = field(default_factory=CroppedMask, metadata=create_segment_metadata(BROWN_FAT))
    rejected_mask: CroppedMask = field(default_factory=CroppedMask, metadata=create_segment_metadata(REJECTED_UPTAKE))


@dataclass(frozen=True)
class BrownFatCase(BodyCase[BrownFatDelineation, BrownFatRecord]):
    """A CT and its SUV volume, with the brown fat delineation and measurements."""

    DELINEATION_TYPE = BrownFatDelineation

    suv: Volume
    # The depots of the most recent delineation. Copies of the case share this cache, so they are found once per edit.
    _depot_cache: dict[BrownFatDelineation, list[Depot]] = field(default_factory=dict)

    @property
    def depots(self) -> list[Depot]:
        """The depots from superior to inferior, so that rejecting one does not renumber the others."""
        if self.delineation not in self._depot_cache:
            limits = self.delineation.lower_slice, self.delineation.upper_slice
            depots = [
                self._create_depot(unclipped_mask, clipped_mask, is_included=segment_type is BROWN_FAT)
                for segment_type, mask in self.delineation.get_masks().items()
                for unclipped_mask in iter_connected_components(mask)
                if (clipped_mask := unclipped_mask.select_slices(*limits))
            ]
            self._depot_cache.clear()
            self._depot_cache[self.delineation] = sorted(depots, key=lambda depot: tuple(-depot.peak_mm[::-1]))
        return self._depot_cache[self.delineation]

    def toggle_depot(self, depot: Depot) -> BrownFatDelineation:
        """Return the delineation with `depot` rejected if it was included, or included if it was rejected."""
        delineation = self.delineation
        if depot.is_included:
            return replace(
                delineation,
                included_mask=delineation.included_mask - depot.unclipped_mask,
                rejected_mask=delineation.rejected_mask | depot.unclipped_mask,
            )
        return replace(
            delineation,
            included_mask=delineation.included_mask | depot.unclipped_mask,
            rejected_mask=delineation.rejected_mask - depot.unclipped_mask,
        )

    def _create_depot(self, unclipped_mask: CroppedMask, mask: CroppedMask, is_included: bool) -> Depot:
        points_mm = self.scan.ct.grid.crop_to_box(mask.box).to_lps(np.argwhere(mask.mask))
        # Use the nearest PET voxel, because interpolation would lower the maximum.
        indices = np.rint(self.suv.grid.to_index(points_mm)).astype(int).clip(0, np.array(self.suv.grid.shape) - 1)
        suv = self.suv.voxels[tuple(indices.T)]
        return Depot(unclipped_mask, mask, is_included, suv, self.get_hu_values(mask), points_mm[suv.argmax()])

    def _compute_measurements(
        self, lower_limit_mm: float, upper_limit_mm: float, previous_case: Self
    ) -> BrownFatMeasurements:
        grid = self.scan.ct.grid
        settings = self.record.settings
        rows = []
        apex_mm = self.record.landmarks_mm.get("lung_apex")
        for depot_number, depot in enumerate(self.depots, start=1):
            position_mm = grid.get_slice_position_mm(grid.to_index(depot.peak_mm)[0])
            region = None if apex_mm is None else "head-neck" if position_mm > apex_mm else "thorax"
            values = (
                *_compute_uptake_statistics(depot.suv, grid),
                float(depot.hu.mean()),
                tuple(depot.peak_mm.tolist()),
            )
            rows.append(DepotMeasurements(depot_number, depot.is_included, region, *values))
        included_suvs = [depot.suv for depot in self.depots if depot.is_included]
        included_hu = np.concatenate([[], *(depot.hu for depot in self.depots if depot.is_included)])
        return BrownFatMeasurements(
            *_compute_uptake_statistics(np.concatenate([[], *included_suvs]), grid),
            bat_mean_hu=float(included_hu.mean()) if included_suvs else None,
            depots=len(included_suvs),
            suv_kind="lean mass" if RULES[settings["rule"]].is_lean_mass_suv else "body weight",
            rule=settings["rule"],
            registered=settings["register"],
            pet_series_uid=settings["pet_series_uid"],
            lower_limit_mm=lower_limit_mm,
            upper_limit_mm=upper_limit_mm,
            all_depots=tuple(rows),
        )


def _compute_uptake_statistics(suv: Array, grid: Grid) -> tuple[float, float | None, float | None, float]:
    """Return the volume in mL, the maximum and mean SUV, and the activity in SUV times mL."""
    suv_max, suv_mean = (float(suv.max()), float(suv.mean())) if suv.size else (None, None)
    return suv.size * grid.voxel_ml, suv_max, suv_mean, float(suv.sum()) * grid.voxel_ml
