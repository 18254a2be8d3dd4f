"""Whether partial-volume estimators reduce the volume differences that thick slices and contrast cause.

They do not do so reliably, so the results table has no such column.

Usage:
    python Testing/benchmarks/partial_volume.py DATA
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from EpicardialFatLib.cases.measure import Options, measure_scan
from EpicardialFatLib.fat.window import MIN_WINDOW_HU
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.images.sources import find_sources

PURE_FAT_HU = -105
COMMON_HEIGHT_MM = 30  # All three phases cover this much of the inferior heart.
ESTIMATOR_NAMES = ("HU threshold", "fractions", "fractions, no lung", "midpoint threshold")


def estimate_volumes_ml(case, max_height_mm=None):
    """Return the fat volume of `case` by each of `ESTIMATOR_NAMES`, up to `max_height_mm` above its inferior end.

    Each voxel near fat is modeled as a mixture of pure fat and the surrounding tissue.
    """
    grid = case.scan.ct.grid
    pericardium_mask = case.segmentation.pericardium
    box = grid.pad_box(pericardium_mask.box, margin_mm=10)
    hu = case.scan.ct.voxels[box].astype(np.float32)
    is_inside = pericardium_mask.to_array(box)
    is_fat = case.segmentation.fat.to_array(box)

    def dilate_mask(mask, radius_mm):
        return ndimage.maximum_filter(mask, 2 * np.maximum(1, np.rint(radius_mm / grid.spacing_mm)).astype(int) + 1)

    def apply_gaussian_filter(values, sigma_mm):
        return ndimage.gaussian_filter(values.astype(np.float32), sigma_mm / grid.spacing_mm)

    smoothed_hu = apply_gaussian_filter(hu, np.array([0, 0.7, 0.7]))
    is_mixed = dilate_mask(smoothed_hu < -15, radius_mm=1.5)
    is_lung = hu < MIN_WINDOW_HU
    is_pure_tissue = is_inside & ~is_mixed
    is_near_lung = dilate_mask(is_lung, radius_mm=1.5)
    # This normalized convolution tends to 40 HU far from any pure tissue.
    weighted_hu = apply_gaussian_filter(hu.clip(max=300) * is_pure_tissue, sigma_mm=3) + 40e-3
    tissue_hu = weighted_hu / (apply_gaussian_filter(is_pure_tissue, sigma_mm=3) + 1e-3)
    fat_fractions = ((tissue_hu - hu) / (tissue_hu - PURE_FAT_HU)).clip(-0.3, 1.3) * (
        is_inside & is_mixed & (hu >= -190)
    )
    estimates = (
        is_fat,
        fat_fractions,
        np.where(is_near_lung, is_fat, fat_fractions),
        (fat_fractions > 0.5) & (is_fat | ~is_near_lung),
    )
    heights_mm = (np.arange(len(hu)) + box[0].start - pericardium_mask.box[0].start) * grid.spacing_mm[0]
    is_counted = heights_mm < (max_height_mm or np.inf)
    return np.array([values[is_counted].sum() * grid.voxel_ml for values in estimates])


def average_slices(scan, slice_count):
    """Return `scan` with thicker slices, each the mean of `slice_count` consecutive ones."""
    voxels = scan.ct.voxels[: len(scan.ct.voxels) // slice_count * slice_count]
    voxels = voxels.reshape(-1, slice_count, *voxels.shape[1:]).mean(axis=1).round().astype(np.int16)
    return Scan(Volume(voxels, Grid.create_axial(voxels.shape, scan.ct.grid.spacing_mm * (slice_count, 1, 1))))


def print_differences(comparison_name, volumes_ml, reference_ml):
    """Print the difference of `volumes_ml` from `reference_ml` for each estimator, under `comparison_name`."""
    differences_pct = 100 * (volumes_ml / reference_ml - 1)
    cells = (f"{name} {value:+.1f}%" for name, value in zip(ESTIMATOR_NAMES, differences_pct, strict=True))
    print(f"{comparison_name}:", ", ".join(cells), flush=True)


def main(data_directory):
    """Compare slice thicknesses and contrast phases on scans from `data_directory`."""
    thin_scan = find_sources([data_directory / "native/ct/lidc-0293.nii.gz"])[0].read()
    reference_ml = estimate_volumes_ml(measure_scan(thin_scan))
    for slice_count in (4, 8):
        name = f"lidc-0293 at {slice_count * thin_scan.ct.grid.spacing_mm[0]:.1f} mm"
        print_differences(name, estimate_volumes_ml(measure_scan(average_slices(thin_scan, slice_count))), reference_ml)
    phases = {source.name.split("__")[1]: source.read() for source in find_sources([data_directory / "three-phases"])}
    phases["arterial"] = average_slices(phases["arterial"], slice_count=2)
    phases["venous"] = average_slices(phases["venous"], slice_count=2)
    volumes_ml = {
        name: estimate_volumes_ml(measure_scan(scan, options=Options(upper_limit=False)), COMMON_HEIGHT_MM)
        for name, scan in phases.items()
    }
    for name in ("arterial", "venous"):
        print_differences(f"{name} against non-contrast, all at 5 mm", volumes_ml[name], volumes_ml["plain"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
