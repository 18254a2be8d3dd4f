"""A DICOM segmentation refers to its source images, whether they are single-frame or multi-frame."""

import numpy as np
import pydicom
import pytest
from dicom_builders import add_hu_offset, create_series_uids, set_raw_element, write_enhanced_ct
from support import read_table, run_command, write_dicom, write_mask

from EpicardialFatLib.phantom import create_thorax_phantom


def set_decimal_commas(dataset, _index):
    set_raw_element(dataset, "PixelSpacing", "DS", b"3,0\\3,0")
    set_raw_element(dataset, "PatientWeight", "DS", b"80,5")


@pytest.mark.parametrize("file_layout", ["one file", "two files", "two phases", "decimal commas"])
def test_fat_segment_matches_the_referenced_frames(tmp_path, file_layout):
    phantom = create_thorax_phantom(pixel_mm=3, slice_spacing_mm=5)
    series_uids = create_series_uids()
    scan_directory = tmp_path / "scans"
    if file_layout == "decimal commas":
        write_dicom(scan_directory, phantom.scan.ct, modify_dataset=set_decimal_commas)
    else:
        slices = write_dicom(tmp_path / "slices", phantom.scan.ct, NominalPercentageOfCardiacPhase=75, **series_uids)[
            ::-1
        ]
        if file_layout == "two phases":
            other_phase = add_hu_offset(phantom.scan.ct, 300)
            slices = (
                write_dicom(tmp_path / "slices", other_phase, NominalPercentageOfCardiacPhase=40, **series_uids)
                + slices
            )
        for file_index, frames in enumerate([slices[:15], slices[15:]] if file_layout == "two files" else [slices]):
            write_enhanced_ct(scan_directory / str(file_index), frames)
    mask_path = write_mask(tmp_path / "mask.nrrd", phantom.scan, phantom.pericardium)
    assert run_command("measure", scan_directory, "--pericardium", mask_path, "--out", tmp_path / "out") == 0
    assert run_command("export", tmp_path / "out", "--out", tmp_path, "--format", "dicom") == 0
    segmentation, report = (pydicom.dcmread(next(tmp_path.glob(f"*-{suffix}.dcm"))) for suffix in ("seg", "sr"))
    images = {(image := pydicom.dcmread(path)).SOPInstanceUID: image for path in scan_directory.iterdir()}
    fat_values_hu = []
    for frame, group in zip(segmentation.pixel_array, segmentation.PerFrameFunctionalGroupsSequence, strict=True):
        if group.SegmentIdentificationSequence[0].ReferencedSegmentNumber == 2:
            reference = group.DerivationImageSequence[0].SourceImageSequence[0]
            image = images[reference.ReferencedSOPInstanceUID]
            assert reference.ReferencedSOPClassUID == image.SOPClassUID
            pixels = image.pixel_array.reshape(-1, *frame.shape)[reference.get("ReferencedFrameNumber", 1) - 1]
            fat_values_hu.append(pixels[frame > 0] - 1024.0)
    (row,) = read_table(tmp_path / "out").values()
    assert np.concatenate(fat_values_hu).mean() == pytest.approx(float(row["eat_mean_hu"]), abs=0.01)
    assert len(np.concatenate(fat_values_hu)) * 0.045 == pytest.approx(float(row["eat_volume_ml"]), abs=0.01)
    references = segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert {instance.ReferencedSOPInstanceUID for instance in references} == set(images)
    assert {element.value for element in report.iterall() if element.keyword == "ReferencedSOPInstanceUID"} > set(
        images
    )
