"""Finding and reading scans: volumes with their geometry, volume files, DICOM series and input discovery."""
