"""The atrioventricular and interventricular planes, which divide the fat by ventricle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.vectors import normalize_vectors
from ..images.geometry.volume import Array, Grid, Mask

# In LPS, for a heart that points to the left.
TYPICAL_APEX_DIRECTION = np.array([0.64, -0.62, -0.45])
TYPICAL_LEFT_VENTRICLE_DIRECTION = np.array([0.74, 0.66, 0.14])
MIN_NORMAL_COSINE = 0.35


@dataclass(frozen=True)
class CardiacPlanes:
    """Two planes, each a point and a unit normal in LPS. The normals point to the apex and into the left ventricle."""

    sulcus_mm: tuple[float, ...]  # The atrioventricular plane.
    to_apex: tuple[float, ...]
    septum_mm: tuple[float, ...]  # The interventricular plane.
    to_left: tuple[float, ...]

    @classmethod
    def from_points_and_normals(
        cls, atrioventricular: Sequence[ArrayLike], interventricular: Sequence[ArrayLike]
    ) -> "CardiacPlanes":
        """Create the planes from `atrioventricular` and `interventricular`, each a point and a normal of either sign.

        Raise `InputError` if their orientations are implausible, as when the two planes are swapped.
        """
        to_apex = _align_normal(
            atrioventricular[1], TYPICAL_APEX_DIRECTION, "The atrioventricular plane does not face the apex."
        )
        to_left = _align_normal(
            interventricular[1],
            TYPICAL_LEFT_VENTRICLE_DIRECTION,
            "The interventricular plane does not face the left ventricle.",
        )
        if abs(to_apex @ to_left) > 0.8:
            raise InputError("The atrioventricular and interventricular planes are nearly parallel.")
        return cls(
            *(
                tuple(np.asarray(vector, float).tolist())
                for vector in (atrioventricular[0], to_apex, interventricular[0], to_left)
            )
        )


@dataclass(frozen=True)
class VentricularMasks:
    """The part of a mask on the apical side of the atrioventricular plane, and its left and right parts."""

    combined: CroppedMask
    left: CroppedMask
    right: CroppedMask


def split_by_ventricle(fat: CroppedMask, grid: Grid, planes: CardiacPlanes) -> VentricularMasks:
    """Divide `fat`, a mask on `grid`, by `planes`. Each voxel is assigned by the position of its center."""
    ventricular_fat = CroppedMask(
        fat.box, fat.mask & _compute_half_space_mask(grid.crop_to_box(fat.box), planes.sulcus_mm, planes.to_apex)
    )
    left_mask = ventricular_fat.mask & _compute_half_space_mask(
        grid.crop_to_box(fat.box), planes.septum_mm, planes.to_left
    )
    return VentricularMasks(
        ventricular_fat, CroppedMask(fat.box, left_mask), CroppedMask(fat.box, ventricular_fat.mask & ~left_mask)
    )


def compute_plane_distances_mm(grid: Grid, point_mm: ArrayLike, normal: ArrayLike) -> Array:
    """Return the signed distance of each voxel of `grid` from the plane through `point_mm` with the unit `normal`."""
    return np.asarray(np.add(*_compute_distance_terms(grid, point_mm, normal)))


def _compute_half_space_mask(grid: Grid, point_mm: ArrayLike, normal: ArrayLike) -> Mask:
    """Return where `compute_plane_distances_mm` is positive, without allocating a float per voxel."""
    slice_term, in_plane_term = _compute_distance_terms(grid, point_mm, normal)
    return np.asarray(in_plane_term > -slice_term)


def _compute_distance_terms(grid: Grid, point_mm: ArrayLike, normal: ArrayLike) -> tuple[Array, Array]:
    """Return a per-slice term and an in-plane term, whose broadcast sum is the signed distance from the plane."""
    slopes = np.asarray(normal) @ grid.steps_mm
    z, y, x = (
        np.float32(slope) * index
        for slope, index in zip(slopes, np.indices(grid.shape, np.float32, sparse=True), strict=True)
    )
    return z, y + x + np.float32((grid.origin_mm - point_mm) @ np.asarray(normal))


def validate_planes(planes: CardiacPlanes, pericardium_mask: CroppedMask, grid: Grid) -> None:
    """Raise `InputError` unless `planes` divide `pericardium_mask`, a mask on `grid`, into plausible fractions."""
    ventricles = split_by_ventricle(pericardium_mask, grid, planes)
    if not 0.1 < ventricles.combined.count_voxels() / max(1, pericardium_mask.count_voxels()) < 0.95:
        raise InputError("The atrioventricular plane misses the heart.")
    if not 0.05 < ventricles.left.count_voxels() / ventricles.combined.count_voxels() < 0.95:
        raise InputError("The interventricular plane misses the ventricles.")


def estimate_initial_planes(pericardium_mask: CroppedMask, grid: Grid) -> CardiacPlanes:
    """Estimate planes from `pericardium_mask`, a mask on `grid`, and the typical orientation of a heart.

    They are a starting point for a reader, and are never used for a measurement.
    """
    strides = np.maximum(1, 3 // grid.spacing_mm).astype(int)
    points_mm = grid.crop_to_box(pericardium_mask.box).to_lps(
        np.argwhere(pericardium_mask.mask[:: strides[0], :: strides[1], :: strides[2]]) * strides
    )
    center_mm = points_mm.mean(axis=0)
    axial_offsets_mm = (points_mm - center_mm) @ TYPICAL_APEX_DIRECTION
    apex_mm = points_mm[axial_offsets_mm >= np.percentile(axial_offsets_mm, 97)].mean(axis=0)
    long_axis = normalize_vectors(normalize_vectors(apex_mm - center_mm) + TYPICAL_APEX_DIRECTION)
    to_left = normalize_vectors(
        TYPICAL_LEFT_VENTRICLE_DIRECTION - long_axis * (long_axis @ TYPICAL_LEFT_VENTRICLE_DIRECTION)
    )
    sulcus_mm = center_mm + long_axis * np.percentile((points_mm - center_mm) @ long_axis, 48)
    ventricular_points_mm = points_mm[(points_mm - sulcus_mm) @ long_axis > 0]
    ventricular_center_mm = ventricular_points_mm.mean(axis=0)
    septum_mm = ventricular_center_mm + to_left * np.percentile(
        (ventricular_points_mm - ventricular_center_mm) @ to_left, 45
    )
    # The 10 mm offset within the septal plane keeps the two planes' interaction handles apart.
    return CardiacPlanes.from_points_and_normals((sulcus_mm, long_axis), (septum_mm + 10 * long_axis, to_left))


def _align_normal(normal: ArrayLike, typical_direction: Array, error_message: str) -> Array:
    """Return the unit `normal` with the sign that points along `typical_direction`, or raise if they diverge."""
    direction = normalize_vectors(np.asarray(normal, float))
    if not abs(direction @ typical_direction) >= MIN_NORMAL_COSINE:
        raise InputError(error_message)
    return np.asarray(direction * np.sign(direction @ typical_direction))
