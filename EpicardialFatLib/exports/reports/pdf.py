"""Rendering a drawing as a PDF page, with selectable text in embedded fonts."""

import logging
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from ...results.atomic import replace_atomically
from .drawing import A4_SIZE_MM, Drawing, ImageItem, PolygonItem, TextItem

# matplotlib bundles the first font, which covers Latin, Greek, Cyrillic, Hebrew and Arabic. The others are installed
# with Windows, macOS or Linux. All have TrueType outlines, because matplotlib does not embed other outlines correctly.
_FONT_FAMILIES = (
    *("DejaVu Sans", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
    *("Arial Unicode MS", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Droid Sans Fallback", "NanumGothic"),
)
_FONT_SCALE = 0.9  # DejaVu Sans is wider than the fonts that the layout assumes.
_BASELINE_FRACTION = 0.76  # The baseline's offset from the top of a line, as a fraction of the line height.


def escape_unprintable(text: str) -> str:
    """Replace each character of `text` that would be rendered incorrectly, or has no glyph, with its code point."""
    text = unicodedata.normalize("NFC", text)
    return "".join(character if _is_printable(character) else f"[U+{ord(character):04X}]" for character in text)


def write_pdf(path: Path, title: str, drawing: Drawing) -> None:
    """Write `drawing` to `path` as one A4 page with the document title `title`."""
    width_mm, height_mm = A4_SIZE_MM
    figure = Figure((width_mm / 25.4, height_mm / 25.4))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width_mm), ylim=(height_mm, 0), autoscale_on=False)
    axes.set_axis_off()
    for item in drawing.items:
        if isinstance(item, TextItem):
            _add_text(axes, item)
        elif isinstance(item, ImageItem):
            extent = item.x_mm, item.x_mm + item.size_mm, item.y_mm + item.size_mm, item.y_mm
            axes.imshow(item.image, extent=extent, interpolation="none", aspect="auto")
        else:
            _add_polygon(axes, item)
    # Suppress the warning for each font that has no bold face.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with (
        replace_atomically(path) as temporary_path,
        matplotlib.rc_context({"pdf.fonttype": 42, "savefig.bbox": "standard"}),
    ):
        figure.savefig(
            temporary_path, format="pdf", metadata={"Title": escape_unprintable(title), "Creator": "EpicardialFat"}
        )


def _add_text(axes: Any, text: TextItem) -> None:
    style = text.style
    x_mm = text.x_mm + text.width_mm * {"left": 0, "center": 0.5, "right": 1}[style.alignment]
    for line_index, line in enumerate(text.lines):
        axes.text(
            x_mm,
            text.y_mm + (line_index + _BASELINE_FRACTION) * style.line_height_mm,
            line,
            family=_find_installed_font_families(),
            size=style.size_pt * _FONT_SCALE,
            weight="bold" if style.is_bold else "normal",
            color=style.color,
            horizontalalignment=style.alignment,
            parse_math=False,
        )


def _add_polygon(axes: Any, polygon: PolygonItem) -> None:
    points_mm = [(polygon.x_mm + x_mm, polygon.y_mm + y_mm) for x_mm, y_mm in polygon.points_mm]
    axes.add_artist(Polygon(points_mm, facecolor=polygon.fill_color, edgecolor=polygon.stroke_color, linewidth=0.6))


@cache
def _find_installed_font_families() -> list[str]:
    installed_families = {font.name for font in font_manager.fontManager.ttflist}
    return [family for family in _FONT_FAMILIES if family in installed_families]


@cache
def _is_printable(character: str) -> bool:
    needs_shaping = unicodedata.bidirectional(character) in ("R", "AL") or "\u0900" <= character <= "\u109f"
    if unicodedata.category(character).startswith("C") or (needs_shaping and matplotlib.__version_info__ < (3, 11)):
        return False
    fonts = (font_manager.get_font(font_manager.findfont(family)) for family in _find_installed_font_families())
    return any(font.get_char_index(ord(character)) for font in fonts)
