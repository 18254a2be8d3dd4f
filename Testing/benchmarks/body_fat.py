"""Accuracy and speed of abdominal and brown fat: phantoms, contrast phases, landmarks and simulated depots.

Usage:
    python Testing/benchmarks/body_fat.py DATA
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from dice import compute_dice
from scipy import ndimage

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.body_fat.abdomen.compartments import find_compartments
from EpicardialFatLib.body_fat.abdomen.task import AbdomenTask
from EpicardialFatLib.body_fat.brown.depots import RULES, find_depots, iter_connected_components
from EpicardialFatLib.body_fat.landmarks.detection import find_landmarks
from EpicardialFatLib.body_fat.landmarks.weights import find_weights
from EpicardialFatLib.body_fat.pet.pairing import find_pet_source
from EpicardialFatLib.body_fat.pet.registration import compute_body_dice, register_pet
from EpicardialFatLib.body_fat.pet.suv import read_pet
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.itk import resample_to_grid
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.sources import find_sources

sys.path.insert(0, str(Path(__file__).parents[1]))
from body_phantoms import add_depots, create_abdomen_phantom, create_lumbar_phantom

CHEST_LANDMARKS = ("liver_dome", "lung_base", "lung_apex")
# The slice indices of `CHEST_LANDMARKS` by scan. They are model-labelled, so they are not ground truth.
LANDMARK_SLICES = {
    "4dlung-113": (48, 32, 92),
    "lctsc-s1-101": (48, 24, 100),
    "lctsc-s1-103": (53, 33, 111),
    "lidc-0001": (65, 24, 124),
    "lidc-0002": (35, 11, 118),
    "lidc-0003": (40, 9, 120),
    "lungdx-a0001": (17, 4, 55),
    "nlst-101287": (42, 12, 136),
    "radiogenomics-r01-001": (48, 19, 143),
    "tcga-bc-a3kf": (18, 2, 58),
}
BROWN_FAT_SLICES = slice(34, 135)
DEPOT_COUNT = 10


def read_scan(path):
    """Read the first scan at `path`."""
    return find_sources([path])[0].read()


def run_phantom_benchmark():
    """Print the Dice coefficient of each compartment on the abdominal and lumbar phantoms."""
    for subcutaneous_mm, pixel_mm, noise_hu in ((5, 0.8, 20), (8, 1.4, 12), (20, 1, 30), (50, 1, 20)):
        ct, true_subcutaneous, true_visceral = create_abdomen_phantom(
            subcutaneous_mm=subcutaneous_mm, pixel_mm=pixel_mm, noise_hu=noise_hu, gaps_degrees=(20, 12, 9), seed=5
        )
        compartments = find_compartments(ct, ct.grid.box[0], STANDARD_WINDOW)
        subcutaneous_dice = compute_dice(compartments.subcutaneous.to_array(ct.grid.box), true_subcutaneous)
        visceral_dice = compute_dice(compartments.visceral.to_array(ct.grid.box), true_visceral)
        print(f"{subcutaneous_mm} mm of fat, {pixel_mm} mm pixels: Dice {subcutaneous_dice:.3f} {visceral_dice:.3f}")
    for pixel_mm in (1, 3):
        ct, true_masks = create_lumbar_phantom(pixel_mm=pixel_mm)
        compartments = find_compartments(ct, ct.grid.box[0], STANDARD_WINDOW)
        masks = {
            "Visceral fat": compartments.visceral,
            "Subcutaneous fat": compartments.subcutaneous,
            "Intermuscular fat": compartments.intermuscular,
            "Skeletal muscle": compartments.muscle,
        }
        dice_scores = {name: compute_dice(mask.to_array(ct.grid.box), true_masks[name]) for name, mask in masks.items()}
        print(f"Lumbar, {pixel_mm} mm pixels: Dice", *(f"{name} {dice:.3f}" for name, dice in dice_scores.items()))


def run_slice_time_benchmark(data_directory):
    """Print the CPU time per slice for the abdominal scans in `data_directory`, as stored and at 512 x 512."""
    for path in sorted(data_directory.glob("abdomen/*")):
        ct = read_scan(path).ct
        slice_count = ct.grid.shape[0]
        fine_shape = (slice_count, 512, 512)
        fine_grid = Grid(fine_shape, ct.grid.steps_mm * np.divide(ct.grid.shape, fine_shape), ct.grid.origin_mm)
        for volume in (ct, resample_to_grid(ct, fine_grid)):
            start_s = time.process_time()
            find_compartments(volume, volume.grid.box[0], STANDARD_WINDOW)
            elapsed_ms = 1000 * (time.process_time() - start_s)
            print(f"{path.name} {volume.grid.shape}: {elapsed_ms / slice_count:.1f} ms per slice")


def compute_areas_cm2(case, position_mm):
    """Return the visceral fat, subcutaneous fat and muscle areas of `case` in the slice at `position_mm`."""
    grid = case.scan.ct.grid
    slice_index = grid.get_slice_index(position_mm)
    return np.array([mask.compute_areas_cm2(grid)[slice_index] for mask in case.get_segments().values()])[[0, 1, 3]]


def run_contrast_phase_benchmark(data_directory):
    """Print the range of each area over three series of one study in `data_directory`, relative to their mean."""
    paths = sorted(data_directory.glob("three-phases/*"))
    cases = [AbdomenTask().measure_case(path.name, None, read_scan(path), BodySize()) for path in paths]
    for position_mm in (-231, -221, -211, -201, -191):
        areas_cm2 = np.array([compute_areas_cm2(case, position_mm) for case in cases])
        range_pct = 100 * np.ptp(areas_cm2, axis=0) / areas_cm2.mean(axis=0)
        print(f"{position_mm} mm: visceral, subcutaneous, muscle {areas_cm2.T.round().tolist()} {range_pct.round(1)} %")


def run_landmark_benchmark(data_directory):
    """Print the landmark errors on `data_directory`, without the network and, if it is installed, with it."""
    for weights_path in dict.fromkeys([None, find_weights()]):
        chest_errors_mm = []
        for scan_name, slice_indices in LANDMARK_SLICES.items():
            scan = read_scan(data_directory / f"chest/ct/{scan_name}.nii.gz")
            landmarks_mm = find_landmarks(scan, "abdomen", weights_path)
            landmarks_mm |= find_landmarks(scan, "neck-thorax", weights_path)
            expected_mm = [scan.ct.grid.get_slice_position_mm(index) for index in slice_indices]
            chest_errors_mm.append(np.subtract([landmarks_mm[name] for name in CHEST_LANDMARKS], expected_mm))
        scan = read_scan(data_directory / "abdomen/acrin-flt-001.nii.gz")
        landmarks_mm = find_landmarks(scan, "abdomen", weights_path)
        abdomen_errors_mm = [
            round(landmarks_mm[name] - scan.ct.grid.get_slice_position_mm(slice_index))
            for name, slice_index in (("l3", 51), ("aortic_bifurcation", 40))
        ]
        distances_mm = np.abs(chest_errors_mm)
        print(
            "cnn" if weights_path else "tissue",
            f"mean {distances_mm.mean(axis=0).round()} worst {distances_mm.max(axis=0).round()}",
            f"L3, aorta {abdomen_errors_mm}",
        )


def segment_depots(ct, suv, rule, lean_mass_fraction):
    """Return the brown fat that `rule` finds in `ct` and `suv`, scaled by `lean_mass_fraction` if the rule needs it."""
    scale = lean_mass_fraction if rule.is_lean_mass_suv else 1
    return find_depots(ct, Volume(suv.voxels * scale, suv.grid), BROWN_FAT_SLICES, rule)[0]


def run_false_positive_benchmark(ct, pet):
    """Print the depots found in `ct` and `pet`, which contain no brown fat, with and without misregistration."""
    lean_mass_fraction = pet.patient.compute_lean_mass_fraction()
    pet_grid = pet.suv.grid
    shifted_suv = Volume(pet.suv.voxels, Grid(pet_grid.shape, pet_grid.steps_mm, pet_grid.origin_mm + 7))
    for title, suv in (
        ("original", pet.suv),
        ("registered", register_pet(pet.suv, ct)),
        ("shifted by 12 mm", shifted_suv),
        ("shifted and registered", register_pet(shifted_suv, ct)),
    ):
        false_positives_ml = {
            rule_name: [
                round(component.count_voxels() * ct.grid.voxel_ml, 1)
                for component in iter_connected_components(segment_depots(ct, suv, rule, lean_mass_fraction))
            ]
            for rule_name, rule in RULES.items()
        }
        tumor_mask = resample_to_grid(suv, ct.grid).voxels > 15
        tumor_center_mm = ct.grid.to_lps(np.argwhere(tumor_mask).mean(axis=0)).round()
        print(f"{title}: body Dice {compute_body_dice(suv, ct):.3f}, tumor at {tumor_center_mm} {false_positives_ml}")


def sample_depot_centers(ct):
    """Return `DEPOT_COUNT` voxel indices in the fat of `ct`, over 20 mm below the skin and over 50 mm apart."""
    spacing_mm = ct.grid.spacing_mm
    fat_fraction = ndimage.gaussian_filter(STANDARD_WINDOW.contains_hu(ct.voxels).astype(np.float32), 5 / spacing_mm)
    is_deep = np.array(
        [
            ndimage.distance_transform_edt(ndimage.binary_fill_holes(slice_hu > -300), spacing_mm[1]) > 20
            for slice_hu in ct.voxels
        ]
    )
    centers = []
    for center in np.random.default_rng(7).permutation(np.argwhere((fat_fraction > 0.55) & is_deep)):
        if 55 <= center[0] < 128 and all(np.linalg.norm((center - other) * spacing_mm) > 50 for other in centers):
            centers.append(center)
            if len(centers) == DEPOT_COUNT:
                break
    return centers


def run_simulated_depot_benchmark(ct, pet):
    """Print the Dice coefficient of each rule on depots that are simulated in `pet`, within the fat of `ct`."""
    lean_mass_fraction = pet.patient.compute_lean_mass_fraction()
    centers = sample_depot_centers(ct)
    for radius_mm, added_suv in ((8, 6), (13, 3), (13, 6), (13, 12)):
        suv, true_mask = add_depots(ct, pet.suv, centers, radius_mm, added_suv)
        dice_scores = {}
        for rule_name, rule in RULES.items():
            predicted_mask = segment_depots(ct, suv, rule, lean_mass_fraction).to_array(ct.grid.box)
            dice_scores[rule_name] = round(float(compute_dice(predicted_mask, true_mask)), 3)
        print(f"radius {radius_mm} mm, SUV +{added_suv}: Dice", dice_scores)


def main(data_directory):
    """Run every benchmark on the scans in `data_directory`."""
    run_phantom_benchmark()
    run_slice_time_benchmark(data_directory)
    run_contrast_phase_benchmark(data_directory)
    run_landmark_benchmark(data_directory)
    with tempfile.TemporaryDirectory() as pet_directory:
        shutil.unpack_archive(data_directory / "pet/acrin-nsclc-042-pet.tar.xz", pet_directory, filter="data")
        pet = read_pet(find_pet_source(Path(pet_directory)))
    ct = read_scan(data_directory / "chest/ct/acrin-nsclc-042.nii.gz").ct
    run_false_positive_benchmark(ct, pet)
    run_simulated_depot_benchmark(ct, pet)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
