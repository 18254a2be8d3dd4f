"""The title, unit and description of each results column that all analysis types have."""

INDEX_UNIT = "mL/m\u00b2"
AREA_UNIT = "cm\u00b2"

COMMON_COLUMNS = {
    "case_id": ("Case", "", "A volume file's name; for DICOM, the patient ID, the date and a hash of the series."),
    "patient_id": ("Patient ID", "", "From DICOM. It is text, so leading zeros stay."),
    "study_date": ("Study date", "", "From DICOM, as year-month-day."),
    "series_uid": ("Series UID", "", "The DICOM series that was measured."),
    "series_number": ("Series number", "", "The number of that series within its study."),
    "status": ("Status", "", "automatic, needs_review, accepted, rejected or failed. The last two have no values."),
    "flags": ("Flags", "", "Quality flags, separated by spaces. The sheet Flags describes them."),
    "message": ("Message", "", "The flags, errors and notes as text."),
    "age_years": ("Age", "years", "At the study, from DICOM."),
    "sex": ("Sex", "", "F or M, from DICOM."),
    "height_cm": ("Height", "cm", "As entered; otherwise from DICOM."),
    "weight_kg": ("Weight", "kg", "As entered; otherwise from DICOM."),
    "bsa_m2": ("Body surface area", "m\u00b2", "From height and weight."),
    "bsa_formula": ("Formula", "", "The formula of the body surface area: mosteller or dubois."),
    "kvp": ("Tube voltage", "kVp", "From DICOM."),
    "kernel": ("Kernel", "", "The reconstruction kernel, from DICOM."),
    "slice_thickness_mm": ("Slice thickness", "mm", "From DICOM; for a volume file, its spacing."),
    "phase": ("Cardiac phase", "", "The phase that was measured, if the scan specifies one or has several."),
    "contrast": ("Contrast", "", "Whether the heart is contrast-enhanced, which lowers the measured fat volume."),
    "noise_hu": ("Noise", "HU", "The standard deviation in uniform soft tissue, before denoising."),
    "noise_treatment": ("Denoising", "", "The denoising or kernel correction applied before the fat was segmented."),
    "hu_low": ("Lower HU threshold", "HU", "The lowest attenuation that is classified as fat."),
    "hu_high": ("Upper HU threshold", "HU", "The highest attenuation that is classified as fat."),
    "lower_limit_mm": ("Inferior limit", "mm", "The position of the lowest included slice; empty without a limit."),
    "upper_limit_mm": ("Superior limit", "mm", "The position of the highest included slice; empty without a limit."),
    "model_version": ("Model", "", "A hash of the network's weights; empty if no network ran."),
    "corrected": ("Corrected", "", "Whether the reading differs from the automatic result."),
    "reader": ("Reader", "", "The reader who made the last decision or edit."),
    "review_time": ("Review time", "", "The time of the last decision or edit, in ISO 8601 format."),
    "reject_reason": ("Reason for rejection", "", "As entered by the reader."),
    "reader_note": ("Comment", "", "The reader's comment."),
}
