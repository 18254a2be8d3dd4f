"""Segmentation of the fat compartments and the muscle in an abdominal CT.

The anatomy is found on a coarse grid, and the voxels are then classified on the native grid of the scan.
"""

from dataclasses import dataclass

import numpy as np

from ...fat.window import HuWindow
from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.morphology import dilate_slice
from ...images.geometry.polygon import fill_polygon
from ...images.geometry.resampling import SamplingGrid
from ...images.geometry.volume import Array, Mask, Volume
from ...threads import map_in_threads, run_concurrently
from ..slice_fat import segment_slice_fat
from .back_muscles import remove_back_muscles
from .bowel import find_bowel_contents
from .cavity import find_cavity
from .field_of_view import Truncation, measure_truncation
from .psoas import find_psoas
from .rays import RAY_DIRECTIONS
from .segments import MUSCLE_WINDOW
from .spine import Spine, find_spine
from .thorax import find_thorax
from .tissues import compute_tissue_maps
from .torso import SKIN_HU
from .trunk import PIXEL_MM, Trunk, find_trunk

MAX_LUMBAR_BONE_AREA_MM2 = 500  # At L3, the only bone away from the spine is the tips of the lowest ribs.


@dataclass(frozen=True)
class Compartments:
    """The masks on the native grid, and the per-slice values from which the quality flags are computed."""

    visceral: CroppedMask
    subcutaneous: CroppedMask
    intermuscular: CroppedMask
    muscle: CroppedMask
    thoracic: CroppedMask
    # The following have one entry per slice of the scan, which is zero where no trunk was segmented.
    wall_detection_fractions: Array  # The fraction of rays that detected the wall.
    spine_scores: Array
    is_lumbar: Mask
    truncations: list[Truncation]


def find_compartments(
    ct: Volume, slices: slice, window: HuWindow, l3_mm: float | None = None, thread_count: int = 0
) -> Compartments:
    """Segment visceral, subcutaneous, intermuscular and thoracic fat, and skeletal muscle.

    Args:
        ct: The axial CT volume.
        slices: The range of slices to segment.
        window: The HU range of fat.
        l3_mm: The slice position of L3, or None if it is unknown.
        thread_count: The number of threads, or 0 for the default.
    """
    grid = ct.grid
    trunk = find_trunk(ct, slices, l3_mm, thread_count)
    spine_and_cavity, thorax = run_concurrently(
        lambda: _find_spine_and_cavity(trunk), lambda: find_thorax(trunk, thread_count)
    )
    spine, cavity = spine_and_cavity

    native_grid = SamplingGrid.from_grid(grid, grid.box)
    coarse_grid = trunk.sampling_grid
    pixel_mm = grid.spacing_mm[1:]
    coarse_slices, rows, columns = (
        np.rint(
            (native_grid.get_positions_mm(axis) - coarse_grid.start_mm[axis]) / coarse_grid.spacing_mm[axis]
        ).astype(int)
        for axis in range(3)
    )

    def to_native_grid(plane: Mask) -> Mask:
        return np.asarray(plane.take(rows, 0, mode="clip").take(columns, 1, mode="clip"))

    box = (slices, *grid.box[1:])
    masks = np.zeros((5, *grid.crop_to_box(box).shape), bool)
    wall_detection_fractions, spine_scores = np.zeros((2, grid.shape[0]))
    is_lumbar = np.zeros(grid.shape[0], bool)
    truncations = [Truncation(0, 0, 0) for _ in coarse_slices]

    def classify_voxels(trunk_index: int) -> None:
        coarse_hu = trunk.hu[trunk_index]
        bone = spine.bone[trunk_index] | spine.column[trunk_index]
        torso = to_native_grid(
            trunk.torso[trunk_index] | (dilate_slice(trunk.torso[trunk_index]) & (coarse_hu <= SKIN_HU))
        )
        center_mm = coarse_grid.start_mm[1:] + trunk.centers[trunk_index] * PIXEL_MM
        within_wall = fill_polygon(
            (center_mm + trunk.wall_radii_mm[trunk_index, :, None] * RAY_DIRECTIONS) / pixel_mm, grid.shape[1:]
        )
        # The inner surface is accurate to one pixel. Fat on it belongs to the cavity, and muscle on it to the wall.
        dilated_cavity = dilate_slice(cavity[trunk_index])
        in_cavity = (
            to_native_grid(dilated_cavity & ~spine.column[trunk_index] & ~find_bowel_contents(coarse_hu, PIXEL_MM))
            & within_wall
        )
        in_thorax = to_native_grid(thorax[trunk_index])
        between_muscles = to_native_grid(~dilated_cavity & ~bone) & within_wall
        coarse_wall = dilate_slice(trunk.wall_interior_mask[trunk_index] & ~cavity[trunk_index])
        in_wall = to_native_grid(coarse_wall & ~bone & ~_get_skin_mask(trunk, trunk_index)) & torso
        for slice_offset in np.flatnonzero(coarse_slices[slices] == trunk.slice_indices[trunk_index]):
            slice_index = slices.start + slice_offset
            hu = ct.voxels[slice_index]
            fat = segment_slice_fat(hu, pixel_mm, window) & torso
            masks[:, slice_offset] = (
                fat & in_cavity & ~in_thorax,
                fat & ~within_wall,
                fat & between_muscles,
                MUSCLE_WINDOW.contains_hu(hu) & in_wall & ~fat,
                fat & in_cavity & in_thorax,
            )
            wall_detection_fractions[slice_index] = trunk.wall_detection_fractions[trunk_index]
            spine_scores[slice_index] = spine.scores[trunk_index]
            is_lumbar[slice_index] = _is_lumbar(trunk, spine, cavity, trunk_index)
            truncations[slice_index] = measure_truncation(hu, torso, pixel_mm)

    map_in_threads(classify_voxels, range(len(trunk.slice_indices)), thread_count)
    visceral, subcutaneous, intermuscular, muscle, thoracic = (CroppedMask.from_mask(mask, box) for mask in masks)
    return Compartments(
        visceral,
        subcutaneous,
        intermuscular,
        muscle,
        thoracic,
        wall_detection_fractions,
        spine_scores,
        is_lumbar,
        truncations,
    )


def _find_spine_and_cavity(trunk: Trunk) -> tuple[Spine, Mask]:
    spine = find_spine(trunk)
    tissues = compute_tissue_maps(trunk, spine)
    cavity = find_cavity(trunk, spine, tissues, find_psoas(trunk, spine, tissues))
    return spine, remove_back_muscles(cavity, trunk, spine, tissues)


def _get_skin_mask(trunk: Trunk, trunk_index: int) -> Mask:
    return dilate_slice(~trunk.torso[trunk_index])


def _is_lumbar(trunk: Trunk, spine: Spine, cavity: Mask, trunk_index: int) -> bool:
    """Return whether the slice shows no lung, no rib cage and no hip bones."""
    lateral_mm = np.abs(np.arange(trunk.hu.shape[2]) - spine.canal_centers[trunk_index, 1]) * PIXEL_MM
    bone_area_mm2 = np.count_nonzero(spine.bone[trunk_index] & ~cavity[trunk_index] & (lateral_mm > 55)) * PIXEL_MM**2
    return bool(bone_area_mm2 < MAX_LUMBAR_BONE_AREA_MM2 and not trunk.lungs[trunk_index].any())
