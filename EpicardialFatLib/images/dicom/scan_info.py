"""Parsing the patient, study and acquisition metadata of a DICOM file, which may have been anonymized."""

import re

from ..io.hashing import compute_short_hash
from ..scan import ScanInfo, is_anonymous
from .fields import DicomFields

MAX_AGE_YEARS = 110  # Anonymizers write birth dates such as 1900-01-01.


def parse_scan_info(fields: DicomFields, flags: tuple[str, ...]) -> ScanInfo:
    """Create the scan metadata from the header `fields`, with `flags` as its flags."""

    def get_scaled_number(keyword: str, factor: float = 1) -> float | None:
        return round((fields.get_number(keyword) or 0) * factor, 4) or None

    study_date = fields.get_text("StudyDate")
    sex = fields.get_text("PatientSex").upper()
    return ScanInfo(
        patient_id=fields.get_text("PatientID"),
        study_date=f"{study_date[:4]}-{study_date[4:6]}-{study_date[6:]}" if len(study_date) == 8 else study_date,
        series_uid=fields.get_text("SeriesInstanceUID"),
        series_number=fields.get_text("SeriesNumber"),
        kvp=get_scaled_number("KVP"),
        kernel=fields.get_text("ConvolutionKernel"),
        slice_thickness_mm=get_scaled_number("SliceThickness"),
        height_cm=get_scaled_number("PatientSize", factor=100),
        weight_kg=get_scaled_number("PatientWeight"),
        age_years=_parse_age_years(fields),
        sex=sex if sex in ("F", "M") else "",
        study_key=_compute_study_key(fields),
        flags=flags,
    )


def _parse_age_years(fields: DicomFields) -> int | None:
    age_match = re.fullmatch(r"(\d+) ?([YMWD]?)", fields.get_text("PatientAge").upper())
    birth_date = fields.get_text("PatientBirthDate")
    study_date = fields.get_text("StudyDate")
    if age_match and int(age_match[1]):
        years = int(age_match[1]) // {"M": 12, "W": 52, "D": 365}.get(age_match[2], 1)
    elif re.fullmatch(r"\d{8} \d{8}", f"{birth_date} {study_date}") and "19000101" < birth_date < study_date:
        years = (int(study_date) - int(birth_date)) // 10_000
    else:
        return None
    return years if years <= MAX_AGE_YEARS else None


def _compute_study_key(fields: DicomFields) -> str:
    """Return a hash that identifies the study, or an empty string if `fields` cannot distinguish it from others."""
    patient_key = fields.get_text("PatientID")
    study_id = fields.get_text("StudyInstanceUID") or fields.get_text("FrameOfReferenceUID")
    if is_anonymous(patient_key):  # An anonymizer may also have given every study one UID.
        if not study_id:
            return ""
        patient_key = " ".join(map(fields.get_text, ("PatientID", "PatientSex", "StudyDate")))
    elif not study_id:
        if not (visit_id := fields.get_text("StudyTime") + fields.get_text("AccessionNumber")):
            return ""
        study_id = fields.get_text("StudyDate") + visit_id
    return compute_short_hash(f"{patient_key}\\{study_id}", length=16)
