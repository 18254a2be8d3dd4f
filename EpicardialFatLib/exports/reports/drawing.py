"""A page as a list of items, positioned in mm from the top left. It is rendered as HTML or as PDF."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from PIL import Image, ImageFont

A4_SIZE_MM = (210, 297)
MM_PER_POINT = 25.4 / 72
LINE_SPACING = 1.32
TEXT_COLOR = "#1c2430"
GRAY = "#566070"
LINE_COLOR = "#c5cbd3"
WARNING_COLOR = "#a33b00"
GREEN = "#1f7a36"


@dataclass(frozen=True)
class TextStyle:
    size_pt: float = 9
    color: str = TEXT_COLOR
    is_bold: bool = False
    alignment: str = "left"  # Or "center" or "right".

    @property
    def line_height_mm(self) -> float:
        return self.size_pt * MM_PER_POINT * LINE_SPACING


@dataclass(frozen=True)
class TextItem:
    x_mm: float
    y_mm: float
    width_mm: float
    lines: Sequence[str]
    style: TextStyle


@dataclass(frozen=True)
class ImageItem:
    x_mm: float
    y_mm: float
    size_mm: float
    image: Image.Image  # Must be square.


@dataclass(frozen=True)
class PolygonItem:
    """A polygon; with two points, a line."""

    x_mm: float
    y_mm: float
    points_mm: Sequence[tuple[float, float]]  # Relative to `x_mm` and `y_mm`.
    fill_color: str = "none"
    stroke_color: str = "none"


@dataclass
class Drawing:
    escape_text: Callable[[str], str] = str  # Replaces the characters that the output format cannot render.
    items: list[TextItem | ImageItem | PolygonItem] = field(default_factory=list)

    def add_text(
        self, x_mm: float, y_mm: float, width_mm: float, text: str, style: TextStyle, max_line_count: int = 99
    ) -> float:
        """Add `text` in `style` at `x_mm`, `y_mm`, wrapped to `width_mm`, and return the y of its bottom in mm.

        A text that exceeds `max_line_count` is truncated, and ends with a notice.
        """
        lines = _wrap_text(self.escape_text(" ".join(text.split())), width_mm, style)
        if len(lines) > max_line_count:
            lines = [*lines[: max_line_count - 1], "[\u2026 The rest is in the table of results.]"]
        if lines:
            self.items.append(TextItem(x_mm, y_mm, width_mm, lines, style))
        return y_mm + len(lines) * style.line_height_mm

    def add_line(self, x_mm: float, y_mm: float, dx_mm: float, dy_mm: float = 0, color: str = LINE_COLOR) -> None:
        """Add a line in `color` from `x_mm`, `y_mm` along the vector `dx_mm`, `dy_mm`."""
        self.items.append(PolygonItem(x_mm, y_mm, [(0, 0), (dx_mm, dy_mm)], stroke_color=color))

    def add_rectangle(self, x_mm: float, y_mm: float, width_mm: float, height_mm: float, fill_color: str) -> None:
        """Add a rectangle of `width_mm` by `height_mm` in `fill_color`, with its top left corner at `x_mm`, `y_mm`."""
        self.items.append(
            PolygonItem(x_mm, y_mm, [(0, 0), (width_mm, 0), (width_mm, height_mm), (0, height_mm)], fill_color)
        )

    def add_drawing(self, drawing: "Drawing", y_offset_mm: float) -> None:
        """Add the items of `drawing`, shifted down by `y_offset_mm`."""
        self.items += [replace(item, y_mm=item.y_mm + y_offset_mm) for item in drawing.items]


def estimate_text_width_mm(text: str, style: TextStyle) -> float:
    """Estimate the width of `text` in `style`, with a safety margin because the browser chooses the HTML font."""
    return (
        sum(map(_estimate_character_width_em, text)) * style.size_pt * MM_PER_POINT * (1.18 if style.is_bold else 1.05)
    )


@cache
def _estimate_character_width_em(character: str) -> float:
    if character.isascii():
        return _load_metrics_font().getlength(character) / 100
    return 1 if unicodedata.east_asian_width(character) in "WF" else 0.68


@cache
def _load_metrics_font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(100)


def _wrap_text(text: str, width_mm: float, style: TextStyle) -> list[str]:
    """Wrap `text` to `width_mm`. A word longer than a line, such as a Chinese sentence, breaks at any character."""
    lines = []
    line = ""
    for word in re.findall(r"\S+ ?", text):
        for piece in [word] if estimate_text_width_mm(word, style) <= width_mm else word:
            if line and estimate_text_width_mm(line + piece.rstrip(), style) > width_mm:
                lines.append(line.rstrip())
                line = ""
            line += piece
    return [*lines, line.rstrip()] if line else lines
