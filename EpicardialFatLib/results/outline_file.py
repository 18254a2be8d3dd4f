"""The file in a case's directory that stores the masks of its delineation, so that editing can be resumed."""

from functools import reduce
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..images.geometry.cropped_mask import merge_boxes
from ..images.io.segmentation_file import (
    SegmentType,
    extract_label_mask,
    get_segment_labels,
    resample_mask_to_grid,
    write_segments,
)
from ..images.io.volume_file import read_image
from ..images.scan import Scan
from .case import AUTOMATIC_PREFIX, StoredCase
from .record import BaseRecord

FILE_MARGIN_MM = 20


def write_outline(path: Path, stored_case: StoredCase[Any], scan: Scan) -> None:
    """Write the masks of `stored_case` to `path`, cropped to their bounding box on the stored grid of `scan`."""
    # An empty mask is written only if it is the first, or to record that the automatic mask was empty.
    first_type = next(iter(stored_case.masks))
    masks = {
        segment_type: mask
        for segment_type, mask in stored_case.masks.items()
        if mask or segment_type == first_type or AUTOMATIC_PREFIX in segment_type.name
    }
    box = stored_case.grid.pad_box(reduce(merge_boxes, (mask.box for mask in masks.values())), FILE_MARGIN_MM)
    write_segments(path, masks, scan.stored_volume.grid, box)


def read_stored_case[RecordT: BaseRecord](path: Path, record: RecordT, scan: Scan) -> StoredCase[RecordT]:
    """Return the stored case of `record`, with the masks at `path` resampled to the grid of `scan`."""
    grid = scan.ct.grid
    if record.measurements is None and not path.exists():  # A failed case has no masks.
        return StoredCase(record, {}, grid)
    try:
        image = read_image(path)
    except InputError as error:
        raise InputError(f"The case's {path.name} is missing or damaged.") from error
    masks = {
        SegmentType(name, color=(0, 0, 0)): resample_mask_to_grid(grid, extract_label_mask(image, *layer_and_label))
        for name, layer_and_label in get_segment_labels(image).items()
    }
    return StoredCase(record, masks, grid)
