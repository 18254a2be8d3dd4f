"""Data and drawing functions that the overview images share."""

from dataclasses import dataclass
from functools import cached_property

from PIL import Image, ImageDraw

from ...fat.thickness import ThicknessMap
from ...images.geometry.volume import Array
from ...pericardium.quality.review_points import ReviewPoint, find_review_points
from ..case import Case

REVIEW_POINT_COLOR = (255, 60, 60)
REVIEW_POINT_TEXT_COLOR = (255, 160, 160)
UNCERTAIN_COLOR = (255, 170, 60)


@dataclass(frozen=True, eq=False)
class Overview:
    """The thickness map and review points of `case`, computed on demand. The case must have a pericardium."""

    case: Case

    @cached_property
    def thickness_map(self) -> ThicknessMap:
        return self.case.get_thickness_map()

    @cached_property
    def review_points(self) -> list[ReviewPoint]:
        case = self.case
        locator_surface = self.case.record.automatic.locator_surface
        if locator_surface is None:
            return []
        slice_range = case.segmentation.pericardium.box[0]
        fat_ml = case.segmentation.measurements.eat_volume_standard_ml
        return find_review_points(
            case.get_denoised_volume(), case.delineation.pericardium_mask, slice_range, locator_surface, fat_ml
        )

    @property
    def uncertain_slices(self) -> list[int]:
        """The indices of the network's least certain slices that lie between the limits."""
        slice_range = self.case.segmentation.pericardium.box[0]
        indices = map(self.case.scan.ct.grid.get_slice_index, self.case.record.automatic.least_certain_mm)
        return [index for index in indices if slice_range.start <= index < slice_range.stop]

    def get_slice_index(self, point_mm: Array) -> int:
        """Return the index of the slice at `point_mm` (LPS), clamped to the slices of the pericardium."""
        slice_range = self.case.segmentation.pericardium.box[0]
        return int(
            min(max(round(self.case.scan.ct.grid.to_index(point_mm)[0]), slice_range.start), slice_range.stop - 1)
        )

    def get_review_positions_mm(self) -> list[Array]:
        """Return LPS positions by priority: the review points, then the centers of the least certain slices."""
        grid = self.case.scan.ct.grid
        box = self.case.segmentation.pericardium.box
        in_plane_center = [(axis_range.start + axis_range.stop) // 2 for axis_range in box[1:]]
        centers_mm = [review_point.center_mm for review_point in self.review_points]
        return centers_mm + [grid.to_lps([index, *in_plane_center]) for index in self.uncertain_slices]


def format_review_point_label(review_point: ReviewPoint) -> str:
    """Return a label with the fat volume that the contour may wrongly include or omit at `review_point`."""
    return f"{abs(review_point.fat_ml):.1f} mL " + ("excess?" if review_point.fat_ml > 0 else "missing?")


def draw_text(
    image: Image.Image,
    position: tuple[float, float],
    text: str,
    color: tuple[int, ...],
    anchor: str = "la",
    font_size: int = 12,
) -> None:
    """Draw `text` on `image` at `position`, with a black outline that makes it legible on any background.

    `color` is RGB, `anchor` is a Pillow text anchor, and `font_size` is in pixels.
    """
    ImageDraw.Draw(image).text(
        position, text, color, font_size=font_size, anchor=anchor, stroke_width=2, stroke_fill="black"
    )
