"""Comparison of the five published networks, with both label types, and the shipped one, at an equal training budget.

All use one data split and the locator of FOLD_0_MODEL, which was not trained on the test patients. Finished models in
OUT are reused.

Usage:
    python Testing/benchmarks/network_comparison.py DATA OUT FOLD_0_MODEL
"""

import sys
import time
from pathlib import Path

import numpy as np

from EpicardialFatLib.cases.measure import Options, measure_scan
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.evaluation.comparison import compare_segmentations
from EpicardialFatLib.evaluation.summary import get_metric_values
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.volume import Volume
from EpicardialFatLib.images.io.label_file import LabelMasks, read_labels
from EpicardialFatLib.networks.model import Model, read_training_metadata
from EpicardialFatLib.training.datasets import find_labeled_scans
from EpicardialFatLib.training.plan import Plan
from EpicardialFatLib.training.run import train_model
from EpicardialFatLib.training.splits import split_by_names

HELD_OUT_IDS = ["ca01", "ca04", "ca07", "ca10", "ca13"]
NETWORK_NAMES = ["unet", "attention-unet", "dau-net", "unet-plus-plus", "ag-dsv-unet"]
UNDECIDED_LABEL = 3


def train_two_stages(output_directory, network_name, label_type, scans, locator_directory):
    """Train in two stages like the shipped model, here for 10 and 5 CPU minutes.

    `network_name` learns the `label_type` of `scans`, and takes its locator from `locator_directory`. Returns the final
    model's directory within `output_directory`, and the total step count.
    """
    first_directory = output_directory / f"{network_name}-{label_type}"
    second_directory = output_directory / f"{network_name}-{label_type}-2"
    stages = {
        first_directory: Plan(network=network_name, label=label_type, cpu_minutes=10, locator_from=locator_directory),
        second_directory: Plan(start_from=first_directory, cpu_minutes=5, rate=0.5, seed=1),
    }
    for directory, plan in stages.items():
        if not (directory / "model.json").exists():
            train_model(scans, directory, plan)
    step_count = sum(read_training_metadata(directory)["spent"]["segmenter"]["steps"] for directory in stages)
    return second_directory, step_count


def evaluate_model(model, labeled_scans):
    """Return the metrics of `model` on `labeled_scans` as cells of a Markdown table.

    They are the Dice coefficient without and with the undecided voxels, the 95% Hausdorff distance in mm, the absolute
    volume error in percent, and the median CPU seconds.
    """
    lenient_comparisons = []
    strict_comparisons = []
    times_s = []
    for labeled_scan in labeled_scans:
        scan = labeled_scan.source.read()
        predicted = None
        start_s = time.process_time()
        try:
            fat_mask = measure_scan(scan, model=model, options=Options(upper_limit=False)).segmentation.fat
            times_s.append(time.process_time() - start_s)
            predicted = LabelMasks(Volume(fat_mask.to_array(scan.ct.grid.box), scan.ct.grid))
        except InputError:
            print(f"  {labeled_scan.name} failed, and counts as an empty segmentation")
        for comparisons, ignored_values in ((lenient_comparisons, [UNDECIDED_LABEL]), (strict_comparisons, [])):
            labels = read_labels(labeled_scan.label_paths["fat"], segment_name="", ignored_values=ignored_values)
            true_mask = Volume(labels.mask.voxels & STANDARD_WINDOW.contains_hu(scan.ct.voxels), scan.ct.grid)
            reference = LabelMasks(true_mask, labels.unlabeled_mask)
            comparisons.append(compare_segmentations(labeled_scan.name, predicted, reference))
    dice = np.nanmean(get_metric_values(lenient_comparisons, "dice"))
    strict_dice = get_metric_values(strict_comparisons, "dice").mean()
    hausdorff_mm = np.nanmean(get_metric_values(lenient_comparisons, "hausdorff_95_mm"))
    error_pct = np.nanmean(get_metric_values(lenient_comparisons, "absolute_volume_error_pct"))
    return f"{dice:.3f} | {strict_dice:.3f} | {hausdorff_mm:.1f} | {error_pct:.1f} | {np.median(times_s):.1f}"


def main(data_directory, output_directory, fold_directory):
    """Train on `data_directory` into `output_directory`, and print a table that ends with `fold_directory`."""
    training_scans, test_scans = split_by_names(find_labeled_scans([data_directory / "calcium"]), HELD_OUT_IDS)
    runs = [(network_name, label_type) for network_name in NETWORK_NAMES for label_type in ("pericardium", "fat")]
    for network_name, label_type in [*runs, ("compact", "pericardium")]:
        model_directory, step_count = train_two_stages(
            output_directory, network_name, label_type, training_scans, fold_directory
        )
        metric_cells = evaluate_model(Model(model_directory, threads=1), test_scans)
        print(f"| {network_name} | {label_type} | {step_count} | {metric_cells} |", flush=True)
    print(f"| the fold's own model | pericardium | | {evaluate_model(Model(fold_directory, threads=1), test_scans)} |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
