"""Body size: height, weight and body surface area, and the patient table that supplies them for a cohort."""
