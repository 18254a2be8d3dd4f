"""Time per case and peak memory of `measure` on 100 and 1,000 cases, for a first run and a rerun.

The scans are small and their masks are given, so that inference does not hide the per-case overhead.

Usage:
    python Testing/benchmarks/cohort.py
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from processes import measure_command

from EpicardialFatLib.images.geometry.itk import to_itk
from EpicardialFatLib.images.geometry.volume import Volume
from EpicardialFatLib.phantom import create_thorax_phantom


def run_cohort_benchmark(work_directory, phantom, case_count):
    """Write `case_count` variants of `phantom` to `work_directory`, and time measuring them twice."""
    ct = phantom.scan.ct
    scan_directory = work_directory / "scans"
    mask_directory = work_directory / "masks"
    mask_path = work_directory / "mask.nrrd"
    scan_directory.mkdir()
    mask_directory.mkdir()
    sitk.WriteImage(to_itk(Volume(phantom.pericardium.to_array(ct.grid.box).astype(np.uint8), ct.grid)), mask_path)
    for index in range(case_count):
        voxels = ct.voxels.copy()
        voxels[:, 0, 0] = -index  # Makes each scan's identity unique.
        sitk.WriteImage(to_itk(Volume(voxels, ct.grid)), scan_directory / f"{index}.nrrd")
        os.link(mask_path, mask_directory / f"{index}.nrrd")
    for title in ("first run", "rerun"):
        elapsed_s, peak_mb = measure_command(
            "measure", scan_directory, "--pericardium", mask_directory, "--out", work_directory / "out"
        )
        print(f"{case_count} cases, {title}: {1000 * elapsed_s / case_count:.0f} ms per case, {peak_mb:.0f} MB")


def main():
    phantom = create_thorax_phantom(pixel_mm=2, slice_spacing_mm=4, field_of_view_mm=160)
    for case_count in (100, 1000):
        with tempfile.TemporaryDirectory() as temporary_directory:
            run_cohort_benchmark(Path(temporary_directory), phantom, case_count)


if __name__ == "__main__":
    main()
