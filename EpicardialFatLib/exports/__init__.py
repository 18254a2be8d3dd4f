"""Export of a results directory as tables, reports and DICOM objects."""
