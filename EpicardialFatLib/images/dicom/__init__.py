"""Reading DICOM: parsing headers, grouping files into patients, series and volumes, and decoding pixels."""
