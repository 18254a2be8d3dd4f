"""A methods paragraph for a publication, with the settings and versions that the cases were measured with."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ...cases.record import Record
from ...results.status import Status

_BSA_FORMULA_NAMES = {"mosteller": "Mosteller's formula", "dubois": "Du Bois's formula"}


def format_value_counts(values: Iterable[str]) -> str:
    """List the distinct `values` with their counts, or return the value alone if all are equal."""
    counts = Counter(values).most_common()
    return counts[0][0] if len(counts) == 1 else ", ".join(f"{value} (n = {count})" for value, count in counts)


def create_methods_paragraph(records: Sequence[Record]) -> str:
    """Return the methods paragraph for `records`, all of which must have measurements."""
    measurements = [record.measurements for record in records if record.measurements]
    voltages = format_value_counts(
        f"{record.scan.kvp:g} kVp" if record.scan.kvp else "not recorded" for record in records
    )
    thicknesses = format_value_counts(f"{round(record.scan.slice_thickness_mm or 0, 2):g} mm" for record in records)
    contrast_count = sum(bool(record.contrast) for record in records)
    versions = format_value_counts(record.software_version for record in records)
    thresholds = format_value_counts(f"{values.hu_low} to {values.hu_high} HU" for values in measurements)
    sentences = [
        f"Epicardial fat was measured on {len(records)} CT scans, {contrast_count} of them with contrast, "
        f"with EpicardialFat {versions}.",
        f"The tube voltage was {voltages}, and the slice thickness {thicknesses}.",
        f"The pericardium was {format_value_counts(map(_describe_contour_source, records))}.",
        f"The automatic superior limit was {format_value_counts(map(_describe_upper_limit, records))}.",
        f"Fat was defined as the intrapericardial voxels from {thresholds}, measured on the scan's native grid, "
        "excluding isolated noise voxels and the partial-volume rim adjacent to the lung.",
    ]
    if denoised_count := sum(record.is_denoised for record in records):
        sentences.append(
            f"In {denoised_count} scans, denoising or kernel correction was applied before the fat was segmented."
        )
    if refined_count := sum(values.eat_volume_subvoxel_ml is not None for values in measurements):
        sentences.append(f"In {refined_count} scans, the fat boundary was refined by a level set.")
    if formulas := [_BSA_FORMULA_NAMES[record.body.formula] for record in records if record.body.bsa_m2]:
        sentences.append(
            f"In {len(formulas)} scans, the volume was indexed to the body surface area, "
            f"by {format_value_counts(formulas)}."
        )
    accepted_count = sum(record.status == Status.ACCEPTED for record in records)
    corrected_count = sum(record.review.corrected for record in records)
    sentences.append(
        f"A reader accepted {accepted_count} of the {len(records)} results, and corrected {corrected_count}."
    )
    return " ".join(sentences)


def _describe_contour_source(record: Record) -> str:
    if record.automatic.model_version and not record.settings.get("pericardium"):
        return f"segmented by a neural network, model {record.automatic.model_version}"
    return "drawn or supplied by the user"


def _describe_upper_limit(record: Record) -> str:
    return "the pulmonary bifurcation" if record.settings.get("upper_limit") == "auto" else "not applied"
