"""Speed of `measure` and of nnU-Net as whole processes on the CPU, and of measuring a scan in memory.

Usage:
    python Testing/benchmarks/speed.py DATA [PYTHON_WITH_NNUNETV2]
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median_low

import SimpleITK as sitk
from processes import measure_command, measure_process
from scans import create_large_chest_scan

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.networks.model import Model

RUN_COUNT = 7
NNUNET_SCRIPT = Path(__file__).with_name("nnunet_baseline.py")


def measure_in_memory_time_s(scan_path):
    """Return the time to measure the decoded scan of `scan_path`, after one warm-up call."""
    stored_volume = find_sources([scan_path])[0].read().stored_volume
    model = Model(device="cpu")
    for _ in range(2):
        start_s = time.perf_counter()
        measure_scan(Scan(stored_volume), model=model)
    return time.perf_counter() - start_s


def run_speed_benchmark(title, scan_path, work_directory, nnunet_python=None, nnunet_run_count=1):
    """Print the median time and its peak memory for `scan_path` under `title`, writing to `work_directory`.

    If the interpreter `nnunet_python` is given, nnU-Net is run `nnunet_run_count` times for comparison.
    """
    elapsed_s, peak_mb = median_low(
        measure_command("measure", scan_path, "--device", "cpu", "--out", tempfile.mkdtemp(dir=work_directory))
        for _ in range(RUN_COUNT)
    )
    in_memory_s = measure_in_memory_time_s(scan_path)
    print(f"{title}: {elapsed_s:.2f} s, {peak_mb:.0f} MB; in memory {in_memory_s:.2f} s", flush=True)
    if nnunet_python:
        nnunet_s, nnunet_mb = median_low(
            measure_process(NNUNET_SCRIPT, scan_path, work_directory / "nnunet", python_executable=nnunet_python)
            for _ in range(nnunet_run_count)
        )
        print(f"  nnU-Net: {nnunet_s:.1f} s, {nnunet_mb:.0f} MB, {nnunet_s / elapsed_s:.1f} times as long", flush=True)


def main(data_directory, nnunet_python=None):
    """Time a calcium scan and three chest scans from `data_directory`. `nnunet_python` runs on the two smallest."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        calcium_path = data_directory / "calcium/ct/ca06.nii.gz"
        run_speed_benchmark("calcium scan", calcium_path, work_directory, nnunet_python, nnunet_run_count=3)
        for slice_count, extension in ((300, "nii.gz"), (600, "nrrd"), (3000, "nrrd")):
            scan_path = work_directory / f"{slice_count}.{extension}"
            sitk.WriteImage(create_large_chest_scan(data_directory, slice_count), scan_path)
            title = f"512 x 512 x {slice_count} chest, {extension}"
            run_speed_benchmark(title, scan_path, work_directory, nnunet_python if slice_count == 300 else None)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
