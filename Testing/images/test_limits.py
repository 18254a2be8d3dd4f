"""Headers that declare more data than a scan can have."""

import io
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from support import write_dicom, write_volume

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.dicom import headers
from EpicardialFatLib.images.dicom.headers import read_header
from EpicardialFatLib.images.dicom.pixels import read_hu, read_rescaled_values
from EpicardialFatLib.images.geometry.volume import Volume
from EpicardialFatLib.images.io.archives import FileReader
from EpicardialFatLib.images.io.label_file import read_labels

READ_SCANS_SCRIPT = """
import json, sys
from pathlib import Path
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.sources import find_sources
outcomes = {}
for source in find_sources([Path(sys.argv[1])]):
    try:
        outcome = str(source.read().ct.grid.shape)
    except InputError as error:
        outcome = str(error)
    outcomes[source.info.patient_id or source.name] = outcome
print(json.dumps(outcomes))
"""
NRRD_TEMPLATE = "NRRD0004\ntype: {}\ndimension: {}\nsizes: {}\nkinds: {}\nendian: little\nencoding: raw\n\n0000"
METAIMAGE_TEMPLATE = (
    "ObjectType = Image\nNDims = {}\nDimSize = {}\nElementType = MET_DOUBLE\nElementDataFile = LOCAL\n0000"
)
VOLUME_FILES = {
    "sequence.nrrd": NRRD_TEMPLATE.format("short", 4, "20000000 2 2 2", "list domain domain domain"),
    "phases.nrrd": NRRD_TEMPLATE.format("short", 4, "2 2 2 20000000", "domain domain domain domain"),
    "short.nrrd": NRRD_TEMPLATE.format("double", 3, "1000 1000 1000", "domain domain domain"),
    "metaimage-phases.mha": METAIMAGE_TEMPLATE.format(4, "2 2 2 20000000"),
    "metaimage-short.mha": METAIMAGE_TEMPLATE.format(3, "1000 1000 1000"),
}
PHASE_LIMIT_MESSAGE = "phases or components, more than the limit of 1,000."
PIXEL_LIMIT_MESSAGE = "60,000 x 60,000 pixels, more than the limit of 4,194,304."
EXPECTED_MESSAGES = {
    "sequence": PHASE_LIMIT_MESSAGE,
    "phases": PHASE_LIMIT_MESSAGE,
    "short": "truncated",
    "metaimage-phases": PHASE_LIMIT_MESSAGE,
    "metaimage-short": "truncated",
    "nifti-phases": PHASE_LIMIT_MESSAGE,
    "nifti-size": "limit of 1,000,000,000",
    "nifti-offset": "truncated",
    "matrix": PIXEL_LIMIT_MESSAGE,
    "compressed-matrix": PIXEL_LIMIT_MESSAGE,
    "jpeg": PIXEL_LIMIT_MESSAGE,
    "jpeg-2000": PIXEL_LIMIT_MESSAGE,
    "frames": "2,000,000,000 frames, more than the limit of 100,000.",
}


def compress_pixels(dataset, image_format):
    """Store in `dataset` a codestream of `image_format` that declares 60,000 x 60,000 pixels."""
    Image.new("L", (8, 8)).save(stream := io.BytesIO(), image_format, no_jp2=True)
    frame = bytearray(stream.getvalue())
    if image_format == "JPEG":
        struct.pack_into(">2H", frame, frame.index(b"\xff\xc0") + 5, 60_000, 60_000)
    else:
        struct.pack_into(">2I", frame, 8, 60_000, 60_000)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit if image_format == "JPEG" else uid.JPEG2000Lossless
    dataset.add_new("PixelData", "OB", encapsulate([bytes(frame)]))


@pytest.fixture(scope="module")
def scans_directory(tmp_path_factory, phantom):
    directory = tmp_path_factory.mktemp("limits")
    for name, content in VOLUME_FILES.items():
        (directory / name).write_text(content, newline="\n")
    ct = phantom.scan.ct
    valid_nifti = write_volume(directory / "valid.nii", ct).read_bytes()
    for name, layout, offset, values in (
        ("nifti-phases", "<5h", 40, (4, 2, 2, 2, 32_767)),
        ("nifti-size", "<4h", 40, (3, 32_767, 32_767, 32_767)),
        ("nifti-offset", "<f", 108, (np.inf,)),
    ):
        content = bytearray(valid_nifti[:300_000])
        struct.pack_into(layout, content, offset, *values)
        (directory / f"{name}.nii").write_bytes(content)
    box = (slice(0, 12), slice(0, 16), slice(0, 16))
    matrix = {"Rows": 60_000, "Columns": 60_000}
    for name, fields, image_format in (
        ("matrix", matrix, None),
        ("compressed-matrix", matrix, "JPEG2000"),
        ("jpeg", {}, "JPEG"),
        ("jpeg-2000", {}, "JPEG2000"),
        ("frames", {"NumberOfFrames": 2_000_000_000}, "JPEG2000"),
    ):

        def modify_dataset(dataset, _index, fields=fields, image_format=image_format):
            dataset.update(fields)
            if image_format:
                compress_pixels(dataset, image_format)

        write_dicom(
            directory / name,
            Volume(ct.voxels[box], ct.grid.crop_to_box(box)),
            modify_dataset=modify_dataset,
            PatientID=name,
        )
    return directory


def test_each_oversized_scan_is_refused_within_1_gb_and_the_valid_one_is_read(scans_directory, phantom):
    thread_variables = {"OPENBLAS_NUM_THREADS": "1", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"}
    environment = os.environ | thread_variables | {"PYTHONPATH": str(Path(__file__).parents[2])}
    result = subprocess.run(
        [sys.executable, "-c", READ_SCANS_SCRIPT, scans_directory], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    outcomes = json.loads(result.stdout)
    assert outcomes.pop("valid") == str(phantom.scan.ct.grid.shape)
    assert outcomes.keys() == EXPECTED_MESSAGES.keys()
    assert {name: outcome for name, outcome in outcomes.items() if EXPECTED_MESSAGES[name] not in outcome} == {}


@pytest.mark.parametrize("read_pixels", [read_hu, read_rescaled_values])
def test_a_sample_of_an_oversized_series_is_refused(scans_directory, read_pixels):
    with FileReader() as files, pytest.raises(InputError, match=PIXEL_LIMIT_MESSAGE):
        read_pixels([read_header(next((scans_directory / "matrix").iterdir()))], files)


def test_a_deflated_file_is_refused_before_it_is_inflated(tmp_path, phantom, monkeypatch):
    def set_deflated(dataset, _index):
        dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian

    ct = phantom.scan.ct
    (path,) = write_dicom(tmp_path, ct.crop_to_box((slice(0, 1), *ct.grid.box[1:])), modify_dataset=set_deflated)
    monkeypatch.setattr(headers, "MAX_INFLATED_BYTES", 10_000)
    with FileReader() as files, pytest.raises(InputError, match="exceeds the limit"):
        headers.read_headers(str(path), files)


def test_an_oversized_mask_is_refused(scans_directory):
    with pytest.raises(InputError, match=PHASE_LIMIT_MESSAGE):
        read_labels(scans_directory / "sequence.nrrd", "Pericardium")
