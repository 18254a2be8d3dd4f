"""The contact sheet: paginated HTML with the preview image of every case."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from PIL import Image

from ...results.record import BaseRecord
from ...results.status import Status
from ...results.store import PREVIEW_FILE
from .html import RESEARCH_USE_NOTICE, render_inline_image, write_page

CASES_PER_SHEET = 200


def paginate_records(records: Sequence[BaseRecord]) -> dict[str, list[BaseRecord]]:
    """Divide `records` into pages, by file name. Flagged and failed cases come first."""
    sorted_records = sorted(records, key=lambda record: record.status not in (Status.FAILED, Status.NEEDS_REVIEW))
    start_indices = range(0, max(1, len(sorted_records)), CASES_PER_SHEET)
    names = ["contact-sheet.html", *(f"contact-sheet-{page}.html" for page in range(2, len(start_indices) + 1))]
    return {
        name: sorted_records[start : start + CASES_PER_SHEET] for name, start in zip(names, start_indices, strict=True)
    }


def write_sheet_page(
    path: Path, title: str, pages: Mapping[str, Sequence[BaseRecord]], results_directory: Path
) -> None:
    """Write the page of `pages` that is named `path.name`, with `title` and links to all pages.

    The preview images are read from `results_directory`.
    """
    links = " ".join(f"<a href={name}>{page}</a>" for page, name in enumerate(pages, start=1)) if len(pages) > 1 else ""
    figures = "".join(_render_figure(record, results_directory) for record in pages[path.name])
    content = f"<p>{RESEARCH_USE_NOTICE} {links}</p><div class=cases>{figures}</div>"
    write_page(path, f"{title}: {sum(map(len, pages.values()))} cases", content, "sheet")


def _render_figure(record: BaseRecord, results_directory: Path) -> str:
    volume_text = (
        f"{record.primary_volume_ml:.1f} mL, "
        if record.has_reportable_measurements and record.primary_volume_ml is not None
        else ""
    )
    reasons = escape(" ".join([record.review.reason, *record.status_messages]))
    status = escape(_format_status(record))
    caption = f"<b>{escape(record.case_id)}</b> {volume_text}{status} <span class=warning>{reasons}</span>"
    preview = _render_preview(results_directory, record, width_px=900)
    return f"<figure><figcaption>{caption}</figcaption>{preview}</figure>"


def _format_status(record: BaseRecord) -> str:
    return {Status.AUTOMATIC: "not reviewed", Status.NEEDS_REVIEW: "needs review"}.get(record.status, record.status)


def _render_preview(results_directory: Path, record: BaseRecord, width_px: int) -> str:
    path = results_directory / record.case_id / PREVIEW_FILE
    if not path.exists():
        return ""
    with Image.open(path) as image:
        image.thumbnail((width_px, width_px))
        return render_inline_image(image, "Contours")
