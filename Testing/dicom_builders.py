"""Helpers that build DICOM series in the forms that scanners, archives and anonymizers produce."""

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from support import create_uid

from EpicardialFatLib.images.geometry.volume import Volume


def assert_scan_equal(scan, expected):
    """Assert that `scan` has the voxels and the geometry of the volume `expected`."""
    assert np.array_equal(scan.ct.voxels, expected.voxels)
    assert np.allclose(scan.ct.grid.steps_mm, expected.grid.steps_mm, atol=1e-4)
    assert np.allclose(scan.ct.grid.origin_mm, expected.grid.origin_mm, atol=1e-3)


def create_series_uids():
    return {"StudyInstanceUID": create_uid(), "SeriesInstanceUID": create_uid(), "FrameOfReferenceUID": create_uid()}


def add_hu_offset(ct, offset_hu=7):
    """Return `ct` with `offset_hu` added to every voxel."""
    return Volume(ct.voxels + np.int16(offset_hu), ct.grid)


def shift_slice_position(dataset, offset_mm):
    """Move the slice `dataset` superiorly by `offset_mm`."""
    *in_plane_mm, z_mm = map(float, dataset.ImagePositionPatient)
    dataset.ImagePositionPatient = [f"{value:.3f}" for value in (*in_plane_mm, z_mm + offset_mm)]


def set_raw_element(dataset, keyword, vr, value):
    """Set the element `keyword` of `dataset` to the bytes `value` with the given `vr`, without validation."""
    value += b" " if len(value) % 2 else b""
    dataset[Tag(keyword)] = RawDataElement(Tag(keyword), vr, len(value), value, 0, False, True)


def create_sequence(**fields):
    """Return a DICOM sequence of one item with the elements `fields`."""
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return [dataset]


def write_enhanced_ct(path, slice_paths):
    """Write the DICOM files `slice_paths` as the frames of one Enhanced CT file, and return its `path`."""
    slices = [pydicom.dcmread(slice_path) for slice_path in slice_paths]
    dataset = pydicom.dcmread(slice_paths[0])
    frames = []
    for slice_dataset in slices:
        (frame,) = create_sequence(
            PlanePositionSequence=create_sequence(ImagePositionPatient=slice_dataset.ImagePositionPatient),
            PixelValueTransformationSequence=create_sequence(
                RescaleIntercept=slice_dataset.RescaleIntercept, RescaleSlope=1
            ),
        )
        if phase := slice_dataset.get("NominalPercentageOfCardiacPhase"):
            frame.CardiacSynchronizationSequence = create_sequence(NominalPercentageOfCardiacPhase=phase)
        frames.append(frame)
    dataset.PerFrameFunctionalGroupsSequence = frames
    dataset.SharedFunctionalGroupsSequence = create_sequence(
        PixelMeasuresSequence=create_sequence(PixelSpacing=dataset.PixelSpacing, SliceThickness=dataset.SliceThickness),
        PlaneOrientationSequence=create_sequence(ImageOrientationPatient=dataset.ImageOrientationPatient),
        CTReconstructionSequence=create_sequence(ConvolutionKernel=dataset.ConvolutionKernel),
    )
    functional_group_keywords = (
        "ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness ConvolutionKernel"
    )
    for keyword in (
        *functional_group_keywords.split(),
        "RescaleIntercept",
        "RescaleSlope",
        "NominalPercentageOfCardiacPhase",
    ):
        dataset.pop(keyword, None)
    dataset.NumberOfFrames = len(slices)
    dataset.PixelData = b"".join(slice_dataset.PixelData for slice_dataset in slices)
    dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = pydicom.uid.EnhancedCTImageStorage
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path)
    return path
