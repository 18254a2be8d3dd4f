"""Repeatability of follow-up: the volume change that is measured in an unchanged heart.

Each rescan is simulated by a rotation of up to 5 degrees about each axis, a translation, new slice positions and up to
35 HU of added noise. Respiratory and cardiac motion are not simulated. The model was trained on none of these scans.
The last comparison is of the real soft and sharp reconstructions of one patient, on whom the model was trained.

Usage:
    python Testing/benchmarks/repeatability.py DATA
"""

import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from EpicardialFatLib.cases.follow_up import FollowUpPair
from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.networks.model import Model

SCAN_NAMES = ("lidc-0028", "lidc-0293", "lidc-0295", "lidc-0306", "lctsc-s1-101")
RESCAN_COUNT = 5
SLICE_THICKNESS_MM = 2.5


def read_scan(data_directory, scan_name):
    """Read the CT named `scan_name` below `data_directory`, skipping the heart mask of the same name."""
    path = next(path for path in sorted(data_directory.glob(f"**/{scan_name}.nii.gz")) if path.parent.name != "heart")
    return find_sources([path])[0].read()


def simulate_rescan(ct, rng):
    """Return a simulated second acquisition of `ct`, with its pose and noise drawn from `rng`."""
    spacing_mm = ct.grid.spacing_mm
    center = np.array(ct.grid.shape) / 2
    rotation = Rotation.from_euler("xyz", rng.uniform(-5, 5, 3), degrees=True).as_matrix()
    matrix = rotation * spacing_mm / spacing_mm[:, None]
    offset = center - matrix @ center + rng.uniform(-2, 2, 3) / spacing_mm
    hu = ndimage.affine_transform(ct.voxels, matrix, offset, output=np.float32, order=1, mode="nearest")
    merged_count = max(1, round(SLICE_THICKNESS_MM / spacing_mm[0]))
    hu = hu[: len(hu) // merged_count * merged_count].reshape(-1, merged_count, *hu.shape[1:]).mean(axis=1)
    pixels_per_mm = np.r_[0, 1 / spacing_mm[1:]]
    noise = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), 0.4 * pixels_per_mm)
    noise -= ndimage.gaussian_filter(noise, pixels_per_mm)
    hu += noise * rng.uniform(0, 35) / noise.std()
    return Scan(Volume(hu.round().astype(np.int16), Grid.create_axial(hu.shape, spacing_mm * (merged_count, 1, 1))))


def create_pair(earlier_record, later_record):
    """Return `earlier_record` and `later_record` as a follow-up pair, dated two years apart."""
    dates = ("2020-01-01", "2022-01-01")
    dated_records = zip((earlier_record, later_record), dates, strict=True)
    return FollowUpPair(
        *(replace(record, scan=replace(record.scan, study_date=date)) for record, date in dated_records)
    )


def compute_change_pct(pair):
    """Return the volume change of `pair` relative to the mean of its two volumes."""
    return 200 * pair.change_ml / (pair.matched_volumes.earlier_ml + pair.matched_volumes.later_ml)


def main(data_directory):
    """Print the repeatability on scans from `data_directory`."""
    model = Model(device="cpu")
    rng = np.random.default_rng(0)
    pairs = []
    for scan_name in SCAN_NAMES:
        ct = read_scan(data_directory, scan_name).ct
        records = [measure_scan(simulate_rescan(ct, rng), model=model).record for _ in range(RESCAN_COUNT)]
        scan_pairs = [create_pair(*record_pair) for record_pair in combinations(records, 2)]
        pairs += scan_pairs
        volumes_text = " ".join(f"{record.primary_volume_ml:.1f} ({record.noise_hu:.0f} HU)" for record in records)
        max_change_pct = max(abs(compute_change_pct(pair)) for pair in scan_pairs)
        print(f"{scan_name}: {volumes_text} mL; largest change {max_change_pct:.1f}%", flush=True)
    comparable_pairs = [pair for pair in pairs if not pair.flags]
    changes_pct, changes_ml = np.array([(compute_change_pct(pair), pair.change_ml) for pair in comparable_pairs]).T
    print(f"{len(comparable_pairs)} of {len(pairs)} pairs are comparable. 1.96 times the RMS of their changes:")
    print(f"{1.96 * np.sqrt(np.mean(changes_pct**2)):.1f}%, {1.96 * np.sqrt(np.mean(changes_ml**2)):.1f} mL")
    print(f"Largest change: {np.abs(changes_pct).max():.1f}%, {np.abs(changes_ml).max():.1f} mL.")
    print(f"{sum(pair.exceeds_repeatability for pair in comparable_pairs)} exceed the stated repeatability.")
    kernel_records = [
        measure_scan(read_scan(data_directory, f"lungdx-a0001__{kernel}"), model=model).record
        for kernel in ("soft", "sharp")
    ]
    pair = create_pair(*kernel_records)
    print(f"Soft to sharp: {pair.change_ml:+.1f} mL, {pair.change_pct:+.1f}%, flags {pair.flags};", end=" ")
    print(f"stated repeatability {pair.repeatability_ml:.1f} mL")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
