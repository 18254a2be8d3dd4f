"""Fine-tuning from a results directory, at a simulated site whose scans differ from the model's training data.

The site's scans are rotated by 40 degrees and have contrast and streak noise. The dataset's labels serve as the
contours that its reader accepted.

Usage:
    python Testing/benchmarks/fine_tuning.py DATA OUT FOLD_0_MODEL
"""

import sys
from pathlib import Path

import numpy as np
from network_comparison import HELD_OUT_IDS
from scipy import ndimage

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.cli.main import main as run_command
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.io.volume_file import write_volume
from EpicardialFatLib.training.datasets import find_labeled_scans

BLOOD_ENHANCEMENT_HU = 220
WALL_THICKNESS_MM = 2.5
NOISE_HU = 30
ROTATION_DEGREES = 40


def simulate_domain_shift(target, rng):
    """Return the CT and pericardium mask of `target` as acquired at the site, with noise from `rng`.

    The pixel spacing is doubled. Contrast enhances all soft tissue, including the pericardium and the chest wall.
    """
    grid = Grid(target.ct.voxels[:, ::2, ::2].shape, target.ct.grid.steps_mm * (1, 2, 2), target.ct.grid.origin_mm)
    hu = ndimage.uniform_filter(target.ct.voxels.astype(np.float32), (1, 2, 2))[:, ::2, ::2]
    rotation_options = {"angle": ROTATION_DEGREES, "axes": (1, 2), "reshape": False, "order": 1}
    hu = ndimage.rotate(hu, **rotation_options, cval=-400)
    pericardium_fraction = ndimage.rotate(target.pericardium_mask[:, ::2, ::2].astype(np.float32), **rotation_options)
    smoothed_hu = ndimage.gaussian_filter(hu, (0, 1, 1))
    depth_mm = ndimage.distance_transform_edt(smoothed_hu > -25, grid.spacing_mm)
    hu += BLOOD_ENHANCEMENT_HU * (depth_mm / WALL_THICKNESS_MM - 0.5).clip(0, 1)
    streaks = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), (0, 0.6, 5))
    hu += NOISE_HU * streaks / streaks.std() * (hu > -390)
    return Volume(np.rint(hu).astype(np.int16), grid), pericardium_fraction > 0.5


def write_site_data(data_directory, scan_directory, mask_directory):
    """Simulate the site from the labeled slices in `data_directory`, into `scan_directory` and `mask_directory`."""
    scan_directory.mkdir(parents=True, exist_ok=True)
    mask_directory.mkdir(parents=True, exist_ok=True)
    for seed, labeled_scan in enumerate(find_labeled_scans([data_directory / "calcium"])):
        target = labeled_scan.load_target("pericardium")
        ct, pericardium_mask = simulate_domain_shift(target, np.random.default_rng(seed))
        labeled_slices = np.flatnonzero(target.labeled_mask.mean(axis=(1, 2)) > 0.5)
        box = (slice(labeled_slices[0], labeled_slices[-1] + 1), *ct.grid.box[1:])
        file_name = f"{labeled_scan.name}.nrrd"
        write_volume(scan_directory / file_name, ct.crop_to_box(box))
        write_volume(mask_directory / file_name, Volume(pericardium_mask.astype(np.uint8), ct.grid).crop_to_box(box))


def main(data_directory, output_directory, model_directory):
    """Fine-tune `model_directory` at a site simulated from `data_directory`, and write to `output_directory`."""
    scan_directory = output_directory / "scans"
    mask_directory = output_directory / "masks"
    results_directory = output_directory / "results"
    write_site_data(data_directory, scan_directory, mask_directory)
    run_command(["measure", str(scan_directory), "--pericardium", str(mask_directory), "--out", str(results_directory)])
    store = EpicardialStore(results_directory)
    for record in store.read_records():
        store.save_case(record.apply_review("accepted", reader="labels"))
    for run_name, run_options in (("contracting", ["--contracting-only"]), ("whole", [])):
        options = ["--start-from", str(model_directory), "--hold-out", *HELD_OUT_IDS, *run_options]
        run_command(["train", str(store.path), "--out", str(output_directory / run_name), *options])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
