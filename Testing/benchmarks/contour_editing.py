"""Detection and correction of random bulges and dents in the contour, each of which changes the fat volume by 5%.

The model's own contour is the reference. An error counts as detected if a review point lies within 28 mm of its center.
It is then corrected with up to two strokes.

Usage:
    python Testing/benchmarks/contour_editing.py SCAN... [--seed N] [--mouse]
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from contour_errors import inject_contour_error, iter_stroke_corrections, measure_fat_ml
from desktop.launcher import run_in_slicer
from support import read_scan

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.cases.overview.overview import Overview
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.networks.model import Model
from EpicardialFatLib.results.provenance import Provenance

DETECTION_RADIUS_MM = 28
TOLERANCE_PCT = 1.5
SLICER_SCRIPT = Path(__file__).resolve().with_name("contour_editing_in_slicer.py")


def save_case_for_slicer(work_directory, scan_path, case, case_id):
    """Save `case` as `case_id` in the results in `work_directory`, with a reference to its scan at `scan_path`."""
    store = EpicardialStore(work_directory / "results")
    store.prepare_directory()
    source = find_sources([scan_path.resolve()])[0]
    provenance = Provenance.from_source(source, store.path).add_content(source, case.scan)
    case = case.complete_measurements()
    record = case.record.set_source(source, provenance, other_series=[])
    store.save_case(replace(case, record=replace(record, case_id=case_id)))


def edit_contours_in_slicer(work_directory):
    """Correct the cases in `work_directory` with the mouse, and return their volume errors in percent, by stroke."""
    output = run_in_slicer(SLICER_SCRIPT, work_directory, work_directory, timeout_s=1500)
    assert "scenario finished" in output, output
    result_lines = [line for line in output.splitlines() if line.startswith("edited")]
    print(*result_lines, sep="\n")
    return [[float(field) for field in line.split()[2:]] for line in result_lines]


def edit_contour(case, perturbed_mask, rng):
    """Correct `perturbed_mask` toward `case` with strokes from `rng`, and return the percent error after each."""
    reference_ml = case.segmentation.measurements.eat_volume_ml
    return [
        100 * (measure_fat_ml(case, pericardium_mask) / reference_ml - 1)
        for pericardium_mask in iter_stroke_corrections(case, perturbed_mask, rng)
    ]


def print_correction_summary(errors_pct):
    """Summarize `errors_pct`, which holds each case's volume error after the first and after the second stroke."""
    first_pct, second_pct = np.abs(errors_pct).T
    needs_one_stroke = first_pct < TOLERANCE_PCT
    final_pct = np.where(needs_one_stroke, first_pct, second_pct)
    print(
        f"Within {TOLERANCE_PCT}% after one stroke: {needs_one_stroke.sum()};",
        f"after at most two: {(final_pct < TOLERANCE_PCT).sum()}",
    )
    print(f"Residual error: median {np.median(final_pct):.1f}%, worst {final_pct.max():.1f}%")


def main(work_directory):
    """Run the benchmark with the command-line arguments. Cases for Slicer are saved in `work_directory`."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scans", nargs="+", type=Path, help="CT scans that contain the heart")
    parser.add_argument("--seed", type=int, default=0, help="random seed")
    parser.add_argument("--mouse", action="store_true", help="draw the strokes with the mouse in desktop Slicer")
    arguments = parser.parse_args()

    model = Model(device="cpu")
    rng = np.random.default_rng(arguments.seed)
    detections = []
    errors_pct = []
    initially_flagged_count = 0
    for scan_path in arguments.scans:
        case = measure_scan(read_scan(scan_path), model=model)
        initially_flagged_count += bool(Overview(case).review_points)
        for error_type in ("bulge", "dent"):
            injected_error = inject_contour_error(case, error_type, rng)
            if injected_error is None:
                continue
            perturbed_mask = injected_error.pericardium_mask
            perturbed_case = case.measure_delineation(replace(case.delineation, pericardium_mask=perturbed_mask))
            is_detected = any(
                np.linalg.norm(review_point.center_mm - injected_error.center_mm) < DETECTION_RADIUS_MM
                for review_point in Overview(perturbed_case).review_points
            )
            detections.append(is_detected)
            if arguments.mouse:
                save_case_for_slicer(work_directory, scan_path, perturbed_case, f"{len(detections):02}")
                continue
            errors_pct.append(edit_contour(case, perturbed_mask, rng))
            outcome = "detected" if is_detected else "missed"
            print(scan_path.name, error_type, outcome, np.round(errors_pct[-1], 1), flush=True)
    if arguments.mouse:
        errors_pct = edit_contours_in_slicer(work_directory)
    print(f"Detected: {sum(detections)} of {len(detections)}")
    print(f"Scans with a review point before any error was added: {initially_flagged_count}")
    print_correction_summary(errors_pct)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
