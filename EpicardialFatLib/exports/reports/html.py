"""Writing self-contained HTML files."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from PIL import Image

from ...results.atomic import replace_atomically
from .drawing import A4_SIZE_MM, LINE_SPACING, Drawing, ImageItem, PolygonItem, TextItem

RESEARCH_USE_NOTICE = "Research software, not a medical device."
_PAGE_CSS = """
@page { size: A4; margin: 14mm }
body { font: 10.5pt/1.4 system-ui, sans-serif; color: #1c2430; max-width: 182mm; margin: 1em auto }
body.sheet { max-width: none; margin: 1em }
h1 { font-size: 16pt; margin: 0 } h2 { font-size: 11pt; margin: 1em 0 .3em } img { width: 100% }
th { text-align: left; font-weight: normal; color: #566; padding-right: 2em; vertical-align: top }
table { font-size: 9pt } td { padding-right: 1em; vertical-align: top; white-space: nowrap }
.warning { color: #a33b00; font-weight: 600 } small { color: #566 }
.cases { display: grid; grid-template-columns: repeat(auto-fill, minmax(600px, 1fr)); gap: 12px }
.figures * { white-space: nowrap; padding-right: .7em; font-size: 9pt } figure { margin: 0; break-inside: avoid }
"""
_DRAWING_CSS = """
.drawing { position: relative; margin: auto; overflow: hidden; font-family: Arial, Helvetica, sans-serif }
.drawing > * { position: absolute; white-space: pre; unicode-bidi: plaintext }
"""


def render_inline_image(image: Image.Image, alt_text: str, image_format: str = "jpeg", inline_css: str = "") -> str:
    """Return an `img` element that embeds `image` in `image_format`, with `alt_text` and the style `inline_css`."""
    image.save(content := io.BytesIO(), image_format, quality=90)
    data = base64.b64encode(content.getvalue()).decode()
    return f'<img alt="{alt_text}" style="{inline_css}" src="data:image/{image_format};base64,{data}">'


def render_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Return a table of `rows` with an optional `header`. The first cell of each row is its heading."""
    head = "<tr>" + "".join(f"<th>{escape(name)}" for name in header) if header else ""
    body = "".join("<tr><th>" + "<td>".join(escape(str(cell)) for cell in row) for row in rows)
    return f"<table>{head}{body}</table>"


def render_inline_drawing(drawing: Drawing, width_mm: float, height_mm: float) -> str:
    """Return an element of `width_mm` by `height_mm` that shows `drawing`."""
    size_css = f"width:{width_mm}mm;height:{height_mm}mm"
    polygons = "".join(_render_polygon(item) for item in drawing.items if isinstance(item, PolygonItem))
    positioned_items = "\n".join(
        _render_positioned_item(item) for item in drawing.items if not isinstance(item, PolygonItem)
    )
    svg = f'<svg style="{size_css}" viewBox="0 0 {width_mm} {height_mm}" stroke-width=".2">{polygons}</svg>'
    return f'<div class=drawing style="{size_css}">{svg}\n{positioned_items}</div>'


def write_page(path: Path, title: str, content: str, body_class: str = "report") -> None:
    """Write a page with the heading `title` and the HTML `content` to `path`. `body_class` selects its style."""
    _write_document(path, title, _PAGE_CSS, f"<body class={body_class}><h1>{escape(title)}</h1>{content}")


def write_drawing(path: Path, title: str, drawing: Drawing) -> None:
    """Write `drawing` to `path` as one A4 page with the document title `title`."""
    width_mm, height_mm = A4_SIZE_MM
    page = render_inline_drawing(drawing, width_mm, height_mm - 1)  # At full height, rounding can add an empty page.
    _write_document(path, title, "@page { size: A4; margin: 0 } body { margin: 0 }", f"<body>{page}")


def _write_document(path: Path, title: str, style: str, body: str) -> None:
    head = f"<!doctype html><html lang=en><meta charset=utf-8><title>{escape(title)}</title>"
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(f"{head}<style>{style}{_DRAWING_CSS}</style>{body}", "utf-8", "replace")


def _render_polygon(polygon: PolygonItem) -> str:
    points = " ".join(f"{polygon.x_mm + x_mm:.2f},{polygon.y_mm + y_mm:.2f}" for x_mm, y_mm in polygon.points_mm)
    return f'<polygon points="{points}" fill="{polygon.fill_color}" stroke="{polygon.stroke_color}"/>'


def _render_positioned_item(item: TextItem | ImageItem) -> str:
    position_css = f"left:{item.x_mm:.2f}mm;top:{item.y_mm:.2f}mm"
    if isinstance(item, ImageItem):
        return render_inline_image(item.image, "Contours", inline_css=f"{position_css};width:{item.size_mm:.2f}mm")
    style = item.style
    text = escape("\n".join(item.lines))
    font_css = f"font-size:{style.size_pt}pt;line-height:{LINE_SPACING};font-weight:{700 if style.is_bold else 400}"
    text_css = f"{font_css};color:{style.color};text-align:{style.alignment}"
    return f'<div style="{position_css};width:{item.width_mm:.2f}mm;{text_css}">{text}</div>'
