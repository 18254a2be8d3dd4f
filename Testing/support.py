"""Helpers that write scans as files, run the command in this process and read its results."""

import csv
from itertools import count

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from EpicardialFatLib.cli.main import main
from EpicardialFatLib.images.geometry.itk import to_itk
from EpicardialFatLib.images.geometry.volume import Volume
from EpicardialFatLib.images.io.itk_paths import to_itk_path
from EpicardialFatLib.images.sources import find_sources

PATIENT_NAME = "Müller^Jürgen"
BIRTH_DATE = "19500203"
_UID_COUNTER = count()


def run_command(*arguments):
    """Run the command line with `arguments` in this process, and return its exit code."""
    return main([str(argument) for argument in arguments])


def read_scan(path):
    """Read the first scan at `path`."""
    return find_sources([path])[0].read()


def read_table(path):
    """Return the rows by case ID of the CSV file at `path`, or of `results.csv` if `path` is a directory."""
    with open(path / "results.csv" if path.is_dir() else path, encoding="utf-8-sig", newline="") as file:
        return {row["case_id"]: row for row in csv.DictReader(file)}


def write_volume(path, volume, orientation="LPS"):
    """Write `volume` in the given `orientation` with SimpleITK, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.DICOMOrient(to_itk(volume), orientation), to_itk_path(path) or str(path))
    return path


def write_mask(path, scan, mask, orientation="LPS"):
    """Write `mask` on the grid of `scan` in the given `orientation`, and return `path`."""
    return write_volume(path, Volume(mask.to_array(scan.ct.grid.box).astype(np.uint8), scan.ct.grid), orientation)


def create_uid():
    return generate_uid(entropy_srcs=[str(next(_UID_COUNTER))])


def write_dicom(directory, volume, *, modify_dataset=lambda dataset, index: None, **fields):
    """Write a CT series with one file per slice, and return the paths in slice order.

    The file names do not reflect the slice order.

    Args:
        directory: The output directory, which is created if necessary.
        volume: The voxels in HU, and their geometry.
        modify_dataset: Called with each dataset and its slice index before the file is written.
        **fields: DICOM elements by keyword, which override the defaults.
    """
    directory.mkdir(parents=True, exist_ok=True)
    grid = volume.grid
    paths = []
    directions = grid.steps_mm / grid.spacing_mm
    series_fields = {
        "SOPClassUID": CTImageStorage,
        "SpecificCharacterSet": "ISO_IR 100",
        "PatientName": PATIENT_NAME,
        "PatientBirthDate": BIRTH_DATE,
        "PatientID": "00123",
        "StudyDate": "20240131",
        "StudyInstanceUID": create_uid(),
        "SeriesInstanceUID": create_uid(),
        "FrameOfReferenceUID": create_uid(),
        "SeriesNumber": 2,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "KVP": 120,
        "ConvolutionKernel": "B35f",
        "SliceThickness": f"{grid.spacing_mm[0]:.4f}",
        "PixelSpacing": [f"{value:.6f}" for value in grid.spacing_mm[1:]],
        "ImageOrientationPatient": [f"{value:.6f}" for value in (*directions[:, 2], *directions[:, 1])],
        "RescaleIntercept": -1024,
        "RescaleSlope": 1,
    }
    for index, pixels in enumerate(volume.voxels):
        dataset = pydicom.Dataset()
        dataset.update(series_fields | fields)
        dataset.set_pixel_data((pixels.clip(-1024, 3071) + 1024).astype(np.uint16), "MONOCHROME2", 12)
        dataset.SOPInstanceUID = create_uid()
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = [f"{value:.4f}" for value in grid.to_lps([index, 0, 0])]
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        modify_dataset(dataset, index)
        paths.append(directory / dataset.SOPInstanceUID[-12:])
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths
