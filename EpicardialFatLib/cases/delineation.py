"""The stored inputs that determine which voxels are epicardial and paracardial fat."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..denoising.parameters import DenoisingParameters
from ..fat.regions import CardiacPlanes
from ..fat.window import STANDARD_WINDOW, HuWindow
from ..images.geometry.acquisition_plane import find_slice_axis
from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Grid
from ..pericardium.editing.constraints import EditConstraint
from ..results.delineation import BaseDelineation, create_position_metadata, create_segment_metadata
from .segments import FAT_ADDED, FAT_ERASED, PARACARDIAL_ADDED, PARACARDIAL_ERASED, UNCLIPPED_PERICARDIUM


@dataclass(frozen=True)
class Delineation(BaseDelineation):
    """The contour, limits, paint and settings of a case. Every measurement is derived from these and the scan."""

    NON_CORRECTION_FIELDS = ("planes", "constraints", "denoising", "filter_axis")

    # The pericardium is not clipped to the limits, so that they can be moved outward again.
    pericardium_mask: CroppedMask = field(
        default_factory=CroppedMask, metadata=create_segment_metadata(UNCLIPPED_PERICARDIUM)
    )
    window: HuWindow = STANDARD_WINDOW
    # The inferior and superior limits are both inclusive.
    lower_slice: int | None = field(default=None, metadata=create_position_metadata("lower_limit_mm"))
    upper_slice: int | None = field(default=None, metadata=create_position_metadata("upper_limit_mm"))
    fat_added: CroppedMask = field(default_factory=CroppedMask, metadata=create_segment_metadata(FAT_ADDED))
    fat_erased: CroppedMask = field(default_factory=CroppedMask, metadata=create_segment_metadata(FAT_ERASED))
    constraints: tuple[EditConstraint, ...] = field(default=(), metadata={"key": "pins"})
    level_set: bool = False
    planes: CardiacPlanes | None = None  # Always placed by a reader, never estimated.
    # A record without measured noise has the default, which leaves the scan unchanged.
    denoising: DenoisingParameters = field(default_factory=DenoisingParameters, metadata={"key": "treatment"})
    paracardial_added: CroppedMask = field(
        default_factory=CroppedMask, metadata=create_segment_metadata(PARACARDIAL_ADDED)
    )
    paracardial_erased: CroppedMask = field(
        default_factory=CroppedMask, metadata=create_segment_metadata(PARACARDIAL_ERASED)
    )
    # The fat is filtered in planes perpendicular to this array axis. None means the acquisition plane.
    filter_axis: int | None = None

    @classmethod
    def from_stored(cls, inputs: Mapping[str, Any], masks: Mapping[str, CroppedMask], grid: Grid) -> Self:
        """Restore a delineation on `grid` from its stored `inputs` and `masks`.

        If `inputs` has no `filter_axis`, the stored fat was filtered across the axis with the largest spacing. That
        axis is kept, so that the case opens with the voxels and volumes that its reader saw.
        """
        delineation = super().from_stored(inputs, masks, grid)
        if "filter_axis" in inputs or not delineation.pericardium_mask:
            return delineation
        coarsest_axis = int(grid.spacing_mm.round(2).argmax())
        return replace(delineation, filter_axis=None if coarsest_axis == find_slice_axis(grid) else coarsest_axis)
