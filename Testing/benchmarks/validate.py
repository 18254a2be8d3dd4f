"""Accuracy and robustness, with each scan measured by a model that was not trained on it.

The calcium and chest results are saved in OUT, to be scored with the dataset's own scorer.

Usage:
    python Testing/benchmarks/validate.py DATA OUT MODEL_DIR...
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from dice import compute_cropped_dice
from scipy import ndimage

from EpicardialFatLib.cases.delineation import Delineation
from EpicardialFatLib.cases.fat_segmenter import FatSegmenter
from EpicardialFatLib.cases.measure import Options, measure_scan
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.itk import from_itk
from EpicardialFatLib.images.geometry.resampling import SamplingGrid, resample_array
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.images.sources import find_sources
from EpicardialFatLib.networks.config import HU_PER_UNIT
from EpicardialFatLib.networks.model import Model, was_trained_on
from EpicardialFatLib.training.intensity_augmentation import add_contrast
from EpicardialFatLib.training.targets import erode_pericardium

NO_UPPER_LIMIT_OPTIONS = Options(upper_limit=False)
ROTATION_DEGREES = 15
TOLERANCE_PCT = 7

# Both are keyed by the title of a check, and then by the scan.
volume_ratios = defaultdict(dict)
check_results = defaultdict(dict)


def read_volume(path):
    """Read the image file at `path` in its stored orientation."""
    return from_itk(sitk.ReadImage(path))


def get_fat_volume_ml(case):
    """Return the epicardial fat volume of `case`."""
    return case.record.measurements.eat_volume_ml


def segment_fat_within(ct, pericardium_mask):
    """Segment the fat of `ct` within the boolean array `pericardium_mask`."""
    return FatSegmenter(ct).segment_fat(Delineation(CroppedMask.from_mask(pericardium_mask)))


def downsample_volume(volume, spacing_mm):
    """Resample `volume` to the coarser `spacing_mm`, keeping the outer corner of its first voxel in place."""
    source_grid = SamplingGrid.from_grid(volume.grid, volume.grid.box)
    shape = tuple((np.multiply(source_grid.shape, source_grid.spacing_mm) / spacing_mm + 1e-3).astype(int))
    target_grid = SamplingGrid((spacing_mm - source_grid.spacing_mm) / 2, spacing_mm, shape)
    return Volume(resample_array(volume.voxels, source_grid, target_grid), Grid.create_axial(shape, spacing_mm))


def simulate_contrast(ct, pericardium_mask):
    """Return `ct` with the training augmentation's contrast enhancement, which uses `pericardium_mask`."""
    spacing_mm = ct.grid.spacing_mm
    tissue_mask = ndimage.uniform_filter(ct.voxels, (1, 7, 7))[:, ::2, ::2] > -25
    depth_mm = ndimage.distance_transform_edt(tissue_mask, spacing_mm * (1, 2, 2)).repeat(2, axis=1).repeat(2, axis=2)
    tensors = (
        torch.from_numpy(array.astype(np.float32)) for array in (ct.voxels / HU_PER_UNIT, pericardium_mask, depth_mm)
    )
    return Volume(add_contrast(*tensors, spacing_mm, np.random.default_rng(5)).numpy() * HU_PER_UNIT, ct.grid)


def iter_degraded_scans(ct, pericardium_mask):
    """Yield the title of each degradation, the degraded `ct`, and `pericardium_mask` on the same grid."""
    for title, spacing_mm in (("1.5 mm pixels", [3, 1.5, 1.5]), ("6 mm slices", [6, *ct.grid.spacing_mm[1:]])):
        fraction = downsample_volume(Volume(pericardium_mask, ct.grid), np.array(spacing_mm)).voxels
        # A voxel is ambiguous if only one of two merged slices is inside. The smoothed term splits such voxels evenly.
        smoothed_fraction = ndimage.gaussian_filter(fraction, (0, 2 / spacing_mm[1], 2 / spacing_mm[2]))
        yield title, downsample_volume(ct, np.array(spacing_mm)), fraction + 0.05 * (smoothed_fraction - 0.5) > 0.5
    yield "simulated contrast", simulate_contrast(ct, pericardium_mask), pericardium_mask


def rotate_volume(ct, case, axes):
    """Rotate the contents of `ct` about the heart of `case`, in the plane of the two `axes`. The grid is unchanged."""
    first_axis, second_axis = axes
    angle = np.radians(ROTATION_DEGREES)
    rotation = np.eye(3)
    rotation[first_axis, first_axis] = np.cos(angle)
    rotation[second_axis, second_axis] = np.cos(angle)
    rotation[first_axis, second_axis] = np.sin(angle)
    rotation[second_axis, first_axis] = -np.sin(angle)
    matrix = rotation * ct.grid.spacing_mm / ct.grid.spacing_mm[:, None]
    center = np.array([(extent.start + extent.stop) / 2 for extent in case.segmentation.pericardium.box])
    voxels = ndimage.affine_transform(ct.voxels, matrix, center - matrix @ center, order=1, mode="nearest")
    return Volume(voxels, ct.grid)


def is_flagged_as_truncated(volume, model):
    """Return whether measuring `volume` with `model` fails or sets a `cut_off` flag."""
    try:
        return any(flag.startswith("cut_off") for flag in measure_scan(Scan(volume), model=model).record.flags)
    except InputError:
        return True


def is_rejected(volume, model):
    """Return whether measuring `volume` with `model` raises `InputError`."""
    try:
        measure_scan(Scan(volume), model=model)
    except InputError:
        return True
    return False


def check_degradations(scan_name, ct, pericardium_labels, model):
    """Record under `scan_name` the fat that `model` finds in each degraded `ct`, relative to `pericardium_labels`."""
    eroded_mask = erode_pericardium(pericardium_labels.voxels == 1, ct.grid.spacing_mm[1:])
    for title, degraded_ct, reference_mask in iter_degraded_scans(ct, eroded_mask):
        scan = Scan.from_volume(degraded_ct)
        expected_ml = segment_fat_within(scan.ct, reference_mask).measurements.eat_volume_ml
        measured_ml = get_fat_volume_ml(measure_scan(scan, model=model, options=NO_UPPER_LIMIT_OPTIONS))
        volume_ratios[f"fat, {title}, against the eroded pericardium"][scan_name] = measured_ml / expected_ml


def check_invariance(scan_name, ct, case, model):
    """Record under `scan_name` the volumes that `model` finds in each transformed `ct`, relative to `case`."""

    def record_fat_ratio(title, volume):
        measured_ml = get_fat_volume_ml(measure_scan(Scan(volume), model=model))
        volume_ratios[f"fat, {title}"][scan_name] = measured_ml / get_fat_volume_ml(case)

    grid = ct.grid
    padded_hu = np.pad(ct.voxels, ((7, 12), (31, 4), (9, 50)), constant_values=-1000)
    record_fat_ratio("padded with air", Volume(padded_hu, Grid.create_axial(padded_hu.shape, grid.spacing_mm)))
    reoriented_grid = Grid(grid.shape[::-1], grid.steps_mm[:, ::-1] * (1, 1, -1), grid.origin_mm)
    record_fat_ratio("reoriented", Volume(ct.voxels[::-1].T, reoriented_grid))
    for margin_mm in (0, 5, 10, 20, 40):
        slice_count = min(grid.shape[0], case.delineation.upper_slice + 1 + round(margin_mm / grid.spacing_mm[0]))
        cropped_ct = ct.crop_to_box((slice(0, slice_count), *grid.box[1:]))
        record_fat_ratio(f"cropped {margin_mm} mm above the landmark", cropped_ct)

    if case.segmentation.pericardium.box[0].start <= 5:
        return  # A rotation would move the heart out of the scan.
    expected_ml = case.record.measurements.pericardium_volume_ml
    for axes, plane_name in (((0, 1), "sagittal"), ((0, 2), "coronal"), ((1, 2), "axial")):
        rotated_case = measure_scan(Scan(rotate_volume(ct, case, axes)), model=model)
        measured_ml = rotated_case.record.measurements.pericardium_volume_ml
        volume_ratios[f"pericardium, rotated in the {plane_name} plane"][scan_name] = measured_ml / expected_ml


def check_truncation(scan_name, ct, case, model):
    """Record under `scan_name` whether `model` flags `ct` with a third of the heart of `case` removed on each side."""
    for axis, is_upper_side in np.ndindex(3, 2):
        extent = case.segmentation.pericardium.box[axis]
        removed_count = (extent.stop - extent.start) // 3
        if is_upper_side:
            kept_range = slice(0, extent.stop - removed_count)
        else:
            kept_range = slice(extent.start + removed_count, ct.grid.shape[axis])
        box = (*ct.grid.box[:axis], kept_range, *ct.grid.box[axis + 1 :])
        padded_hu = np.full_like(ct.voxels, -1000)
        padded_hu[box] = ct.voxels[box]
        for title, volume in (("cropped away", ct.crop_to_box(box)), ("replaced by air", Volume(padded_hu, ct.grid))):
            is_flagged = is_flagged_as_truncated(volume, model)
            check_results[f"a third of the heart {title}: flagged"][scan_name, axis, is_upper_side] = is_flagged


def check_scans_without_heart(scan_name, ct, case, model):
    """Record under `scan_name` whether `model` rejects the parts of `ct` below and above the heart of `case`."""
    heart_slices = case.segmentation.pericardium.box[0]
    grid = ct.grid
    for side, slices in (
        ("below", slice(0, heart_slices.start - 1)),
        ("above", slice(heart_slices.stop + round(35 / grid.spacing_mm[0]), grid.shape[0])),
    ):
        if (slices.stop - slices.start) * grid.spacing_mm[0] > 40:
            cropped_ct = ct.crop_to_box((slices, *grid.box[1:]))
            check_results["slices without the heart: rejected"][scan_name, side] = is_rejected(cropped_ct, model)


def print_contour_comparison(ct, case, contour_path):
    """Compare the fat of `case` with that of `ct` within the heart contour at `contour_path`, up to its top slice."""
    reference = segment_fat_within(ct, read_volume(contour_path).voxels > 0)
    fat_mask = case.segmentation.fat.select_slices(None, reference.pericardium.box[0].stop - 1)
    print(
        f"  fat up to the contour's top slice: {fat_mask.count_voxels() * ct.grid.voxel_ml:.1f} mL,",
        f"within the contour {reference.measurements.eat_volume_ml:.1f} mL,",
        f"Dice {compute_cropped_dice(fat_mask, reference.fat):.3f}",
    )


def validate_scan(data_directory, output_directory, scan_path, models):
    """Check `scan_path` in `data_directory` with the first of `models` that was not trained on it, if there is one.

    The case is saved below `output_directory`.
    """
    scan_name = scan_path.name.removesuffix(".nii.gz")
    dataset_name = scan_path.relative_to(data_directory).parts[0]
    content_hash = find_sources([scan_path])[0].compute_content_hash()
    model = next((model for model in models if not was_trained_on(model.directory, scan_name, content_hash)), None)
    if model is None:
        return
    ct = read_volume(scan_path)
    case = measure_scan(Scan(ct), case_id=scan_name, model=model)
    summary = f"{scan_name}: {get_fat_volume_ml(case):.1f} mL, contrast {case.record.contrast}"
    print(summary, *case.record.flags, flush=True)
    if dataset_name != "abdomen":
        check_results["not flagged"][scan_name] = not case.record.flags

    store = EpicardialStore(output_directory / dataset_name)
    store.prepare_directory()
    if dataset_name == "calcium":
        store.save_case(measure_scan(Scan(ct), case_id=scan_name, model=model, options=NO_UPPER_LIMIT_OPTIONS))
        check_degradations(scan_name, ct, read_volume(data_directory / "calcium/sac" / scan_path.name), model)
    else:
        store.save_case(case)
        check_scans_without_heart(scan_name, ct, case, model)
    if dataset_name == "chest":
        check_invariance(scan_name, ct, case, model)
        check_truncation(scan_name, ct, case, model)
    contour_path = data_directory / "chest/heart" / scan_path.name
    if contour_path.exists():
        print_contour_comparison(ct, case, contour_path)


def print_summary():
    """Print one line for each check in `volume_ratios` and `check_results`."""
    for title, ratios in volume_ratios.items():
        errors_pct = {scan_name: 100 * (ratio - 1) for scan_name, ratio in ratios.items()}
        absolute_errors_pct = np.abs(list(errors_pct.values()))
        worst_names = sorted(errors_pct, key=lambda scan_name: -abs(errors_pct[scan_name]))[:4]
        print(
            f"{title}: mean {absolute_errors_pct.mean():.1f}% of {len(errors_pct)},",
            f"{(absolute_errors_pct > TOLERANCE_PCT).sum()} above {TOLERANCE_PCT}%; worst",
            ", ".join(f"{scan_name} {errors_pct[scan_name]:+.1f}" for scan_name in worst_names),
        )
    for title, outcomes in check_results.items():
        failures = [key for key, has_passed in outcomes.items() if not has_passed]
        print(f"{title}: {sum(outcomes.values())} of {len(outcomes)}; exceptions {failures}")


def main(data_directory, output_directory, *model_directories):
    """Validate the models in `model_directories` on `data_directory`, and save the cases in `output_directory`."""
    models = [Model(directory) for directory in model_directories]
    for pattern in ("c*/ct/*.nii.gz", "abdomen/*.nii.gz"):
        for scan_path in sorted(data_directory.glob(pattern)):
            validate_scan(data_directory, output_directory, scan_path, models)
    print_summary()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
