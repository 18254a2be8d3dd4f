"""The content of the case report for each analysis type. The module `layout` arranges it on the page."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...body_fat.record import BodyRecord
from ...cases.record import Record
from ...cases.segments import FAT, PERICARDIUM
from ...errors import InputError
from ...images.io.segmentation_file import SegmentType
from ...images.io.volume_file import read_grid
from ...results.csv_file import Cell
from ...results.record import BaseRecord
from ...results.store import SEGMENTATION_FILE, AnyStore
from ..tables.columns import describe_column
from .reference_range import ReferenceRange, describe_limits, get_reference_range

ReportRows = list[tuple[str, str]]


@dataclass(frozen=True)
class ReportContent:
    headline: str
    rows: ReportRows
    legend: Sequence[SegmentType]  # The segments shown in the images.
    method_text: str
    slice_areas: Sequence[Sequence[float]] = ()  # Slice position in mm and area in cm2, for the plot.
    reference_range: ReferenceRange | None = None


def create_epicardial_content(record: Record, store: AnyStore) -> ReportContent:
    """Return the report content of `record`, an epicardial case with measurements in `store`."""
    measurements = record.measurements
    row = record.to_row()
    assert measurements is not None
    column_names = [
        "eat_mean_hu",
        "eat_sd_hu",
        "pericardium_volume_ml",
        "eat_thickness_mean_mm",
        "eat_thickness_max_mm",
    ]
    if measurements.eat_volume_standard_ml != measurements.eat_volume_ml:
        column_names.append("eat_volume_standard_ml")
    if record.review.corrected:
        column_names.append("eat_volume_automatic_ml")
    truncation_note = ", truncated by the field of view" if measurements.paracardial_cut_off else ""
    regional_rows = [
        (
            f"{name} fat",
            _join_nonempty(
                _format_quantity(volume_ml, "mL"),
                _format_quantity(record.body.normalize_by_bsa(volume_ml), "mL/m\u00b2"),
            ),
        )
        for name, volume_ml in measurements.get_regional_volumes_ml().items()
    ]
    rows = [
        *_create_rows(row, [*column_names, "eat_volume_subvoxel_ml"]),
        *regional_rows,
        *((title, value + truncation_note) for title, value in _create_rows(row, ["paracardial_volume_ml"])),
        ("HU threshold", f"{measurements.hu_low} to {measurements.hu_high} HU"),
        ("Contrast", "yes, which lowers the volume" if record.contrast else "none seen"),
        *_create_common_rows(record),
    ]
    model_version = record.automatic.model_version
    is_from_network = model_version and not record.settings.get("pericardium")
    contour_source = (
        f"segmented by a neural network (model {model_version})" if is_from_network else "supplied by the user"
    )
    if record.review.corrected:
        contour_source += ", and the result corrected by the reader"
    refinement_note = "" if measurements.eat_volume_subvoxel_ml is None else ", and refined by a level set"
    method_text = (
        f"The pericardium was {contour_source}. Fat is defined as the voxels inside it within the HU thresholds, "
        f"{describe_limits(record)}, excluding isolated noise voxels and the partial-volume rim "
        f"between heart and lung{refinement_note}."
    )
    index_text = _format_quantity(record.eat_index_ml_m2, "mL/m\u00b2")
    headline = " \u00b7 ".join(filter(None, [_format_quantity(measurements.eat_volume_ml, "mL"), index_text]))
    reference_range = get_reference_range(record, _read_scan_length_mm(record, store))
    return ReportContent(headline, rows, [PERICARDIUM, FAT], method_text, measurements.slices, reference_range)


def create_body_fat_content(record: BodyRecord, legend: Sequence[SegmentType]) -> ReportContent:
    """Return the report content of `record`, an abdominal or brown fat case whose images show `legend`."""
    row = record.to_row()
    column_names = [name for name in record.COLUMNS if not name.endswith("_uid")] + ["lower_limit_mm", "upper_limit_mm"]
    column_names += [
        name for name in row if name.startswith(("muscle_", "imat_", "thoracic_", "internal_", "vat_definition"))
    ]
    if record.review.corrected:
        column_names += [name for name in row if name.endswith("_automatic_ml")]
    is_single_slice = record.primary_volume_ml is None
    if is_single_slice:  # The main result is an area, and there are no limits.
        column_names = [
            "vat_area_cm2",
            *(name for name in column_names if name != "vat_area_cm2" and not name.endswith(("_mm", "_source"))),
        ]
    rows = _create_rows(row, column_names)
    correction_note = ", and corrected by the reader" if record.review.corrected else ""
    extent_note = (
        "The scan is a single slice."
        if is_single_slice
        else "Volumes are measured between the inferior and superior limits."
    )
    method_text = f"The tissues were segmented automatically{correction_note}. {extent_note}"
    slice_areas = getattr(record.measurements, "slices", ())
    return ReportContent(": ".join(rows[0]), rows[1:] + _create_common_rows(record), legend, method_text, slice_areas)


def _create_common_rows(record: BaseRecord) -> ReportRows:
    body_size = record.body
    scan = record.scan
    denoising = "" if record.denoising_description == "none" else record.denoising_description
    rows = {
        "Height, weight": _join_nonempty(
            _format_quantity(body_size.height_cm, "cm", decimal_places=0), _format_quantity(body_size.weight_kg, "kg")
        ),
        "Body surface area": _format_quantity(
            body_size.bsa_m2, f"m\u00b2 ({body_size.formula.title()})", decimal_places=2
        ),
        "Acquisition": _join_nonempty(
            _format_quantity(scan.kvp, "kVp", decimal_places=0),
            scan.kernel,
            _format_quantity(scan.slice_thickness_mm, "mm slices"),
        ),
        "Cardiac phase": scan.phase,
        "Noise": _join_nonempty(_format_quantity(record.noise_hu, "HU", decimal_places=0), denoising),
    }
    return [(title, value) for title, value in rows.items() if value]


def _create_rows(row: dict[str, Cell], column_names: Iterable[str]) -> ReportRows:
    return [
        (describe_column(name).title, _format_cell(row[name], describe_column(name).unit))
        for name in column_names
        if row[name] not in (None, "")
    ]


def _format_cell(value: Cell, unit: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return _format_quantity(value, unit, 1 if unit else 2) if isinstance(value, float) else f"{value} {unit}".strip()


def _format_quantity(number: float | None, unit: str, decimal_places: int = 1) -> str:
    return "" if number is None else f"{number:.{decimal_places}f} {unit}".strip()


def _join_nonempty(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _read_scan_length_mm(record: BaseRecord, store: AnyStore) -> float | None:
    with suppress(InputError):
        grid = read_grid(store.get_file_path(record.case_id, SEGMENTATION_FILE))
        return float(abs(grid.steps_mm[2]) @ grid.shape)
    return None
