"""The layout of the case report: one A4 page with signature lines, for every analysis type and file format."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image

from ...results.record import BaseRecord
from ...results.status import Status
from .content import ReportContent, ReportRows
from .drawing import (
    A4_SIZE_MM,
    GRAY,
    GREEN,
    TEXT_COLOR,
    WARNING_COLOR,
    Drawing,
    ImageItem,
    PolygonItem,
    TextStyle,
    estimate_text_width_mm,
)
from .html import RESEARCH_USE_NOTICE
from .reference_range import draw_reference_range

LEFT_MARGIN_MM = 14
TOP_MARGIN_MM = 12
CONTENT_WIDTH_MM = 182
IMAGE_GAP_MM = 2
SIGNATURE_Y_MM = A4_SIZE_MM[1] - 22  # The y position of the signature lines.
MAX_IMAGE_SIZE_MM = (CONTENT_WIDTH_MM - 2 * IMAGE_GAP_MM) / 3
MIN_IMAGE_SIZE_MM = 36
_BODY_STYLE = TextStyle(9)
_SMALL_STYLE = TextStyle(8, GRAY)
_LABEL_STYLE = TextStyle(9, GRAY)
_HEADING_STYLE = TextStyle(9.5, is_bold=True)


def create_report_layout(
    title: str, record: BaseRecord, content: ReportContent, preview_path: Path, escape_text: Callable[[str], str] = str
) -> Drawing:
    """Lay out the report page. The images are scaled to the space that the text leaves.

    Args:
        title: The name of the analysis.
        record: The case to report.
        content: The measurements and texts to show.
        preview_path: The case's preview image.
        escape_text: Replaces the characters that the output format cannot render.
    """
    page = Drawing(escape_text)
    details = Drawing(escape_text)
    top_mm = _draw_result(page, _draw_heading(page, title, record), record, content) + 2
    available_height_mm = SIGNATURE_Y_MM - 11 - top_mm - IMAGE_GAP_MM
    details_height_mm = _draw_details(details, record, content, available_height_mm - 2 * MIN_IMAGE_SIZE_MM)
    size_mm = min(MAX_IMAGE_SIZE_MM, (available_height_mm - details_height_mm) / 2)
    _draw_images(page, top_mm, size_mm, preview_path, content.slice_areas)
    page.add_drawing(details, top_mm + 2 * size_mm + IMAGE_GAP_MM)
    for x_mm, width_mm, label in ((0, 62, "Name"), (68, 36, "Date"), (110, 72, "Signature")):
        page.add_line(LEFT_MARGIN_MM + x_mm, SIGNATURE_Y_MM, width_mm, color=TEXT_COLOR)
        page.add_text(LEFT_MARGIN_MM + x_mm, SIGNATURE_Y_MM + 0.5, width_mm, label, _SMALL_STYLE)
    footer = (
        f"EpicardialFat {record.software_version}. {RESEARCH_USE_NOTICE} "
        "This page reports measurements, not a diagnosis."
    )
    page.add_text(LEFT_MARGIN_MM, SIGNATURE_Y_MM + 7, CONTENT_WIDTH_MM, footer, _SMALL_STYLE)
    return page


def _draw_heading(page: Drawing, title: str, record: BaseRecord) -> float:
    """Draw the title, review status and patient fields, and return the y of their bottom in mm."""
    scan = record.scan
    review = record.review
    page.add_text(LEFT_MARGIN_MM, TOP_MARGIN_MM, 90, title, TextStyle(17, is_bold=True))
    if record.is_final:
        status = "Accepted"
        detail = f"by {review.reader}, {review.time[:10]}"
    elif record.status == Status.ACCEPTED:
        status = "PRELIMINARY"
        detail = f"{review.reader} accepted it, but not with the flags below"
    else:
        status = "NOT REVIEWED"
        detail = "No reader has accepted this result"
    color = GREEN if record.is_final else WARNING_COLOR
    y_mm = page.add_text(
        LEFT_MARGIN_MM + 92, TOP_MARGIN_MM, 90, status, TextStyle(12, color, is_bold=True, alignment="right")
    )
    detail_style = TextStyle(8.5, color, alignment="right")
    y_mm = page.add_text(LEFT_MARGIN_MM + 92, y_mm, 90, detail, detail_style, max_line_count=3) + 1.5
    page.add_line(LEFT_MARGIN_MM, y_mm, CONTENT_WIDTH_MM, color=TEXT_COLOR)
    identity_fields = (
        (0, 72, "Case", record.case_id),
        (75, 45, "Patient ID", scan.patient_id),
        (123, 22, "Study date", scan.study_date),
        (148, 17, "Age", "" if scan.age_years is None else f"{scan.age_years} years"),
        (167, 15, "Sex", {"F": "female", "M": "male"}.get(scan.sex, "")),
    )
    bottoms_mm = []
    for x_mm, width_mm, label, value in identity_fields:
        value_y_mm = page.add_text(LEFT_MARGIN_MM + x_mm, y_mm + 1, width_mm, label, _SMALL_STYLE)
        bottoms_mm.append(
            page.add_text(LEFT_MARGIN_MM + x_mm, value_y_mm, width_mm, value or "\u2013", TextStyle(), max_line_count=5)
        )
    page.add_line(LEFT_MARGIN_MM, max(bottoms_mm) + 1, CONTENT_WIDTH_MM)
    return max(bottoms_mm) + 3


def _draw_result(page: Drawing, top_mm: float, record: BaseRecord, content: ReportContent) -> float:
    """Draw the main result, reference range and warnings, and return the y of their bottom in mm."""
    index_ml_m2 = content.reference_range and content.reference_range.index_ml_m2
    if index_ml_m2:
        page.add_text(LEFT_MARGIN_MM, top_mm + 4, 104, content.headline, TextStyle(20, is_bold=True))
        y_mm = draw_reference_range(page, LEFT_MARGIN_MM + 104, top_mm, CONTENT_WIDTH_MM - 104, index_ml_m2) + 1
    else:
        y_mm = page.add_text(LEFT_MARGIN_MM, top_mm, CONTENT_WIDTH_MM, content.headline, TextStyle(20, is_bold=True))
    if content.reference_range:
        y_mm = page.add_text(LEFT_MARGIN_MM, y_mm, CONTENT_WIDTH_MM, content.reference_range.text, _SMALL_STYLE) + 0.5
    return page.add_text(
        LEFT_MARGIN_MM,
        y_mm,
        CONTENT_WIDTH_MM,
        " ".join(record.status_messages),
        TextStyle(9, WARNING_COLOR, is_bold=True),
    )


def _draw_details(drawing: Drawing, record: BaseRecord, content: ReportContent, max_height_mm: float) -> float:
    """Draw the legend, measurements, method and comment that go below the images, and return their height in mm."""
    x_mm: float = LEFT_MARGIN_MM
    for segment_type in content.legend:
        drawing.add_rectangle(x_mm, 2.1, 2.4, 2.4, "#{:02x}{:02x}{:02x}".format(*segment_type.color))
        width_mm = estimate_text_width_mm(segment_type.name, _SMALL_STYLE) + 4
        drawing.add_text(x_mm + 3.4, 1.5, width_mm, segment_type.name, _SMALL_STYLE)
        x_mm += width_mm + 4
    left_row_count = (len(content.rows) + 1) // 2
    y_mm = max(
        _draw_rows(drawing, LEFT_MARGIN_MM, content.rows[:left_row_count]),
        _draw_rows(drawing, LEFT_MARGIN_MM + 94, content.rows[left_row_count:]),
    )
    y_mm = drawing.add_text(
        LEFT_MARGIN_MM,
        y_mm + 2,
        CONTENT_WIDTH_MM,
        " ".join([content.method_text, *map(str, record.notes)]),
        _SMALL_STYLE,
        max_line_count=6,
    )
    y_mm = drawing.add_text(LEFT_MARGIN_MM, y_mm + 2, CONTENT_WIDTH_MM, "Reader's comment", _HEADING_STYLE)
    max_line_count = max(2, int((max_height_mm - y_mm) / _BODY_STYLE.line_height_mm))
    return drawing.add_text(
        LEFT_MARGIN_MM, y_mm, CONTENT_WIDTH_MM, record.review.note or "\u2013", _BODY_STYLE, max_line_count
    )


def _draw_rows(drawing: Drawing, x_mm: float, rows: ReportRows) -> float:
    y_mm = 7.0
    for label, value in rows:
        label_bottom_mm = drawing.add_text(x_mm, y_mm, 41, label, _LABEL_STYLE)
        value_bottom_mm = drawing.add_text(x_mm + 42, y_mm, 46, value, _BODY_STYLE, max_line_count=3)
        y_mm = max(label_bottom_mm, value_bottom_mm) + 0.3
    return y_mm


def _draw_images(
    page: Drawing, y_mm: float, size_mm: float, preview_path: Path, slice_areas: Sequence[Sequence[float]]
) -> None:
    """Draw a grid of two rows and three columns: the five tiles of the preview, and the area profile."""
    step_mm = size_mm + IMAGE_GAP_MM
    with suppress(OSError), Image.open(preview_path) as preview:  # A missing preview does not prevent the report.
        tile_size_px = preview.height
        for index in range(min(5, preview.width // tile_size_px)):
            tile = preview.crop((index * tile_size_px, 0, (index + 1) * tile_size_px, tile_size_px)).convert("RGB")
            page.items.append(
                ImageItem(LEFT_MARGIN_MM + index % 3 * step_mm, y_mm + index // 3 * step_mm, size_mm, tile)
            )
    if len(slice_areas) > 1:
        _draw_area_profile(page, LEFT_MARGIN_MM + 2 * step_mm + 2, y_mm + step_mm, size_mm - 2, slice_areas)


def _draw_area_profile(
    page: Drawing, x_mm: float, y_mm: float, size_mm: float, slice_areas: Sequence[Sequence[float]]
) -> None:
    """Plot the fat area of each slice, with superior at the top as in the adjacent images."""
    superior_position_mm = slice_areas[-1][0]
    length_mm = slice_areas[-1][0] - slice_areas[0][0]
    peak_cm2 = max(1, *(row[1] for row in slice_areas))
    plot_top_mm = page.add_text(x_mm, y_mm, size_mm, f"Fat by slice, over {length_mm:.0f} mm", _SMALL_STYLE) + 1
    height_mm = y_mm + size_mm - 2.5 - plot_top_mm
    points_mm = [
        (size_mm * row[1] / peak_cm2, height_mm * (superior_position_mm - row[0]) / length_mm) for row in slice_areas
    ]
    page.items.append(PolygonItem(x_mm, plot_top_mm, [(0, height_mm), *points_mm, (0, 0)], "#ffe49a", "#b98600"))
    page.add_line(x_mm, plot_top_mm + height_mm, size_mm, color=GRAY)
    page.add_text(x_mm, plot_top_mm + height_mm + 0.5, 10, "0", _SMALL_STYLE)
    page.add_text(
        x_mm, plot_top_mm + height_mm + 0.5, size_mm, f"{peak_cm2:.1f} cm\u00b2", TextStyle(8, GRAY, alignment="right")
    )
