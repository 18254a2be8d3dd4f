"""The published distribution of the epicardial fat index, and the conditions under which a scan is comparable."""

from dataclasses import dataclass

from ...cases.record import Record
from ...fat.window import STANDARD_WINDOW
from ...flags import Flag
from .drawing import GRAY, TEXT_COLOR, Drawing, PolygonItem, TextStyle

LOWER_QUARTILE_ML_M2 = 24.5
MEDIAN_ML_M2 = 33.3
UPPER_QUARTILE_ML_M2 = 45.5
PERCENTILE_95_ML_M2 = 68.1
CITATION = (
    "Shmilovich et al., Threshold for the upper normal limit of indexed epicardial fat volume, 2011: "
    "226 healthy adults (52 \u00b1 9 years, half of them men) on calcium-score CT without contrast."
)
# A calcium-score scan covers little more than the heart, in slices of 2.5 or 3 mm, at 120 kVp.
MAX_SCAN_LENGTH_MM = 220
SLICE_THICKNESS_RANGE_MM = (2.4, 3.1)
KVP_RANGE = (115, 130)
_INCOMPLETE_COVERAGE_FLAGS = {Flag.CUT_OFF_ABOVE, Flag.CUT_OFF_BELOW, Flag.CUT_OFF_SIDE, Flag.TOP_LIMIT_LOW}
_INCOMPARABLE_IMAGE_FLAGS = {
    Flag.MONOENERGETIC,
    Flag.VIRTUAL_NON_CONTRAST,
    Flag.TOO_NOISY,
    Flag.NOISE_NOT_REMOVED,
    Flag.OBLIQUE,
}


@dataclass(frozen=True)
class ReferenceRange:
    index_ml_m2: float | None  # None if the scan is not comparable.
    text: str


def get_reference_range(record: Record, scan_length_mm: float | None) -> ReferenceRange:
    """Return the index of `record` with the citation, or the reasons why the published distribution does not apply.

    `scan_length_mm` is the craniocaudal coverage, or None if it is unknown.
    """
    measurements = record.measurements
    scan = record.scan
    assert measurements is not None
    exclusions = {
        "the scan has contrast": record.contrast,
        "the scan is not a cardiac calcium-score CT": scan_length_mm is None
        or scan_length_mm > MAX_SCAN_LENGTH_MM
        or not SLICE_THICKNESS_RANGE_MM[0] <= (scan.slice_thickness_mm or 0) <= SLICE_THICKNESS_RANGE_MM[1],
        "the tube voltage is not 120 kVp": scan.kvp and not KVP_RANGE[0] <= scan.kvp <= KVP_RANGE[1],
        "the image type is not comparable, or the image is noisy": _INCOMPARABLE_IMAGE_FLAGS & set(record.flags),
        "part of the heart is not included": _INCOMPLETE_COVERAGE_FLAGS & set(record.flags),
        "the fat was not segmented with the standard HU thresholds alone": measurements.eat_volume_subvoxel_ml
        is not None
        or (measurements.hu_low, measurements.hu_high) != (STANDARD_WINDOW.low, STANDARD_WINDOW.high),
        "the patient is not an adult": scan.age_years is not None and scan.age_years < 18,
        "height or weight is missing": record.eat_index_ml_m2 is None,
    }
    if reasons := [reason for reason, applies in exclusions.items() if applies]:
        return ReferenceRange(None, f"No published distribution is shown: {'; '.join(reasons)}.")
    limits_note = (
        f"This volume extends {describe_limits(record)}. "
        "That study's limits may be narrower, which would make this index higher by comparison."
    )
    voltage_note = "" if scan.kvp else " This scan's tube voltage is not recorded."
    return ReferenceRange(record.eat_index_ml_m2, f"{CITATION} {limits_note}{voltage_note}")


def describe_limits(record: Record) -> str:
    """Describe the superior and inferior limits of `record`, as "from ... to ..."."""
    measurements = record.measurements
    bifurcation_mm = record.automatic.bifurcation_mm
    assert measurements is not None
    inferior_limit = (
        "the inferior end of the pericardium" if measurements.lower_limit_mm is None else "a level that the reader set"
    )
    if measurements.upper_limit_mm is None:
        superior_limit = "the superior end of the contour"
    elif bifurcation_mm is None:
        superior_limit = "a level that the reader set"
    elif abs(offset_mm := bifurcation_mm - measurements.upper_limit_mm) <= max(5, record.scan.slice_thickness_mm or 0):
        superior_limit = "the pulmonary bifurcation"
    else:
        superior_limit = f"{abs(offset_mm):.0f} mm {'below' if offset_mm > 0 else 'above'} the pulmonary bifurcation"
    return f"from {superior_limit} to {inferior_limit}"


def draw_reference_range(page: Drawing, x_mm: float, y_mm: float, width_mm: float, index_ml_m2: float) -> float:
    """Draw a box plot of the published distribution on `page`, and return the y of its bottom in mm.

    The plot is `width_mm` wide, with its top left corner at `x_mm`, `y_mm`. A marker shows `index_ml_m2`. The colors
    are neutral, so that they imply no diagnosis.
    """
    scale = width_mm / max(90, 1.15 * index_ml_m2)
    legend_style = TextStyle(7, GRAY, alignment="center")
    axis_y_mm = y_mm + 11.5
    page.add_text(x_mm, y_mm, width_mm, "Published index of healthy adults, mL/m\u00b2", TextStyle(8, GRAY))
    page.add_line(x_mm, axis_y_mm, width_mm)
    page.add_rectangle(
        x_mm + LOWER_QUARTILE_ML_M2 * scale,
        axis_y_mm - 1.5,
        width_mm=(UPPER_QUARTILE_ML_M2 - LOWER_QUARTILE_ML_M2) * scale,
        height_mm=3,
        fill_color="#c9d6e6",
    )
    for value in (MEDIAN_ML_M2, PERCENTILE_95_ML_M2):
        page.add_line(x_mm + value * scale, axis_y_mm - 2, dx_mm=0, dy_mm=4, color=TEXT_COLOR)
    marker_x_mm = x_mm + index_ml_m2 * scale
    page.items.append(PolygonItem(marker_x_mm, axis_y_mm - 1, [(0, 0), (-1.4, -2.4), (1.4, -2.4)], TEXT_COLOR))
    page.add_text(
        marker_x_mm - 15,
        axis_y_mm - 7,
        30,
        f"this scan {index_ml_m2:.1f}",
        TextStyle(7.5, is_bold=True, alignment="center"),
    )
    legend = (
        f"Quartiles {LOWER_QUARTILE_ML_M2} and {UPPER_QUARTILE_ML_M2}, median {MEDIAN_ML_M2}, "
        f"95th percentile {PERCENTILE_95_ML_M2}"
    )
    return page.add_text(x_mm, axis_y_mm + 2.4, width_mm, legend, legend_style)
