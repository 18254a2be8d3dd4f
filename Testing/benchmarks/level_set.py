"""Accuracy and time of the level set, on noisy phantoms and on the calcium scans.

Each calcium scan is segmented by a model that was not trained on it.

Usage:
    python Testing/benchmarks/level_set.py DATA MODEL_DIR...
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from dice import compute_dice
from scipy import ndimage

from EpicardialFatLib.cases.measure import Options, measure_scan
from EpicardialFatLib.denoising.parameters import DenoisingParameters
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.itk import from_itk
from EpicardialFatLib.images.io.volume_file import read_image
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.networks.model import Model, was_trained_on
from EpicardialFatLib.phantom import PHANTOM_FAT_ML, create_thorax_phantom

FAT_LABEL = 1
UNDECIDED_LABEL = 3
UNLABELED = 255
PHANTOM_SLICE_INDEX = 20  # The noise is measured in this slice.


def measure_with_and_without_level_set(scan, **options):
    """Measure `scan` with the `options` of `measure_scan`, and without denoising.

    Returns the thresholded and the refined case, and the seconds that each of the two steps took.
    """
    start_s = time.perf_counter()
    thresholded = measure_scan(scan, **options)
    thresholded = thresholded.apply_edit(replace(thresholded.delineation, denoising=DenoisingParameters()))
    refinement_start_s = time.perf_counter()
    refined = thresholded.apply_edit(replace(thresholded.delineation, level_set=True))
    return (thresholded, refined), (refinement_start_s - start_s, time.perf_counter() - refinement_start_s)


def run_phantom_benchmark():
    """Print the thresholded, refined and sub-voxel volume errors, and the Dice coefficients, by noise level."""
    for pixel_mm, noise_levels_hu in ((0.35, (60, 100, 140)), (0.7, (20, 30, 40, 50)), (1, (20, 30, 40))):
        geometry = {"pixel_mm": pixel_mm, "slice_spacing_mm": 4, "field_of_view_mm": 150}
        clean_phantom = create_thorax_phantom(noise_hu=0, **geometry)
        box = clean_phantom.scan.ct.grid.box
        pericardium_mask = clean_phantom.pericardium.to_array(box)
        true_mask = pericardium_mask & (clean_phantom.scan.ct.voxels < -26)
        muscle_mask = ndimage.binary_erosion(pericardium_mask[PHANTOM_SLICE_INDEX], iterations=int(12 / pixel_mm))
        for noise_hu in noise_levels_hu:
            scan = create_thorax_phantom(noise_hu=noise_hu, **geometry).scan
            (thresholded, refined), _ = measure_with_and_without_level_set(scan, pericardium=clean_phantom.pericardium)
            volumes_ml = (
                thresholded.record.primary_volume_ml,
                refined.record.primary_volume_ml,
                refined.record.measurements.eat_volume_subvoxel_ml,
            )
            errors_text = " ".join(f"{100 * (volume_ml / PHANTOM_FAT_ML - 1):+.1f}%" for volume_ml in volumes_ml)
            dice_text = " ".join(
                f"{compute_dice(case.segmentation.fat.to_array(box), true_mask):.3f}" for case in (thresholded, refined)
            )
            noise_sd_hu = scan.ct.voxels[PHANTOM_SLICE_INDEX][muscle_mask].std()
            print(f"{pixel_mm} mm, SD {noise_sd_hu:.0f} HU: volume {errors_text}; Dice {dice_text}", flush=True)


def compute_metrics(scan, labels, model):
    """Segment `scan` with `model`, and return the metrics against the fat `labels` by title."""
    is_in_threshold = STANDARD_WINDOW.contains_hu(scan.ct.voxels)
    true_mask = is_in_threshold & (labels == FAT_LABEL)
    is_scored = (labels != UNLABELED) & ~(is_in_threshold & (labels == UNDECIDED_LABEL))
    cases, times_s = measure_with_and_without_level_set(scan, model=model, options=Options(upper_limit=False))
    metrics = {}
    for method, case, elapsed_s in zip(("thresholded", "refined"), cases, times_s, strict=True):
        predicted_mask = case.segmentation.fat.to_array(scan.ct.grid.box) & is_scored
        metrics[f"{method}, Dice"] = compute_dice(predicted_mask, true_mask)
        metrics[f"{method}, volume error %"] = abs(100 * (predicted_mask.sum() / true_mask.sum() - 1))
        metrics[f"{method}, seconds"] = elapsed_s
    thresholded, refined = cases
    refined_ml = refined.record.primary_volume_ml
    metrics["volume change %"] = 100 * (refined_ml / thresholded.record.primary_volume_ml - 1)
    metrics["sub-voxel difference %"] = 100 * (refined.record.measurements.eat_volume_subvoxel_ml / refined_ml - 1)
    return metrics


def run_calcium_benchmark(data_directory, model_directories):
    """Print the metrics of the calcium scans in `data_directory`, cross-validated over `model_directories`."""
    models = [Model(directory, device="cpu") for directory in model_directories]
    rows = []
    for source in find_sources([data_directory / "calcium/ct"]):
        content_hash = source.compute_content_hash()
        model = next(model for model in models if not was_trained_on(model.directory, source.name, content_hash))
        labels = from_itk(read_image(data_directory / f"calcium/fat/{source.name}.nii.gz")).to_axial().voxels
        rows.append(compute_metrics(source.read(), labels, model))
    for title in rows[0]:
        values = np.array([row[title] for row in rows])
        print(f"{title}: mean {values.mean():.3f}, {values.min():.3f} to {values.max():.3f}")


if __name__ == "__main__":
    run_phantom_benchmark()
    run_calcium_benchmark(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
