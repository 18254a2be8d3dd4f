"""Latency of the panel in desktop Slicer. This script prepares the cases, and `panel_in_slicer.py` times the actions.

Usage:
    python Testing/benchmarks/panel.py DATA
"""

import sys
import tempfile
from pathlib import Path

import SimpleITK as sitk
from scans import create_large_abdomen_scan, create_large_chest_scan

from EpicardialFatLib.cli.main import main as run_command

sys.path.insert(0, str(Path(__file__).parents[1] / "desktop"))
from launcher import run_in_slicer

SLICER_SCRIPT = Path(__file__).resolve().with_name("panel_in_slicer.py")


def prepare_cases(data_directory, work_directory):
    """Measure small and large chest and abdominal scans from `data_directory` into `work_directory`."""
    large_directory = work_directory / "large"
    large_directory.mkdir()
    for index in range(4):
        image = create_large_chest_scan(data_directory, slice_count=300 + index)
        sitk.WriteImage(image, large_directory / f"{index}.nii.gz", compressionLevel=1)
    small_paths = sorted(data_directory.glob("calcium/ct/*"))[:6]
    for size_name, input_paths in (("small", small_paths), ("large", [large_directory])):
        run_command(["measure", *map(str, input_paths), "--out", str(work_directory / f"{size_name}-results")])

    small_abdomen_path = data_directory / "abdomen/acrin-flt-001.nii.gz"
    large_abdomen_path = work_directory / "abdomen.nrrd"
    sitk.WriteImage(create_large_abdomen_scan(data_directory, slice_count=300), large_abdomen_path)
    for size_name, scan_path in (("small", small_abdomen_path), ("large", large_abdomen_path)):
        run_command(["abdomen", str(scan_path), "--out", str(work_directory / f"{size_name}-abdomen")])


def main(data_directory):
    """Run the benchmark on scans from `data_directory`, and print Slicer's output."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        prepare_cases(data_directory, work_directory)
        print(run_in_slicer(SLICER_SCRIPT, work_directory, data_directory, timeout_s=400))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
