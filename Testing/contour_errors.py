"""Contour errors of a known size injected into a pericardium, and simulated strokes that correct them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from EpicardialFatLib.cases.edits import apply_stroke
from EpicardialFatLib.fat.window import STANDARD_WINDOW
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.radial_surface import RadialSurface
from EpicardialFatLib.pericardium.editing.view_plane import ViewPlane, trace_outline

TARGET_RELATIVE_ERROR = 0.05
MAX_DEPTH_MM = 18


@dataclass
class InjectedError:
    error_type: str
    pericardium_mask: CroppedMask
    center_mm: np.ndarray
    depth_mm: float
    relative_error: float


def measure_fat_ml(case, pericardium_mask):
    """Return the epicardial fat volume of `case` with `pericardium_mask` as its pericardium."""
    return case.segmenter.segment_fat(
        replace(case.delineation, pericardium_mask=pericardium_mask)
    ).measurements.eat_volume_ml


def inject_contour_error(case, error_type, rng):
    """Return an `InjectedError` that changes the fat volume of `case` by 5%, or None if no location has enough fat.

    `error_type` is "bulge" or "dent". The surface moves along its normal inside an ellipsoid whose position, size,
    orientation and falloff are drawn from `rng`, so that the error has the shape of no editing tool.
    """
    grid = case.scan.ct.grid
    true_mask = case.delineation.pericardium_mask
    true_ml = measure_fat_ml(case, true_mask)
    thickness_map = case.get_thickness_map()
    sign = 1 if error_type == "bulge" else -1
    surface_points_mm = thickness_map.points_mm[thickness_map.valid_mask]
    probabilities = (
        thickness_map.areas_mm2[thickness_map.valid_mask] / thickness_map.areas_mm2[thickness_map.valid_mask].sum()
    )
    is_fat = STANDARD_WINDOW.contains_hu(case.scan.ct.voxels)
    for _ in range(200):
        center_mm = surface_points_mm[rng.choice(len(surface_points_mm), p=probabilities)]
        radii_mm = rng.uniform(18, 36, 3)
        rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
        steepness = rng.uniform(1, 2.5)
        center_index = np.rint(grid.to_index(center_mm)).astype(int)
        box = grid.pad_box(tuple(slice(index, index + 1) for index in center_index), radii_mm.max() + 6)
        mask = true_mask.to_array(box)
        available_fat_ml = np.count_nonzero(is_fat[box] & (mask != (sign > 0))) * grid.voxel_ml
        if available_fat_ml < 2 * TARGET_RELATIVE_ERROR * true_ml:
            continue
        distance_mm, squared_radius = _compute_surface_distances(
            mask, grid.crop_to_box(box), center_mm, rotation / radii_mm, sign
        )
        required_depth_mm = distance_mm / np.maximum((1 - squared_radius).clip(min=0) ** steepness, 1e-6)
        measured_slices = case.segmentation.pericardium.box[0]
        slice_indices = np.arange(box[0].start, box[0].stop)[:, None, None]
        is_candidate = (mask != (sign > 0)) & is_fat[box] & (slice_indices < measured_slices.stop)
        sorted_depths_mm = np.sort(required_depth_mm[is_candidate])
        voxel_count = TARGET_RELATIVE_ERROR * true_ml / grid.voxel_ml
        for _ in range(4):  # Iterate, because not every voxel within the HU threshold is measured as fat.
            if voxel_count >= len(sorted_depths_mm) or (depth_mm := sorted_depths_mm[int(voxel_count)]) > MAX_DEPTH_MM:
                break
            perturbed_mask = true_mask.replace_box(box, np.where(required_depth_mm <= depth_mm, sign > 0, mask))
            relative_error = measure_fat_ml(case, perturbed_mask) / true_ml - 1
            if abs(abs(relative_error) - TARGET_RELATIVE_ERROR) < 0.002:
                return InjectedError(error_type, perturbed_mask, center_mm, float(depth_mm), relative_error)
            voxel_count *= TARGET_RELATIVE_ERROR / max(abs(relative_error), 0.005)
    return None


def _compute_surface_distances(mask, grid, center_mm, ellipsoid_matrix, sign):
    """Return two arrays for the voxels on the side of the surface of `mask` that `sign` selects.

    They hold each voxel's distance to the surface, and the squared normalized radius of its nearest surface point in
    the ellipsoid given by `center_mm` and `ellipsoid_matrix`.
    """
    strides = np.maximum(1, np.rint(1 / grid.spacing_mm)).astype(int)
    coarse_mask = mask[:: strides[0], :: strides[1], :: strides[2]]
    distance_mm, nearest_indices = ndimage.distance_transform_edt(
        coarse_mask != (sign > 0), grid.spacing_mm * strides, return_indices=True
    )
    squared_radius = np.square(
        (grid.to_lps(np.moveaxis(nearest_indices, 0, -1) * strides) - center_mm) @ ellipsoid_matrix
    ).sum(axis=-1)
    fields = (
        ndimage.gaussian_filter(field, 1.2 / (grid.spacing_mm * strides)) for field in (distance_mm, squared_radius)
    )
    return [
        ndimage.affine_transform(field.astype(np.float32), 1 / strides, 0, mask.shape, order=1, mode="nearest")
        for field in fields
    ]


def simulate_stroke(case, perturbed_mask, rng, excluded_normal=None, jitter_mm=0.3):
    """Simulate a stroke along the true contour through the center of the error, and return it with the view normal.

    The stroke is drawn in the view that is most nearly perpendicular to the surface.

    Args:
        case: The case with the true pericardium.
        perturbed_mask: The pericardium with the error.
        rng: The generator of the jitter.
        excluded_normal: The normal of a view that must not be used, such as that of the previous stroke.
        jitter_mm: The standard deviation of the simulated hand tremor.
    """
    grid = case.scan.ct.grid
    true_mask = case.segmentation.pericardium
    visible_mask = perturbed_mask.select_slices(case.delineation.lower_slice, case.delineation.upper_slice)
    difference_mask = (true_mask - visible_mask) | (visible_mask - true_mask)
    mislabeled_fat = difference_mask.mask & STANDARD_WINDOW.contains_hu(case.scan.ct.voxels[difference_mask.box])
    surface = RadialSurface.from_mask(case.delineation.pericardium_mask, grid, 96).smooth_radii(2)
    surface_mm = surface.points_mm.reshape(-1, 3)
    mislabeled_points_mm = grid.crop_to_box(difference_mask.box).to_lps(np.argwhere(mislabeled_fat)[::3])
    projected_points_mm = surface_mm[KDTree(surface_mm).query(mislabeled_points_mm)[1]]
    neighbor_counts = KDTree(projected_points_mm[::5]).query_ball_point(projected_points_mm, 18, return_length=True)
    error_center_mm = projected_points_mm[
        np.linalg.norm(projected_points_mm - projected_points_mm[neighbor_counts.argmax()], axis=1) < 25
    ].mean(axis=0)
    patch_points_mm = surface_mm[np.linalg.norm(surface_mm - error_center_mm, axis=1) < 15]
    surface_normal = np.linalg.eigh(np.cov(patch_points_mm.T))[1][:, 0]
    planes = [
        ViewPlane.from_slice(grid, axis, round(index)) for axis, index in enumerate(grid.to_index(error_center_mm))
    ]
    planes = [plane for plane in planes if excluded_normal is None or abs(plane.normal @ excluded_normal) < 0.9]
    plane = min(planes, key=lambda plane: abs(plane.normal @ surface_normal))
    true_outline = trace_outline(true_mask, grid, plane)
    perturbed_outline = trace_outline(visible_mask, grid, plane)
    true_outline = np.roll(
        true_outline, len(true_outline) // 2 - KDTree(true_outline).query(plane.from_lps(error_center_mm))[1], axis=0
    )
    is_deviating = KDTree(perturbed_outline).query(true_outline)[0] > 0.8
    is_deviating[len(true_outline) // 2] = True
    run_labels, _ = ndimage.label(ndimage.binary_dilation(is_deviating, iterations=12))
    stroke = true_outline[run_labels == run_labels[len(true_outline) // 2]]
    jitter = ndimage.gaussian_filter1d(rng.normal(size=stroke.shape), 4, axis=0)
    return plane.to_lps(stroke + jitter * jitter_mm / jitter.std()), plane.normal


def iter_stroke_corrections(case, perturbed_mask, rng):
    """Yield `perturbed_mask` after one simulated stroke, and after a second stroke in another view.

    `case` and `rng` are as in `simulate_stroke`.
    """
    delineation = replace(case.delineation, pericardium_mask=perturbed_mask)
    normal = None
    for _ in range(2):
        stroke_mm, normal = simulate_stroke(case, delineation.pericardium_mask, rng, normal)
        delineation = apply_stroke(case.measure_delineation(delineation), stroke_mm, normal)
        yield delineation.pericardium_mask
