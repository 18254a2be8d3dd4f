"""Stability of the fat volume under noise and a sharp kernel, and the time that denoising takes.

Every volume comes from `measure_scan` with its defaults, so the contour is predicted separately for each image.

Usage:
    PYTHONPATH=Testing python Testing/benchmarks/noise.py DATA [added] [uneven] [shifted] [real] [clean] [probe]
"""

import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from degradation import add_low_frequency_noise, add_noise, add_noisy_slab, add_streaks, replace_voxels
from dice import compute_cropped_dice
from scipy import ndimage

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.cases.probing import probe_case
from EpicardialFatLib.denoising.parameters import DenoisingParameters, choose_denoising
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.fat.probe import is_large_volume_change
from EpicardialFatLib.fat.window import HuWindow
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.networks.model import Model

CLEAN_NATIVE_SCANS = ["native/ct/lidc-0028", "native/ct/lidc-0293", "native/ct/lungdx-a0001__soft"]
# These two lists are the data split of the denoiser.
HELD_OUT_CALCIUM_SCANS = [f"calcium/ct/ca{index:02}" for index in (2, 7, 8, 11, 12, 13, 15)]
TRAINING_CALCIUM_SCANS = [f"calcium/ct/ca{index:02}" for index in (1, 3, 4, 5, 6, 9, 10, 14)]
MODEL = Model(device="cpu", threads=1)


def read_scan(data_directory, scan_name):
    """Read `scan_name`, which is a path relative to `data_directory` without the extension."""
    return find_sources([data_directory / f"{scan_name}.nii.gz"])[0].read()


def measure_case(scan):
    """Measure `scan` on one CPU thread."""
    return measure_scan(scan, model=MODEL)


def segment_without_denoising(case):
    """Segment the fat of `case` again, within the same contour but without denoising."""
    return case.segmenter.segment_fat(replace(case.delineation, denoising=DenoisingParameters()))


def compute_change_pct(segmentation, reference):
    """Return the change in fat volume from the `reference` segmentation to `segmentation`."""
    return 100 * (segmentation.measurements.eat_volume_ml / reference.measurements.eat_volume_ml - 1)


def format_comparison(case, reference_case):
    """Compare `case` with `reference_case`, both with denoising and, within the same contour, without it."""
    reference = reference_case.segmentation
    return " against ".join(
        f"{compute_change_pct(segmentation, reference):+.1f}%, "
        f"Dice {compute_cropped_dice(segmentation.fat, reference.fat):.3f}"
        for segmentation in (case.segmentation, segment_without_denoising(case))
    )


def run_added_noise_benchmark(data_directory):
    """Print the effect of uniform added noise on scans from `data_directory`."""
    for scan_name in CLEAN_NATIVE_SCANS + HELD_OUT_CALCIUM_SCANS + TRAINING_CALCIUM_SCANS:
        clean_case = measure_case(read_scan(data_directory, scan_name))
        for noise_hu in (45, 70):
            noisy_case = measure_case(Scan(add_noise(clean_case.scan.ct, noise_hu)))
            title = f"{scan_name}, {clean_case.record.primary_volume_ml:.0f} mL, +{noise_hu} HU"
            print(f"{title}: {format_comparison(noisy_case, clean_case)}", *noisy_case.record.flags, flush=True)


def run_nonuniform_noise_benchmark(data_directory):
    """Print the effect of a noisy slab, streaks and low-frequency noise on scans from `data_directory`."""
    for scan_name in CLEAN_NATIVE_SCANS + HELD_OUT_CALCIUM_SCANS[3:5]:
        clean_case = measure_case(read_scan(data_directory, scan_name))
        ct = clean_case.scan.ct
        pericardium_mask = clean_case.segmentation.pericardium
        degraded_cts = {
            "60 HU in the inferior third": add_noisy_slab(ct, pericardium_mask, noise_hu=60),
            "60 HU of streaks in a band": add_streaks(ct, pericardium_mask, noise_hu=60),
            "35 HU of low-frequency noise": add_low_frequency_noise(ct, noise_hu=35),
        }
        for title, degraded_ct in degraded_cts.items():
            noisy_case = measure_case(Scan(degraded_ct))
            print(
                f"{scan_name}, {title}: {format_comparison(noisy_case, clean_case)}",
                *noisy_case.record.flags,
                flush=True,
            )


def run_hu_offset_benchmark(data_directory):
    """Print the effect of a calibration error of 10 HU on scans from `data_directory`."""
    for scan_name in CLEAN_NATIVE_SCANS + HELD_OUT_CALCIUM_SCANS[3:5]:
        clean_case = measure_case(read_scan(data_directory, scan_name))
        ct = clean_case.scan.ct
        for offset_hu in (-10, 10):
            case = measure_case(Scan(replace_voxels(ct, ct.voxels + offset_hu)))
            change_pct = compute_change_pct(case.segmentation, clean_case.segmentation)
            print(f"{scan_name}, {offset_hu:+} HU: {change_pct:+.1f}%", *case.record.flags)


def run_real_noise_benchmark(data_directory):
    """Print the effect of denoising on a sharp reconstruction and two noisy scans from `data_directory`."""
    soft_case, sharp_case = (
        measure_case(read_scan(data_directory, f"native/ct/lungdx-a0001__{kernel}")) for kernel in ("soft", "sharp")
    )
    print(f"Sharp against soft, {sharp_case.delineation.denoising.label}: {format_comparison(sharp_case, soft_case)}")
    for scan_name in ("lidc-0295", "lidc-0306"):
        case = measure_case(read_scan(data_directory, f"native/ct/{scan_name}"))
        grid = case.scan.ct.grid
        box = grid.pad_box(case.segmentation.pericardium.box, margin_mm=8)
        # A wide Gaussian filter identifies blood and muscle independently of the denoising.
        smoothed_hu = ndimage.gaussian_filter(case.scan.ct.voxels[box], 1.5 / grid.spacing_mm, output=np.float32)
        is_deep = ndimage.distance_transform_edt(smoothed_hu > -20, grid.spacing_mm) > 4
        for title, segmentation in (
            (case.delineation.denoising.label, case.segmentation),
            ("none", segment_without_denoising(case)),
        ):
            deep_ml = (segmentation.fat.to_array(box) & is_deep).sum() * grid.voxel_ml
            volume_ml = segmentation.measurements.eat_volume_ml
            print(f"{scan_name}, {title}: {volume_ml:.1f} mL, of which {deep_ml:.2f} mL over 4 mm deep in soft tissue")


def run_clean_scan_benchmark(data_directory):
    """Print the effect and the CPU time of automatic denoising on the unmodified scans in `data_directory`."""
    for source in find_sources([data_directory / dataset / "ct" for dataset in ("calcium", "chest", "native")]):
        scan = source.read()
        start_s = time.process_time()
        case = measure_case(scan)
        measured_s = time.process_time()
        choose_denoising(scan.ct, case.delineation.pericardium_mask)
        chosen_s = time.process_time()
        case.segmenter.segment_fat(replace(case.delineation, window=HuWindow(-180, -40)))
        thresholded_s = time.process_time()
        change_pct = compute_change_pct(case.segmentation, segment_without_denoising(case))
        print(
            f"{source.name}: {case.record.noise_hu} HU, {case.delineation.denoising.label}, {change_pct:+.1f}%;",
            f"measurement {measured_s - start_s:.2f} s, choice of denoising {chosen_s - measured_s:.3f} s,",
            f"threshold change {thresholded_s - chosen_s:.3f} s",
            *case.record.flags,
            flush=True,
        )


def sample_probe_thresholds(case):
    """Probe `case` at 100 random points in the interior of its fat, and return the HU thresholds that are proposed."""
    fat_mask = case.segmentation.fat
    grid = case.scan.ct.grid
    kernel_size = 2 * round(1 / grid.spacing_mm[1]) + 1
    interior_indices = np.argwhere(ndimage.minimum_filter(fat_mask.mask, (1, kernel_size, kernel_size)))
    thresholds = []
    for point_mm in grid.crop_to_box(fat_mask.box).to_lps(np.random.default_rng(0).choice(interior_indices, 100)):
        with suppress(InputError):
            thresholds.append(probe_case(case, [point_mm]).window)
    return thresholds


def run_probe_benchmark(data_directory):
    """Print how often the probe's volume is within 10% of its median, or gets a warning, on `data_directory`."""
    for scan_name in [*CLEAN_NATIVE_SCANS, "native/ct/lidc-0295", "native/ct/lidc-0306", *HELD_OUT_CALCIUM_SCANS[:5]]:
        case = measure_case(read_scan(data_directory, scan_name))
        thresholds = sample_probe_thresholds(case)
        segment_fat = case.segmenter.segment_fat
        volumes_ml = {
            threshold: segment_fat(replace(case.delineation, window=threshold)).measurements.eat_volume_ml
            for threshold in set(thresholds)
        }
        proposed_ml = np.array([volumes_ml[threshold] for threshold in thresholds])
        standard_ml = case.record.primary_volume_ml
        is_stable = np.abs(proposed_ml / np.median(proposed_ml) - 1) <= 0.1
        has_warning = np.array([is_large_volume_change(standard_ml, volume_ml) for volume_ml in proposed_ml])
        print(
            f"{scan_name}: of {len(thresholds)} proposals, {is_stable.sum()} stable,",
            f"{has_warning.sum()} with a warning, {(~is_stable & ~has_warning).sum()} neither;",
            f"median {np.median(proposed_ml) / standard_ml:.2f} of the standard volume",
            flush=True,
        )


BENCHMARKS = {
    "added": run_added_noise_benchmark,
    "uneven": run_nonuniform_noise_benchmark,
    "shifted": run_hu_offset_benchmark,
    "real": run_real_noise_benchmark,
    "clean": run_clean_scan_benchmark,
    "probe": run_probe_benchmark,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[benchmark_name](Path(sys.argv[1]))
