"""Small, evenly spaced axial thumbnails of the body."""

import numpy as np
from PIL import Image
from scipy import ndimage

from ...images.geometry.morphology import keep_largest_component
from ...images.geometry.resampling import SamplingGrid, resample_hu
from ...images.geometry.volume import Array
from ...images.scan import Scan

THUMBNAIL_STEP_MM = 5.0
THUMBNAIL_PIXEL_MM = 3.0
THUMBNAIL_SIZE = 96
MAX_HU = 600


def create_body_thumbnails(scan: Scan) -> tuple[Array, Array]:
    """Return the positions in mm and the HU thumbnails of `scan`, each cropped to exclude the subcutaneous fat."""
    ct = scan.ct.crop_to_box(scan.body_box)
    sampling_grid = SamplingGrid.from_slice_range(
        ct.grid, ct.grid.box[0], (THUMBNAIL_STEP_MM, THUMBNAIL_PIXEL_MM, THUMBNAIL_PIXEL_MM)
    )
    planes = resample_hu(ct, sampling_grid, MAX_HU)
    boxes = ndimage.median_filter(np.array([_find_body_box(plane) for plane in planes]), (7, 1), mode="nearest")
    thumbnails = [
        Image.fromarray(plane.astype(np.float32)).resize(
            (THUMBNAIL_SIZE, THUMBNAIL_SIZE), Image.Resampling.BILINEAR, tuple(box.tolist())
        )
        for plane, box in zip(planes, boxes, strict=True)
    ]
    return ct.grid.get_slice_position_mm(0) + sampling_grid.get_positions_mm(0), np.array(thumbnails)


def _find_body_box(hu: Array) -> tuple[int, int, int, int]:
    """Return (left, top, right, bottom) of the muscle and bone, which does not depend on the patient's obesity."""
    rows, columns = np.nonzero(keep_largest_component(ndimage.minimum_filter(hu, 3) > -400) & (hu > 0))
    if rows.size < 20:
        return 0, 0, hu.shape[1], hu.shape[0]
    (left, right), (top, bottom) = (np.percentile(indices, [0.5, 99.5]).astype(int) for indices in (columns, rows))
    return max(0, left - 3), max(0, top - 3), min(hu.shape[1], right + 4), min(hu.shape[0], bottom + 4)
