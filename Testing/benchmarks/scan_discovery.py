"""CPU time and memory of finding the scans in a PACS export.

The export has a real scanner's headers, two series of 100 slices per study, and small images.

Usage:
    python Testing/benchmarks/scan_discovery.py DATA [STUDIES]
"""

import io
import sys
import tarfile
import tempfile
import time
import tracemalloc
from pathlib import Path

import pydicom

from EpicardialFatLib.images.sources import ScanSearch, find_sources

SLICE_COUNT = 100


def write_series(directory, dataset, slice_count):
    """Write `slice_count` copies of `dataset` to `directory` as one new series."""
    directory.mkdir(parents=True)
    dataset.SeriesInstanceUID = pydicom.uid.generate_uid()
    for slice_index in range(slice_count):
        dataset.SOPInstanceUID = pydicom.uid.generate_uid()
        dataset.InstanceNumber = slice_index + 1
        dataset.ImagePositionPatient = [0, 0, slice_index]
        dataset.save_as(directory / f"{dataset.SOPInstanceUID}.dcm")


def run_search_benchmark(root_directory, dataset, study_count):
    """Write `study_count` studies derived from `dataset` to `root_directory`, and measure searching them."""
    dataset.set_pixel_data(dataset.pixel_array[::8, ::8].copy(), "MONOCHROME2", 12)
    for study_index in range(study_count):
        dataset.PatientID = str(study_index + 1)
        dataset.StudyInstanceUID = pydicom.uid.generate_uid()
        for series_name in "ab":
            write_series(root_directory / "export" / str(study_index) / series_name, dataset, SLICE_COUNT)
    file_count = 2 * SLICE_COUNT * study_count
    find_sources([root_directory / "export/0"])  # This warm-up excludes the imports from the timing.
    for title in ("first search", "second search"):
        start_s = time.process_time()
        find_sources(ScanSearch([root_directory / "export"], results_directory=root_directory / "results"))
        print(f"{title}: {1e6 * (time.process_time() - start_s) / file_count:.0f} µs per file, of {file_count}")
    tracemalloc.start()
    sources = find_sources(ScanSearch([root_directory / "export"], results_directory=root_directory / "results"))
    retained_bytes, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    bytes_per_file = retained_bytes / file_count
    print(f"memory: {bytes_per_file:.0f} bytes per file for {len(sources)} studies, peak {peak_bytes / 1e6:.1f} MB")


def main(data_directory, study_count=50):
    """Run the benchmark on `study_count` studies, with the header of one DICOM file from `data_directory`."""
    with tarfile.open(data_directory / "dicom/lungdx-a0002.tar.xz") as archive:
        file_bytes = archive.extractfile(next(member for member in archive if member.isfile())).read()
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_search_benchmark(Path(temporary_directory), pydicom.dcmread(io.BytesIO(file_bytes)), study_count)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
