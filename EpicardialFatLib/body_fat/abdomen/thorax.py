"""Segmentation of the region above the diaphragm, which extends far below the dome of the liver."""

import numpy as np
from scipy import ndimage

from ...errors import InputError
from ...fat.mediastinum import find_mediastinum
from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.volume import Grid, Mask, Volume
from ...images.scan import Scan
from ...networks.model import Model
from ...pericardium.prediction.inference import predict_pericardium
from .trunk import PIXEL_MM, Trunk

FAT_PAD_MARGIN_MM = 30  # The distance from the pericardium within which anterior fat is cardiophrenic.
MIN_HEART_HEIGHT_ABOVE_L3_MM = 130  # A scan that ends below this height shows no heart.


def find_thorax(trunk: Trunk, thread_count: int) -> Mask:
    """Return the mask of the lungs, heart and mediastinum in `trunk`, and of all voxels directly superior to them.

    These organs rest on the diaphragm. The pericardium network runs on `thread_count` threads.
    """
    thoracic_organs = ndimage.maximum_filter(trunk.lungs, (1, 7, 7))  # The dilation includes extrapleural fat.
    if len(thoracic_organs) > 1 and (thoracic_organs.any() or trunk.above_l3_mm[-1] > MIN_HEART_HEIGHT_ABOVE_L3_MM):
        thoracic_organs |= _segment_cardiac_region(trunk, thread_count)
    return np.asarray(np.maximum.accumulate(thoracic_organs, axis=0))


def _segment_cardiac_region(trunk: Trunk, thread_count: int) -> Mask:
    """Return the mask of the mediastinum and the cardiophrenic fat pads, which is empty if no heart is found."""
    ct = Volume(trunk.hu.astype(np.int16), Grid.create_axial(trunk.hu.shape, trunk.sampling_grid.spacing_mm))
    first_slice = int(np.argmax(trunk.above_l3_mm > MIN_HEART_HEIGHT_ABOVE_L3_MM / 2))
    box = (slice(first_slice, len(trunk.hu)), *ct.grid.box[1:])
    try:
        prediction = predict_pericardium(Scan(ct.crop_to_box(box)), Model(device="cpu", threads=thread_count))
    except InputError:  # The scan ends below the heart, or shows too little of it.
        return np.zeros(ct.grid.shape, bool)
    pericardium = CroppedMask.from_mask(prediction.pericardium_mask.to_array(ct.grid.crop_to_box(box).box), box)
    heart = pericardium.to_array(ct.grid.box)
    region = find_mediastinum(ct, pericardium).to_array(ct.grid.box)
    region[: pericardium.box[0].start] = False
    anterior_rows = slice(0, (pericardium.box[1].start + pericardium.box[1].stop) // 2)
    for slice_index in np.flatnonzero(heart[:, anterior_rows].any(axis=(1, 2))):
        distance_mm = ndimage.distance_transform_edt(~heart[slice_index, anterior_rows], PIXEL_MM)
        region[slice_index, anterior_rows] |= distance_mm < FAT_PAD_MARGIN_MM
    return region
