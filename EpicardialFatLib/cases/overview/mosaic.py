"""A mosaic of axial slices that cover the whole heart, with review points and uncertain slices marked."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from ...images.geometry.morphology import dilate_slice
from ...images.geometry.volume import Array, Box, Mask
from ..segments import FAT, PERICARDIUM
from .overview import (
    REVIEW_POINT_COLOR,
    REVIEW_POINT_TEXT_COLOR,
    UNCERTAIN_COLOR,
    Overview,
    draw_text,
    format_review_point_label,
)

TILE_LAYOUTS = ((3, 4), (4, 3), (2, 6), (6, 2), (3, 5), (5, 3), (4, 4), (2, 7), (7, 2), (2, 8), (8, 2))
TILE_MARGIN_MM = 7
MARKED_UNCERTAIN_SLICE_COUNT = 2
_TILE_GAP_PIXELS = 2


@dataclass(frozen=True)
class DisplaySettings:
    """The display settings of the slice views, which the mosaic follows."""

    display_range_hu: tuple[float, float]
    slab_slice_count: int = 1  # The number of slices that are averaged. It must be odd.
    is_fill_visible: bool = True
    is_outline_visible: bool = True


class Mosaic:
    """Tiles in row-major order from superior to inferior. Positions are in pixels from the upper left corner."""

    def __init__(self, overview: Overview, size: tuple[int, int], display_settings: DisplaySettings) -> None:
        """Render `overview` with `display_settings` into an image of `size` (width, height)."""
        self._overview = overview
        self._case = overview.case
        self._display_settings = display_settings
        self._grid = self._case.scan.ct.grid
        heart_box = self._case.segmentation.pericardium.box
        self._box = self._grid.pad_box(heart_box, (0, TILE_MARGIN_MM, TILE_MARGIN_MM))
        self._ct = self._case.get_denoised_volume(self._box)
        extent_mm = (self._grid.crop_to_box(self._box).shape * self._grid.spacing_mm)[:0:-1]

        def compute_scale(layout: tuple[int, int]) -> float:
            return float(((np.array(size) // layout - _TILE_GAP_PIXELS) / extent_mm).min())

        # The exponent trades a slightly smaller scale for more slices.
        layout = max(
            TILE_LAYOUTS, key=lambda candidate: compute_scale(candidate) * (candidate[0] * candidate[1]) ** 0.3
        )
        self._column_count = layout[0]
        self._cell_size = (np.array(size) // layout).clip(min=1)
        self._tile_size = np.rint(np.multiply(extent_mm, compute_scale(layout))).astype(int).clip(min=1)
        self.slice_indices = self._choose_slices(layout[0] * layout[1])
        self.image = Image.new("RGB", size)
        for tile_index, slice_index in enumerate(self.slice_indices):
            self.image.paste(self._draw_tile(slice_index), self.get_tile_rectangle(tile_index)[:2])

    def get_tile_rectangle(self, tile_index: int) -> tuple[int, int, int, int]:
        """Return the left, top, width and height of the tile at `tile_index`."""
        left, top = (
            self._cell_size * divmod(tile_index, self._column_count)[::-1] + (self._cell_size - self._tile_size) // 2
        )
        return int(left), int(top), int(self._tile_size[0]), int(self._tile_size[1])

    def find_nearest_tile(self, slice_index: int) -> int:
        """Return the index of the tile whose slice is nearest to `slice_index`."""
        return int(np.abs(np.array(self.slice_indices) - slice_index).argmin())

    def get_point_at(self, x: float, y: float) -> Array | None:
        """Return the LPS position shown at pixel (`x`, `y`), or None if there is no tile."""
        column, row = (np.array([x, y]) // self._cell_size).astype(int)
        tile_index = row * self._column_count + column
        if not (0 <= column < self._column_count and 0 <= tile_index < len(self.slice_indices)):
            return None
        return self._to_lps(
            self.slice_indices[tile_index],
            (np.array([x, y]) - self.get_tile_rectangle(tile_index)[:2]).clip(0, self._tile_size)[::-1],
        )

    def _to_lps(self, slice_index: int, pixels: Array) -> Array:
        """Convert `pixels`, which are (row, column) positions in the tile of `slice_index`, to LPS."""
        local_grid = self._grid.crop_to_box(self._get_slice_box(slice_index))
        return local_grid.to_lps(
            np.insert((pixels + 0.5) * local_grid.shape[1:] / self._tile_size[::-1] - 0.5, 0, 0, axis=-1)
        )

    def _get_slice_box(self, slice_index: int) -> Box:
        return (slice(slice_index, slice_index + 1), *self._box[1:])

    def _choose_slices(self, tile_count: int) -> list[int]:
        """Choose evenly spaced slices, and substitute each marked slice for the nearest of them."""
        overview = self._overview
        slice_indices = np.flatnonzero(self._case.segmentation.pericardium.mask.any(axis=(1, 2)))
        slice_indices = slice_indices[::-1] + self._box[0].start
        if len(slice_indices) <= tile_count:
            return [int(slice_index) for slice_index in slice_indices]
        evenly_spaced = slice_indices[
            np.rint(np.linspace(0, len(slice_indices) - 1, 2 * tile_count)[:-1:2]).astype(int)
        ]
        selected_indices = evenly_spaced.copy()
        review_slices = [overview.get_slice_index(review_point.center_mm) for review_point in overview.review_points]
        for slice_index in (review_slices + overview.uncertain_slices[:MARKED_UNCERTAIN_SLICE_COUNT])[::-1]:
            selected_indices[np.abs(evenly_spaced - slice_index).argmin()] = slice_index
        return [int(slice_index) for slice_index in selected_indices]

    def _draw_tile(self, slice_index: int) -> Image.Image:
        case = self._case
        settings = self._display_settings
        box = self._get_slice_box(slice_index)
        slab = slice(
            max(0, slice_index - settings.slab_slice_count // 2),
            min(slice_index + settings.slab_slice_count // 2 + 1, self._grid.shape[0]),
        )
        hu = self._resize_to_tile(self._ct.voxels[slab, *box[1:]].mean(axis=0, dtype=np.float32))
        low_hu, high_hu = settings.display_range_hu
        pixels = np.repeat(((hu - low_hu) * (255 / max(high_hu - low_hu, 1))).clip(0, 255)[..., None], 3, axis=2)
        if settings.is_fill_visible:
            pixels += (
                0.45 * self._resize_to_tile(case.segmentation.fat.to_array(box)[0])[..., None] * (FAT.color - pixels)
            )
        inside_mask = self._resize_to_tile(case.segmentation.pericardium.to_array(box)[0]) > 0.5
        outline_mask = dilate_slice(inside_mask) & ~inside_mask
        review_mask = self._compute_review_mask(slice_index, outline_mask)
        if settings.is_outline_visible:
            pixels[outline_mask] = PERICARDIUM.color
            pixels[dilate_slice(review_mask) & ~inside_mask] = REVIEW_POINT_COLOR
        tile = Image.fromarray(pixels.astype(np.uint8))
        self._annotate_tile(tile, slice_index, has_review_patch=bool(review_mask.any()))
        return tile

    def _resize_to_tile(self, slice_values: Array) -> Array:
        image = Image.fromarray(slice_values.astype(np.float32))
        return np.asarray(image.resize((int(self._tile_size[0]), int(self._tile_size[1])), Image.Resampling.BILINEAR))

    def _compute_review_mask(self, slice_index: int, outline_mask: Mask) -> Mask:
        review_mask = np.zeros_like(outline_mask)
        points_mm = self._to_lps(slice_index, np.argwhere(outline_mask))
        for review_point in self._overview.review_points:
            review_mask[outline_mask] |= review_point.contains_points(points_mm)
        return review_mask

    def _annotate_tile(self, tile: Image.Image, slice_index: int, *, has_review_patch: bool) -> None:
        overview = self._overview
        corner = (tile.width - 3, tile.height - 2)
        slice_review_points = [
            review_point
            for review_point in overview.review_points
            if overview.get_slice_index(review_point.center_mm) == slice_index
        ]
        if slice_review_points:
            draw_text(
                tile,
                corner,
                format_review_point_label(slice_review_points[0]),
                REVIEW_POINT_TEXT_COLOR,
                anchor="rd",
                font_size=min(13, max(8, tile.width // 9)),
            )
        elif slice_index in overview.uncertain_slices[:MARKED_UNCERTAIN_SLICE_COUNT]:
            draw_text(tile, corner, "?", UNCERTAIN_COLOR, anchor="rd", font_size=15)
        if has_review_patch or slice_review_points:
            ImageDraw.Draw(tile).rectangle(
                (0, 0, tile.width - 1, tile.height - 1),
                outline=REVIEW_POINT_COLOR,
                width=2 if slice_review_points else 1,
            )
