"""DICOM exports: a segmentation (SEG) and a structured report (SR) for each case."""
