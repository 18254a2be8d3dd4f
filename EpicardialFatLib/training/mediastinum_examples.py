"""Training examples for the mediastinum network: labeled calcium scans, and chest scans labeled by rules."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..body_fat.abdomen.cavity import find_cavity
from ..body_fat.abdomen.spine import find_spine
from ..body_fat.abdomen.tissues import compute_tissue_maps
from ..body_fat.abdomen.trunk import find_trunk
from ..fat.mediastinum import CONTEXT_SLICE_OFFSETS, SPACING_MM, create_mediastinum_grid, sample_inputs
from ..fat.window import STANDARD_WINDOW
from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.resampling import SamplingGrid, resample_array
from ..images.geometry.volume import Array, Mask, Volume

# The values of the calcium scans' labels.
OTHER_LABEL = 0
EPICARDIAL_LABEL = 1
MEDIASTINAL_LABEL = 2
MAX_POSITIVE_DISTANCE_MM = 25
MIN_NEGATIVE_DISTANCE_MM = 55
ABOVE_DIAPHRAGM_MM = 45  # The height above the inferior end of the pericardium.
HEART_ABOVE_L3_MM = 200
TYPICAL_VOXEL_COUNT = 9000


@dataclass(frozen=True, eq=False)
class MediastinumExample:
    """The inputs and the loss weights of one scan, on the network's grid."""

    hu: Array
    pericardium_mask: Mask
    positive_weights: Array  # The weighted fraction of each voxel that is paracardial fat.
    negative_weights: Array  # Likewise for other fat. Voxels with neither weight are ignored.


def create_labeled_example(ct: Volume, pericardium: CroppedMask, labels: Array) -> MediastinumExample:
    """Create the example of the calcium scan `ct` from its `pericardium` mask and its fat `labels`."""
    sampling_grid = create_mediastinum_grid(ct.grid, pericardium)
    fat = STANDARD_WINDOW.contains_hu(ct.voxels)
    fat &= (labels == EPICARDIAL_LABEL).any(axis=(1, 2), keepdims=True) & ~pericardium.to_array(ct.grid.box)
    native_grid = SamplingGrid.from_grid(ct.grid, ct.grid.box)
    positives, negatives = (
        resample_array(fat & (labels == value), native_grid, sampling_grid)
        for value in (MEDIASTINAL_LABEL, OTHER_LABEL)
    )
    # This gives a lean patient the same weight as any other.
    weight = TYPICAL_VOXEL_COUNT / float(positives.sum())
    return MediastinumExample(*sample_inputs(ct, pericardium, sampling_grid), weight * positives, weight * negatives)


def create_chest_example(ct: Volume, pericardium: CroppedMask) -> MediastinumExample:
    """Create the example of the chest scan `ct` around `pericardium`, labeling only voxels that are unambiguous.

    These examples show the network the chest wall, which most calcium scans exclude.
    """
    sampling_grid = create_mediastinum_grid(ct.grid, pericardium)
    hu, heart = sample_inputs(ct, pericardium, sampling_grid)
    trunk = find_trunk(
        ct, pericardium.box[0], ct.grid.get_slice_position_mm(pericardium.box[0].start) - HEART_ABOVE_L3_MM
    )
    spine = find_spine(trunk)
    cavity = find_cavity(trunk, spine, compute_tissue_maps(trunk, spine), np.zeros(trunk.hu.shape, bool))
    cavity = resample_array(cavity, trunk.sampling_grid, sampling_grid) > 0.5
    heart_slices_hu = hu[-CONTEXT_SLICE_OFFSETS[0] : -CONTEXT_SLICE_OFFSETS[-1]]
    fat = (
        STANDARD_WINDOW.contains_hu(heart_slices_hu)
        & ~heart
        & (ndimage.minimum_filter(heart_slices_hu, (1, 3, 3)) > -250)
    )
    pericardium_distance_mm = np.array([ndimage.distance_transform_edt(~plane, SPACING_MM[1]) for plane in heart])
    footprint_distance_mm = ndimage.distance_transform_edt(~heart.any(axis=0), SPACING_MM[1])
    is_above_diaphragm = (np.arange(len(heart)) * SPACING_MM[0] > ABOVE_DIAPHRAGM_MM)[:, None, None]
    in_wall = ~ndimage.maximum_filter(cavity, (1, 3, 3)) & (pericardium_distance_mm > 8)
    _, rows, columns = np.ix_(*map(np.arange, heart.shape))
    heart_center = np.argwhere(heart.any(axis=0)).mean(axis=0)
    # Posterior to the left ventricle there is only lung, or the dome of the diaphragm with perigastric fat.
    under_dome = (
        (rows > heart_center[0]) & ((columns - heart_center[1]) * SPACING_MM[2] > 25) & (pericardium_distance_mm > 8)
    )
    positives = fat & ~under_dome & cavity & is_above_diaphragm & (pericardium_distance_mm < MAX_POSITIVE_DISTANCE_MM)
    negatives = fat & (in_wall | under_dome | (footprint_distance_mm > MIN_NEGATIVE_DISTANCE_MM))
    return MediastinumExample(hu, heart, 0.3 * positives.astype(np.float32), 0.5 * negatives.astype(np.float32))
