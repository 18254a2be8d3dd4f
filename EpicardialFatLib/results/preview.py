"""The preview image of a case: three axial slices, one coronal slice and one sagittal slice."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Array, Box, Mask, Volume
from ..images.io.segmentation_file import SegmentType

TILE_SIZE_PX = 300
DISPLAY_RANGE_HU = (-250, 150)
SegmentMasks = Mapping[SegmentType, CroppedMask]


def draw_preview(
    ct: Volume, bounding_box: Box, filled_segments: SegmentMasks, outlined_segments: SegmentMasks
) -> Image.Image:
    """Draw five slices of `ct` through `bounding_box`, in radiological orientation.

    `filled_segments` are drawn as translucent overlays and `outlined_segments` as contours. The image has no
    measurements, which could become stale, and no identifiers, which could be disclosed.
    """
    box = ct.grid.pad_box(bounding_box, margin_mm=15)
    views = [(0, 0.85, "upper"), (0, 0.5, "middle"), (0, 0.12, "lower"), (1, 0.45, "coronal"), (2, 0.5, "sagittal")]
    preview = Image.new("RGB", (TILE_SIZE_PX * len(views), TILE_SIZE_PX))
    for column, (axis, fraction, label) in enumerate(views):
        index = bounding_box[axis].start + int(fraction * (bounding_box[axis].stop - bounding_box[axis].start))
        slice_box = (*box[:axis], slice(index, index + 1), *box[axis + 1 :])
        tile = draw_tile(ct, slice_box, axis, filled_segments, outlined_segments)
        preview.paste(tile, (column * TILE_SIZE_PX, 0))
        ImageDraw.Draw(preview).text(
            (column * TILE_SIZE_PX + 6, 4), label, font_size=13, stroke_width=2, stroke_fill="black"
        )
    return preview


def draw_tile(
    ct: Volume,
    box: Box,
    axis: int,
    filled_segments: SegmentMasks,
    outlined_segments: SegmentMasks,
    opacity: float = 0.5,
    size_px: int = TILE_SIZE_PX,
) -> Image.Image:
    """Draw one slice of `ct` with its segments, centered in a square image.

    Args:
        ct: The volume to draw, in HU.
        box: The region to draw, which is one voxel thick along `axis`.
        axis: The array axis that is normal to the slice.
        filled_segments: The masks to draw as overlays.
        outlined_segments: The masks to draw as contours.
        opacity: The opacity of the overlays, from 0 to 1.
        size_px: The side length of the image.
    """
    grid = ct.grid.crop_to_box(box)
    extent_mm = np.delete(grid.spacing_mm * grid.shape, axis)
    height_px, width_px = np.rint(extent_mm * size_px / extent_mm.max()).astype(int).clip(min=1).tolist()

    def resize_slice(values: Array) -> Image.Image:
        plane = values.squeeze(axis)[:: 1 if axis == 0 else -1]
        return Image.fromarray(plane.astype(np.uint8)).resize((width_px, height_px), Image.Resampling.BILINEAR)

    def create_alpha_mask(mask: Mask) -> Image.Image:
        return resize_slice(mask * np.uint8(255))

    min_hu, max_hu = DISPLAY_RANGE_HU
    tile = resize_slice((ct.voxels[box].clip(min_hu, max_hu) - min_hu) * (255 / (max_hu - min_hu))).convert("RGB")
    for segment_type, segment_mask in filled_segments.items():
        tile.paste(
            segment_type.color, mask=create_alpha_mask(segment_mask.to_array(box)).point(lambda value: opacity * value)
        )
    for segment_type, segment_mask in outlined_segments.items():
        binary_mask = create_alpha_mask(segment_mask.to_array(box)).point(lambda value: 255 * (value > 127))
        tile.paste(segment_type.color, mask=binary_mask.filter(ImageFilter.FIND_EDGES))
    padded_tile = Image.new("RGB", (size_px, size_px))
    padded_tile.paste(tile, ((size_px - width_px) // 2, (size_px - height_px) // 2))
    return padded_tile
