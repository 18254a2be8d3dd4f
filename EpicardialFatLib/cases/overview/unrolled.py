"""The pericardium unrolled into a 2D map: cut posteriorly, viewed from anterior, and colored by fat thickness."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from ...fat.thickness import COLOR_RANGE_MM
from ...images.geometry.morphology import dilate_slice
from ...images.geometry.volume import Array
from .overview import REVIEW_POINT_COLOR, REVIEW_POINT_TEXT_COLOR, Overview, draw_text, format_review_point_label

# Viridis, as on the 3D surface.
_COLORMAP = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
_ORIENTATION_LABELS = ("P", "R", "A", "L", "P")
_LEGEND_WIDTH_PIXELS = 34  # The legend is at the right edge.
_WHITE = (255, 255, 255)


class UnrolledMap:
    """The rendered map and its coordinate mapping. Positions are in pixels from the upper left corner."""

    def __init__(self, overview: Overview, size: tuple[int, int]) -> None:
        """Render `overview` into an image of `size` (width, height)."""
        thickness_map = overview.thickness_map
        ring_indices = np.flatnonzero(thickness_map.valid_mask.any(axis=1))
        self._ring_range = slice(ring_indices[0], ring_indices[-1] + 1) if ring_indices.size else slice(None)
        self._size = max(1, size[0] - _LEGEND_WIDTH_PIXELS), size[1]
        self._points_mm = self._unwrap_surface(thickness_map.points_mm)
        self._valid_mask = self._unwrap_surface(thickness_map.valid_mask)
        pixels = _apply_colormap(self._resize_to_map(thickness_map.thickness_mm))
        self._occupied_mask = np.zeros(pixels.shape[:2], bool)  # Captions must not cover these pixels.
        self._occupied_mask[-16:] = True
        for review_point in overview.review_points:
            patch_mask = self._resize_to_map(review_point.contains_points(thickness_map.points_mm)) > 0.5
            self._occupied_mask |= patch_mask
            pixels[patch_mask] += 0.3 * (REVIEW_POINT_COLOR - pixels[patch_mask])
            pixels[dilate_slice(dilate_slice(patch_mask)) & ~patch_mask] = REVIEW_POINT_COLOR
        pixels[self._resize_to_map(thickness_map.valid_mask) < 0.5] = 0
        self.image = Image.new("RGB", size)
        self.image.paste(Image.fromarray(pixels.astype(np.uint8)))
        self._draw_labels(overview)

    def get_point_at(self, x: float, y: float) -> Array | None:
        """Return the LPS position on the pericardium shown at pixel (`x`, `y`), or None if there is none."""
        ring_count, meridian_count = self._valid_mask.shape
        cell = int(y * ring_count // self._size[1]), int(x * meridian_count // self._size[0])
        is_valid = 0 <= cell[0] < ring_count and 0 <= cell[1] < meridian_count and self._valid_mask[cell]
        return self._points_mm[cell] if is_valid else None

    def to_pixel(self, point_mm: Array) -> tuple[float, float]:
        """Return the pixel (x, y) that shows the surface point nearest to `point_mm` (LPS)."""
        distances_mm = np.linalg.norm(self._points_mm - point_mm, axis=-1)
        ring, meridian = np.unravel_index(distances_mm.argmin(), distances_mm.shape)
        x, y = (np.array([meridian, ring]) + 0.5) * self._size / distances_mm.shape[::-1]
        return float(x), float(y)

    def _unwrap_surface(self, values: Array) -> Array:
        """Crop `values` to the valid rings, and rotate the first meridian from the patient's left to posterior."""
        return np.roll(values[self._ring_range], -values.shape[1] // 4, axis=1)

    def _resize_to_map(self, values: Array) -> Array:
        image = Image.fromarray(self._unwrap_surface(values).astype(np.float32))
        return np.asarray(image.resize(self._size, Image.Resampling.BICUBIC))

    def _draw_labels(self, overview: Overview) -> None:
        image = self.image
        (width, height) = self._size
        label_columns = np.linspace(7, width - 7, len(_ORIENTATION_LABELS))
        for label, column in zip(_ORIENTATION_LABELS, label_columns, strict=True):
            draw_text(image, (column, height - 2), label, _WHITE, anchor="md")
        color_bar = _apply_colormap(np.linspace(*COLOR_RANGE_MM[::-1], max(1, height - 46))[:, None].repeat(10, axis=1))
        image.paste(Image.fromarray(color_bar.astype(np.uint8)), (width + 12, 30))
        for row, text in ((0, "mm"), (14, str(COLOR_RANGE_MM[1])), (height - 16, str(COLOR_RANGE_MM[0]))):
            draw_text(image, (width + 17, row), text, _WHITE, anchor="ma", font_size=11)
        x: float
        y: float
        if maximum := overview.thickness_map.find_maximum():
            x, y = self.to_pixel(maximum[0])
            ImageDraw.Draw(image).regular_polygon((x, y, 5), n_sides=4, rotation=45, fill=_WHITE, outline="black")
            self._occupied_mask[max(0, int(y) - 5) : int(y) + 6, max(0, int(x) - 5) : int(x) + 6] = True
            self._draw_caption(x, y, f"{maximum[1]:.0f} mm", _WHITE)
        for review_point in overview.review_points:
            x, y = self.to_pixel(review_point.center_mm)
            self._draw_caption(x, y, format_review_point_label(review_point), REVIEW_POINT_TEXT_COLOR)

    def _draw_caption(self, x: float, y: float, text: str, color: tuple[int, ...]) -> None:
        """Draw `text` as close to (`x`, `y`) as possible without covering a patch or another caption."""
        half_width = round(3.2 * len(text))
        half_height = 8
        blocked_mask = ndimage.maximum_filter(
            self._occupied_mask, (2 * half_height, 2 * half_width), mode="constant", cval=True
        )
        if (free_positions := np.argwhere(~blocked_mask)).size:
            row, column = free_positions[np.square((free_positions - (y, x)) * (1, 1.5)).sum(axis=1).argmin()]
            ImageDraw.Draw(self.image).line((x, y, column, row), color)
            draw_text(self.image, (column, row), text, color, anchor="mm")
            self._occupied_mask[row - half_height : row + half_height, column - half_width : column + half_width] = True


def _apply_colormap(thickness_mm: Array) -> Array:
    stops_mm = np.linspace(*COLOR_RANGE_MM, len(_COLORMAP))
    return np.stack([np.interp(thickness_mm, stops_mm, channel) for channel in _COLORMAP.T], axis=-1)
