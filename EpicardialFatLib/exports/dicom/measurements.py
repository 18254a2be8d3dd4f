"""The measurements that a structured report contains for each segment, with their DICOM codes."""

from typing import NamedTuple

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ...images.io.segmentation_file import SegmentType
from ...results.case import AnyCase


class MeasurementCodes(NamedTuple):
    name: Code
    unit: Code
    derivation: Code | None = None


_HOUNSFIELD_UNIT = Code("[hnsf'U]", "UCUM", "Hounsfield unit")
_SUV_UNIT = Code("g/mL", "UCUM", "gram per milliliter")
_SUV_CONCEPT = Code("SUV", "99EPIFAT", "Standardized uptake value")
_VOLUME_CODES = MeasurementCodes(codes.SCT.Volume, Code("mL", "UCUM", "milliliter"))
_CODES_BY_COLUMN_SUFFIX = {  # The first matching suffix applies.
    "muscle_mean_hu": MeasurementCodes(
        Code("LEVELHU", "99EPIFAT", "Attenuation in the slice at L3, or in the one chosen"),
        _HOUNSFIELD_UNIT,
        codes.SCT.Mean,
    ),
    "index_cm2_m2": MeasurementCodes(
        Code("SMI", "99EPIFAT", "Area indexed to height squared"),
        Code("cm2/m2", "UCUM", "square centimeter per square meter"),
    ),
    "mean_hu": MeasurementCodes(codes.DCM.AttenuationCoefficient, _HOUNSFIELD_UNIT, codes.SCT.Mean),
    "sd_hu": MeasurementCodes(codes.DCM.AttenuationCoefficient, _HOUNSFIELD_UNIT, codes.SCT.StandardDeviation),
    "index_ml_m2": MeasurementCodes(
        Code("EATI", "99EPIFAT", "Volume indexed to body surface area"),
        Code("mL/m2", "UCUM", "milliliter per square meter"),
    ),
    "area_cm2": MeasurementCodes(
        Code("LEVELAREA", "99EPIFAT", "Area in the slice at L3, or in the one chosen"),
        Code("cm2", "UCUM", "square centimeter"),
    ),
    "hu_low": MeasurementCodes(Code("HULOW", "99EPIFAT", "Lower end of the fat window"), _HOUNSFIELD_UNIT),
    "hu_high": MeasurementCodes(Code("HUHIGH", "99EPIFAT", "Upper end of the fat window"), _HOUNSFIELD_UNIT),
    "suv_max": MeasurementCodes(_SUV_CONCEPT, _SUV_UNIT, codes.SCT.Maximum),
    "suv_mean": MeasurementCodes(_SUV_CONCEPT, _SUV_UNIT, codes.SCT.Mean),
}
# The results columns that are reported for each segment, in addition to its volume.
_COLUMNS_BY_SEGMENT = {
    "Epicardial fat": ("eat_mean_hu", "eat_sd_hu", "eat_index_ml_m2", "hu_low", "hu_high"),
    "Ventricular fat": ("eat_ventricular_index_ml_m2",),
    "Left-ventricular fat": ("eat_left_ventricular_index_ml_m2",),
    "Right-ventricular fat": ("eat_right_ventricular_index_ml_m2",),
    "Paracardial fat": ("paracardial_mean_hu", "paracardial_index_ml_m2"),
    "Visceral fat": ("vat_mean_hu", "vat_area_cm2", "hu_low", "hu_high"),
    "Subcutaneous fat": ("sat_mean_hu", "sat_area_cm2"),
    "Intermuscular fat": ("imat_mean_hu", "imat_area_cm2"),
    "Skeletal muscle": ("muscle_area_cm2", "muscle_mean_hu", "muscle_index_cm2_m2"),
    "Brown fat": ("bat_mean_hu", "suv_max", "suv_mean"),
}


def get_segment_measurements(case: AnyCase, segment_type: SegmentType) -> list[tuple[MeasurementCodes, float]]:
    """Return the codes and value of each measurement of `segment_type` in `case`. A single slice has no volume."""
    row = case.record.to_row()
    volume_ml = case.get_segments()[segment_type].count_voxels() * case.scan.ct.grid.voxel_ml
    measurements = [] if case.scan.is_single_slice else [(_VOLUME_CODES, volume_ml)]
    for column_name in _COLUMNS_BY_SEGMENT.get(segment_type.name, ()):
        if row[column_name] is not None:
            suffix = next(suffix for suffix in _CODES_BY_COLUMN_SUFFIX if column_name.endswith(suffix))
            measurements.append((_CODES_BY_COLUMN_SUFFIX[suffix], row[column_name]))
    return measurements
