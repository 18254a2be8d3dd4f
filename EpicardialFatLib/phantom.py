"""A synthetic chest CT with a known volume of epicardial fat.

The pericardium is an ellipsoid and the myocardium a smaller one inside it, so the volume of fat between them follows
from their semi-axes. The other structures only make the image resemble a chest.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .images.geometry.cropped_mask import CroppedMask
from .images.geometry.volume import Array, Grid, Mask, Volume
from .images.scan import Scan

# The axis order is superior, posterior, left.
PERICARDIUM_SEMI_AXES_MM = np.array([52.0, 50.0, 64.0])
MYOCARDIUM_SEMI_AXES_MM = np.array([48.5, 46.5, 60.0])
MYOCARDIUM_OFFSET_MM = np.array([-1.0, 1.0, 0.0])
HEART_CENTER_MM = np.array([0.0, -22.0, 18.0])
HEART_ROTATION_RAD = np.radians(-35)  # The apex points anteriorly and to the left.
PHANTOM_FAT_ML = float(4 / 3 * np.pi * (PERICARDIUM_SEMI_AXES_MM.prod() - MYOCARDIUM_SEMI_AXES_MM.prod()) / 1000)
PHANTOM_AIR_HU = -1000
PHANTOM_LUNG_HU = -820
PHANTOM_FAT_HU = -95
PHANTOM_PERICARDIUM_HU = 0
PHANTOM_MUSCLE_HU = 42
PHANTOM_LIVER_HU = 58
PHANTOM_BONE_HU = 450


@dataclass(frozen=True)
class Phantom:
    scan: Scan
    pericardium: CroppedMask


def create_thorax_phantom(
    *, pixel_mm: float = 0.7, slice_spacing_mm: float = 2.5, noise_hu: float = 10, field_of_view_mm: float = 320
) -> Phantom:
    """Create a phantom scan and its true pericardium mask. The noise is seeded, so the result is reproducible.

    Args:
        pixel_mm: The in-plane pixel spacing.
        slice_spacing_mm: The distance between slices.
        noise_hu: The approximate standard deviation of the noise.
        field_of_view_mm: The width of the image. Below 240 mm, the image is centered on the heart.
    """
    spacing_mm = np.array([slice_spacing_mm, pixel_mm, pixel_mm])
    shape = tuple(int(size) for size in np.array([170, min(field_of_view_mm, 240), field_of_view_mm]) / spacing_mm)
    center_mm = np.zeros(3) if field_of_view_mm >= 240 else HEART_CENTER_MM
    z, y, x = (
        np.asarray((index - size / 2) * step + center, np.float32)
        for index, size, step, center in zip(np.indices(shape, sparse=True), shape, spacing_mm, center_mm, strict=True)
    )

    def create_ellipsoid(ellipsoid_center_mm: tuple[float, ...], semi_axes_mm: tuple[float, ...]) -> Mask:
        axes = zip((z, y, x), ellipsoid_center_mm, semi_axes_mm, strict=True)
        return np.asarray(sum(((position - center) / semi_axis) ** 2 for position, center, semi_axis in axes) <= 1)

    def create_cylinder(posterior_mm: float, left_mm: float, *radii_mm: float) -> Mask:
        return np.broadcast_to(
            ((y - posterior_mm) / radii_mm[0]) ** 2 + ((x - left_mm) / radii_mm[-1]) ** 2 <= 1, shape
        )

    def create_heart_ellipsoid(semi_axes_mm: Array, offset_mm: Array | float = 0) -> Mask:
        superior, posterior, left = (
            position - float(center) for position, center in zip((z, y, x), HEART_CENTER_MM + offset_mm, strict=True)
        )
        cos = float(np.cos(HEART_ROTATION_RAD))
        sin = float(np.sin(HEART_ROTATION_RAD))
        in_plane = ((posterior * cos - left * sin) / semi_axes_mm[1]) ** 2 + (
            (posterior * sin + left * cos) / semi_axes_mm[2]
        ) ** 2
        return np.asarray(in_plane <= 1 - (superior / semi_axes_mm[0]) ** 2)

    chest_mask = create_cylinder(0, 0, 88, 128)
    pericardium_mask = create_heart_ellipsoid(PERICARDIUM_SEMI_AXES_MM)
    rib_mask = create_cylinder(0, 0, 96, 137) & ~create_cylinder(0, 0, 90, 130) & ((z + 0.3 * y) % 26 < 11)
    layers = [
        (create_cylinder(0, 0, 114, 155), PHANTOM_FAT_HU),
        (create_cylinder(0, 0, 102, 143), PHANTOM_MUSCLE_HU),
        (chest_mask, PHANTOM_LUNG_HU),
        (
            chest_mask
            & (
                create_cylinder(5, 3, 95, 20)
                | create_heart_ellipsoid(PERICARDIUM_SEMI_AXES_MM + 4)
                | create_ellipsoid((-50, -50, 30), (35, 45, 65))
            ),
            PHANTOM_FAT_HU,
        ),
        (chest_mask & create_ellipsoid((-105, 0, 55), (52, 95, 85)), PHANTOM_FAT_HU),
        (
            chest_mask
            & (create_ellipsoid((-108, -5, -45), (66, 100, 95)) | create_ellipsoid((-95, 0, 60), (36, 45, 40))),
            PHANTOM_LIVER_HU,
        ),
        # The descending aorta and the esophagus.
        (create_cylinder(48, 24, 12) | create_cylinder(38, 2, 6, 9), PHANTOM_MUSCLE_HU),
        # The great vessels. A real pericardium extends superiorly around them, so there is no fat between them here.
        (
            (
                create_cylinder(-22, -2, 16)
                | create_cylinder(-28, 28, 13)
                | create_cylinder(-8, -24, 9)
                | create_cylinder(-16, 8, 24, 27)
            )
            & (z > 30),
            PHANTOM_MUSCLE_HU,
        ),
        # The dome of the diaphragm, on which the heart rests.
        (create_ellipsoid((-66, -20, 15), (22, 45, 55)), PHANTOM_LIVER_HU),
        (create_ellipsoid((62, 4, 5), (11, 11, 60)), PHANTOM_MUSCLE_HU),
        (create_cylinder(22, -2, 8) & (z > 66), PHANTOM_AIR_HU),
        (rib_mask | create_cylinder(70, 0, 17, 19) | create_cylinder(-93, 0, 6, 15), PHANTOM_BONE_HU),
        (create_heart_ellipsoid(PERICARDIUM_SEMI_AXES_MM + 1.2), PHANTOM_PERICARDIUM_HU),
        (pericardium_mask, PHANTOM_FAT_HU),
        (create_heart_ellipsoid(MYOCARDIUM_SEMI_AXES_MM, MYOCARDIUM_OFFSET_MM), PHANTOM_MUSCLE_HU),
    ]
    hu = np.full(shape, PHANTOM_AIR_HU, np.float32)
    for mask, tissue_hu in layers:
        hu[mask] = tissue_hu
    hu += np.random.default_rng(0).standard_normal(shape, np.float32) * (1.5 * noise_hu)
    hu = ndimage.gaussian_filter(hu, (0, 0.3 / pixel_mm, 0.3 / pixel_mm))  # Simulates the scanner's blur.
    return Phantom(
        Scan.from_volume(Volume(hu, Grid.create_axial(shape, spacing_mm))), CroppedMask.from_mask(pericardium_mask)
    )
