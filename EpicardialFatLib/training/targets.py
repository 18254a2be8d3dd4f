"""Conversion of a scan's labels to a training target."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage, spatial

from ..cases.case import Case
from ..cases.segments import FAT, PERICARDIUM
from ..errors import InputError
from ..fat.window import STANDARD_WINDOW
from ..images.geometry.volume import Array, Mask, Volume
from ..images.io.label_file import read_labels
from ..images.io.segmentation_file import resample_mask_to_grid
from ..images.io.volume_file import get_volume_name
from ..pericardium.prediction.external_mask import is_outside_scan

MEDIASTINAL_LABEL = 2
PERICARDIUM_EROSION_MM = 1.2  # How far the `sac/` masks lie outside the pericardial line.
INFERIOR_EXCLUDED_MM = 9  # Within this height of their inferior end, the `sac/` masks include liver.
INFERIOR_UNCERTAIN_MM = 15  # Within this height, they may include liver.
# The pericardium has no visible superior end, so a `pericardium/` mask may end anywhere this far above the bifurcation.
SUPERIOR_UNCERTAIN_MM = 45


@dataclass(frozen=True)
class TrainingTarget:
    """A CT and its labels, on the same grid. Voxels outside `labeled_mask` are excluded from the loss."""

    ct: Volume
    pericardium_mask: Mask  # This is only approximate if `fat_mask` is set.
    labeled_mask: Mask
    bifurcation_mm: float | None = None
    fat_mask: Mask | None = None  # Set if the network learns the fat directly.


@dataclass(frozen=True)
class LabelFile:
    """A label file, and the scan to which it belongs."""

    path: Path
    scan_path: Path  # A volume file or a DICOM directory.

    def read_masks(self, ct: Volume, segment_name: str, label_value: int | None = None) -> tuple[Mask, Mask]:
        """Return the mask of `segment_name` or `label_value` and the mask of labeled voxels, on the grid of `ct`."""
        grid = ct.grid
        labels = read_labels(
            self.path, segment_name, label_value, scan=self.scan_path if get_volume_name(self.scan_path) else grid
        )
        mask = resample_mask_to_grid(grid, labels.mask)
        if is_outside_scan(labels.mask, mask, grid):
            raise InputError("The label extends outside the scan, so it belongs to another scan.")
        if not mask and label_value is None:
            raise InputError("The label is empty.")
        labeled_mask = (
            ~resample_mask_to_grid(grid, labels.unlabeled_mask).to_array(grid.box)
            if labels.unlabeled_mask
            else np.ones(grid.shape, bool)
        )
        return mask.to_array(grid.box), labeled_mask


def create_pericardium_target(ct: Volume, label_file: LabelFile, bifurcation_mm: float | None) -> TrainingTarget:
    """Create the target of `ct` from the pericardium in `label_file`.

    If `bifurcation_mm` is known, the region above the mask's superior end is marked as unlabeled.
    """
    pericardium_mask, labeled_mask = label_file.read_masks(ct, PERICARDIUM.name)
    if bifurcation_mm is not None:
        top_slice = np.flatnonzero(pericardium_mask.any(axis=(1, 2)))[-1]
        near_top_mask = ndimage.distance_transform_edt(~pericardium_mask[top_slice], ct.grid.spacing_mm[1:]) < 15
        labeled_mask[top_slice + 1 : ct.grid.get_slice_index(bifurcation_mm + SUPERIOR_UNCERTAIN_MM)] &= ~near_top_mask
    return TrainingTarget(ct, pericardium_mask, labeled_mask, bifurcation_mm)


def create_fat_target(ct: Volume, fat_mask: Mask, labeled_mask: Mask) -> TrainingTarget:
    """Create the target of `ct` from `fat_mask` and `labeled_mask`, with the fat's convex hull as the pericardium."""
    return TrainingTarget(
        ct, np.stack([_compute_convex_hull(plane) for plane in fat_mask]), labeled_mask, fat_mask=fat_mask
    )


def create_reconciled_target(
    ct: Volume, pericardium_file: LabelFile, fat_file: LabelFile, bifurcation_mm: float | None
) -> TrainingTarget:
    """Create the target of `ct` from two label files, with the landmark `bifurcation_mm`.

    The labels of `fat_file` take precedence. The oversized mask of `pericardium_file` decides only the other voxels.
    """
    oversized_mask, pericardium_labeled_mask = pericardium_file.read_masks(ct, PERICARDIUM.name)
    fat, labeled_mask = fat_file.read_masks(ct, FAT.name)
    slice_mm = ct.grid.spacing_mm[0]
    pixel_mm = ct.grid.spacing_mm[1:]
    pericardium_mask = erode_pericardium(oversized_mask, pixel_mm)
    labeled_mask &= pericardium_labeled_mask
    lowest_slice = int(np.flatnonzero(pericardium_mask.any(axis=(1, 2)))[0])
    for slice_index in range(lowest_slice, lowest_slice + round(INFERIOR_UNCERTAIN_MM / slice_mm)):
        beyond_fat = pericardium_mask[slice_index] & ~_compute_convex_hull(fat[slice_index])
        if (slice_index - lowest_slice) * slice_mm < INFERIOR_EXCLUDED_MM:
            pericardium_mask[slice_index] &= ~beyond_fat
        else:
            labeled_mask[slice_index] &= ~beyond_fat
    return TrainingTarget(
        ct,
        (pericardium_mask | fat) & ~fat_file.read_masks(ct, FAT.name, MEDIASTINAL_LABEL)[0],
        labeled_mask,
        bifurcation_mm,
    )


def create_case_target(case: Case, label_type: str) -> TrainingTarget:
    """Create the target for `label_type` from the reviewed `case`.

    The reader saw only the slices between the limits, so the slices that the limits cut off are marked as unlabeled.
    """
    ct = case.scan.ct
    record = case.record
    delineation = case.delineation
    labeled_mask = np.ones(ct.grid.shape, bool)
    labeled_mask[: delineation.lower_slice or 0] = False
    bifurcation_mm = record.automatic.bifurcation_mm
    if (upper_slice := delineation.upper_slice) is not None and upper_slice < ct.grid.shape[0] - 1:
        bifurcation_mm = ct.grid.get_slice_position_mm(upper_slice)
        labeled_mask[upper_slice + 1 : ct.grid.get_slice_index(bifurcation_mm + SUPERIOR_UNCERTAIN_MM)] = False
    fat = (
        case.segmenter.segment_fat(replace(delineation, window=STANDARD_WINDOW)).fat.to_array(ct.grid.box)
        if label_type == "fat"
        else None
    )
    return TrainingTarget(ct, delineation.pericardium_mask.to_array(ct.grid.box), labeled_mask, bifurcation_mm, fat)


def erode_pericardium(pericardium_mask: Mask, pixel_mm: Array) -> Mask:
    """Erode `pericardium_mask`, whose pixel spacing is `pixel_mm`, by `PERICARDIUM_EROSION_MM` in each slice."""
    return np.stack(
        [ndimage.distance_transform_edt(plane, pixel_mm) > PERICARDIUM_EROSION_MM for plane in pericardium_mask]
    )


def _compute_convex_hull(plane: Mask) -> Mask:
    boundary_points = np.argwhere(plane & ~ndimage.binary_erosion(plane))
    if len(boundary_points) < 10:
        return plane
    rows, columns = np.ogrid[: plane.shape[0], : plane.shape[1]]
    hull_equations = spatial.ConvexHull(boundary_points, qhull_options="QJ").equations
    return np.asarray(np.all([a * rows + b * columns + c <= 0.5 for a, b, c in hull_equations], axis=0))
