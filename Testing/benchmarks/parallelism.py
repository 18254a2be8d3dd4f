"""Speed of the work that uses several cores: `--jobs`, JPEG 2000 decoding, and training.

Usage:
    python Testing/benchmarks/parallelism.py DATA
"""

import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from PIL import Image
from processes import measure_command
from scans import create_large_chest_scan

from EpicardialFatLib.images.geometry.itk import from_itk

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import write_dicom

COHORT_SIZE = 48


def measure_command_time_s(work_directory, *arguments):
    """Return the time of `epicardial-fat` with `arguments` and a new output directory in `work_directory`."""
    return measure_command(*arguments, "--out", tempfile.mkdtemp(dir=work_directory))[0]


def run_jobs_benchmark(work_directory, data_directory):
    """Time each `--jobs` value on a cohort in `work_directory`, built from the calcium scans in `data_directory`."""
    scan_paths = sorted(data_directory.glob("calcium/ct/*"))
    cohort_directory = work_directory / "cohort"
    cohort_directory.mkdir()
    for case_index in range(COHORT_SIZE):
        hu_offset, scan_index = divmod(case_index, len(scan_paths))  # Identical scans would be flagged as copies.
        image = sitk.ReadImage(scan_paths[scan_index]) + hu_offset
        sitk.WriteImage(image, cohort_directory / f"{case_index}.nii.gz", compressionLevel=1)
    for options in (["--jobs", 1], ["--jobs", 2], ["--jobs", 8], []):
        elapsed_s = measure_command_time_s(work_directory, "measure", cohort_directory, *options)
        print(f"{COHORT_SIZE} calcium scans", *options, f"{elapsed_s:.1f} s", flush=True)


def encode_jpeg_2000(dataset, _slice_index):
    """Compress the pixel data of `dataset` losslessly, in place."""
    stream = io.BytesIO()
    Image.fromarray(dataset.pixel_array).save(stream, "JPEG2000", no_jp2=True)
    dataset.PixelData = pydicom.encaps.encapsulate([stream.getvalue()])
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless
    dataset.BitsStored = 16
    dataset.HighBit = 15


def run_decoding_benchmark(work_directory, data_directory):
    """Time decoding and measuring a chest scan from `data_directory`, written to `work_directory` as JPEG 2000."""
    dicom_directory = work_directory / "compressed"
    ct = from_itk(create_large_chest_scan(data_directory, slice_count=355))
    paths = write_dicom(dicom_directory, ct, modify_dataset=encode_jpeg_2000)
    # The codec is multithreaded, so the CPU time, not the wall-clock time, is what a single thread would take.
    wall_start_s = time.perf_counter()
    cpu_start_s = time.process_time()
    for path in paths:
        sitk.ReadImage(path)
    wall_s = time.perf_counter() - wall_start_s
    cpu_s = time.process_time() - cpu_start_s
    command_s = np.median([measure_command_time_s(work_directory, "measure", dicom_directory) for _ in range(3)])
    print(f"JPEG 2000: decoding {wall_s:.1f} s, {cpu_s:.1f} s of CPU time; measure {command_s:.1f} s")


def run_training_benchmark(work_directory, data_directory):
    """Print the rate of training on `data_directory`, writing to `work_directory`.

    Subtracting a short run from a long one excludes data preparation and export.
    """
    arguments = ["train", data_directory / "calcium", "--device", "cpu"]
    short_run_s = measure_command_time_s(work_directory, *arguments, "--steps", 10)
    long_run_s = measure_command_time_s(work_directory, *arguments, "--steps", 110)
    print(f"train: {100 / (long_run_s - short_run_s):.2f} steps per second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for run_benchmark in (run_jobs_benchmark, run_decoding_benchmark, run_training_benchmark):
            run_benchmark(Path(temporary_directory), Path(sys.argv[1]))
