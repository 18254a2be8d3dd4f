"""Export of a results directory of any analysis type."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from .. import progress
from ..cases.follow_up import PAIR_COLUMNS, find_follow_up_pairs
from ..diagnostics import logger
from ..errors import InputError
from ..images.io.file_names import strip_long_path_prefix
from ..images.sources import Source
from ..results.csv_file import Cell, write_csv
from ..results.record import BaseRecord
from ..results.scan_lookup import locate_scan
from ..results.status import Status
from ..results.store import PREVIEW_FILE, TABLE_FILE, AnyStore
from .analysis_types import EPICARDIAL, AnalysisType, open_results
from .manifest import SUPERSEDED_DIRECTORY, Manifest, open_manifest
from .reports.cohort_summary import write_cohort_summary
from .reports.contact_sheet import paginate_records, write_sheet_page
from .reports.html import write_drawing
from .reports.layout import create_report_layout
from .tables.reading_log import write_reading_log

_EPICARDIAL_ONLY_FORMATS = {"follow-up", "summary"}
_FORMATS_REQUIRING_SCANS = {"dicom", "locations"}
_REPORT_SUFFIXES = {"report": "-report.html", "pdf": "-report.pdf"}


def export_results(
    results_directory: Path,
    output_directory: Path,
    formats: Collection[str],
    scan_paths: Sequence[Path] = (),
    accepted_only: bool = False,
) -> list[str]:
    """Export the cases, and return an error message for each case or table that could not be exported.

    Args:
        results_directory: The directory that contains the cases.
        output_directory: The directory to write to, which is created if necessary.
        formats: The formats to write, named as in the option `--format`.
        scan_paths: The current location of scans that have moved.
        accepted_only: Whether to exclude the cases that no reader has accepted.
    """
    analysis_type, store = open_results(results_directory)
    if analysis_type is not EPICARDIAL and (unsupported_formats := _EPICARDIAL_ONLY_FORMATS.intersection(formats)):
        raise InputError(f"Only epicardial fat can be exported as {' and '.join(sorted(unsupported_formats))}.")
    all_records = store.read_records()
    records = [record for record in all_records if record.status == Status.ACCEPTED or not accepted_only]
    if not records:
        raise InputError("No case has been accepted yet.")
    output_directory.mkdir(parents=True, exist_ok=True)
    is_in_results = output_directory.samefile(results_directory)
    if accepted_only and "csv" in formats and is_in_results:
        raise InputError(
            "The table in the results directory must list every case. Export the accepted cases to another directory."
        )
    if is_in_results:
        store.check_tables_are_generated()
    with open_manifest(output_directory, store.path) as manifest:
        manifest.remove_stale_files(all_records, records, formats)
        error_messages = []
        for format_name in formats:
            try:
                if format_name == "sheet":
                    _write_contact_sheet(manifest, analysis_type, store, records)
                elif format_name == "summary":
                    with manifest.add_files(format_name, all_records) as directory:
                        write_cohort_summary(
                            directory / "summary.html", store.path, all_records, accepted_only=accepted_only
                        )
                elif is_in_results and _is_store_table(format_name, analysis_type):
                    store.rebuild_tables()
                else:
                    with manifest.add_files(format_name, records) as directory:
                        _write_table(format_name, directory, analysis_type, store, records)
            except OSError as error:  # A workbook locked by Excel does not stop the other exports.
                error_messages.append(f"{format_name}: {error.strerror or error}")
        locations = []
        candidates = store.find_scans(scan_paths) if _FORMATS_REQUIRING_SCANS.intersection(formats) else []
        for index, record in enumerate(records):
            progress.report_progress("Exporting", index / len(records))
            try:
                for format_name, suffix in _REPORT_SUFFIXES.items():
                    if record.has_reportable_measurements and format_name in formats:
                        with manifest.add_files(format_name, [record]) as directory:
                            write_report(directory / (record.case_id + suffix), analysis_type, record, store)
                if "locations" in formats:
                    location = strip_long_path_prefix(locate_scan(record, store.path, candidates).location)
                    locations.append([record.case_id, str(location)])
                if record.has_reportable_measurements and "dicom" in formats:
                    with manifest.add_files("dicom", [record]) as directory:
                        _write_dicom(directory, analysis_type, record, store, candidates)
            except (InputError, OSError) as error:  # A report locked by a viewer does not stop the other cases.
                error_messages.append(f"{record.case_id}: {getattr(error, 'strerror', None) or error}")
        if "locations" in formats:
            with manifest.add_files("locations", records) as directory:
                write_csv(directory / "locations.csv", ["case_id", "path"], locations)
    if manifest.superseded_count:
        logger.warning("Existing files that were moved to %s/: %d.", SUPERSEDED_DIRECTORY, manifest.superseded_count)
    return error_messages + manifest.error_messages


def write_report(path: Path, analysis_type: AnalysisType, record: BaseRecord, store: AnyStore) -> None:
    """Write the report of `record`, a case of `analysis_type` in `store`, as PDF or HTML by the extension of `path`."""
    content = analysis_type.create_report_content(record, store)
    preview_path = store.get_file_path(record.case_id, PREVIEW_FILE)
    title = f"{analysis_type.title}: {record.case_id}"
    if path.suffix == ".pdf":
        from .reports.pdf import escape_unprintable, write_pdf

        write_pdf(
            path, title, create_report_layout(analysis_type.title, record, content, preview_path, escape_unprintable)
        )
    else:
        write_drawing(path, title, create_report_layout(analysis_type.title, record, content, preview_path))


def _is_store_table(format_name: str, analysis_type: AnalysisType) -> bool:
    """Return whether the store writes `format_name`. For body fat, that includes the per-slice or per-depot table."""
    return format_name == "csv" or (format_name == "slices" and analysis_type is not EPICARDIAL)


def _write_table(
    format_name: str, output_directory: Path, analysis_type: AnalysisType, store: AnyStore, records: Sequence[Any]
) -> None:
    """Write `format_name` if it is a table of all `records`; otherwise do nothing."""
    if _is_store_table(format_name, analysis_type):
        store.write_tables(output_directory / TABLE_FILE, records)
    elif format_name == "slices":
        rows: list[list[Cell]] = [
            [record.case_id, *row]
            for record in records
            if record.has_reportable_measurements
            for row in record.measurements.slices
        ]
        write_csv(
            output_directory / "slices.csv",
            ["case_id", "slice_position_mm", "eat_area_cm2", "pericardium_area_cm2"],
            rows,
        )
    elif format_name == "xlsx":
        from .tables.workbook import write_workbook

        write_workbook(output_directory / "results.xlsx", store.record_type, records)
    elif format_name == "follow-up":
        pairs = find_follow_up_pairs(records)
        write_csv(output_directory / "follow-up.csv", PAIR_COLUMNS, (list(pair.to_row().values()) for pair in pairs))
    elif format_name == "readings":
        write_reading_log(output_directory / "readings.csv", store, records)


def _write_contact_sheet(
    manifest: Manifest, analysis_type: AnalysisType, store: AnyStore, records: Sequence[BaseRecord]
) -> None:
    pages = paginate_records(records)
    for name, page_records in pages.items():
        with manifest.add_files("sheet", page_records) as directory:
            write_sheet_page(directory / name, analysis_type.title, pages, store.path)


def _write_dicom(
    output_directory: Path,
    analysis_type: AnalysisType,
    record: BaseRecord,
    store: AnyStore,
    candidates: Sequence[Source],
) -> None:
    from .dicom.source_images import SourceImages
    from .dicom.writer import write_dicom

    if not record.scan.series_uid:
        raise InputError("The case was not measured from DICOM, so it cannot be exported as DICOM.")
    source = None
    if not record.origin.fingerprint:  # The case was measured on a volume node in Slicer.
        all_series = (series for study in candidates for series in (study, *study.alternatives))
        source = next((series for series in all_series if series.info.series_uid == record.scan.series_uid), None)
    source = source or locate_scan(record, store.path, candidates)
    if record.origin.fingerprint and source.info.patient_id != record.scan.patient_id:
        raise InputError("The patient ID in the DICOM files has changed. Run the measurement again to update the case.")
    source_images = SourceImages.from_source(source, store.read_saved_grid(record.case_id))
    case = store.load_case(record.case_id, source_images.scan)
    if abs((case.record.primary_volume_ml or 0) - (record.primary_volume_ml or 0)) > 0.01:
        raise InputError("The DICOM files do not reproduce the stored volume. Measure the case from a reading list.")
    write_dicom(output_directory, analysis_type.title, case, source_images)
