"""Abdominal phantoms with known fat compartments, and brown fat simulated in a real PET/CT."""

import shutil

import numpy as np
import pydicom
from scipy import ndimage

from EpicardialFatLib.body_fat.pet.pairing import find_pet_source
from EpicardialFatLib.body_fat.pet.suv import read_pet
from EpicardialFatLib.images.geometry.itk import resample_to_grid
from EpicardialFatLib.images.geometry.volume import Grid, Volume
from EpicardialFatLib.images.sources import find_sources

DEPOT_CENTERS = [(125, 133, 216), (117, 150, 107), (92, 133, 246)]  # Voxel indices in cervical and axillary fat.


def create_abdomen_phantom(
    *, subcutaneous_mm, pixel_mm=1.0, slice_count=12, noise_hu=15, gaps_degrees=(14, 10, 8), seed=0
):
    """Return an abdominal CT with arms, a table and bowel, and its true subcutaneous and visceral fat masks.

    Args:
        subcutaneous_mm: The anterior thickness of the subcutaneous fat.
        pixel_mm: The in-plane pixel spacing.
        slice_count: The number of 3 mm slices.
        noise_hu: The standard deviation of the added noise.
        gaps_degrees: The angular sizes of up to three gaps in the abdominal wall.
        seed: The seed of the noise and the bowel content.
    """
    grid = Grid.create_axial((slice_count, int(380 / pixel_mm), int(560 / pixel_mm)), (3, pixel_mm, pixel_mm))
    z, y, x = np.indices(grid.shape, np.float32, sparse=True)
    z = 3 * z
    y = y * pixel_mm - 185
    x = x * pixel_mm - 280
    angle_degrees = np.degrees(np.arctan2(y, x))
    rng = np.random.default_rng(seed)

    def create_ellipse(center_y_mm, center_x_mm, radius_y_mm, radius_x_mm):
        return np.broadcast_to(
            ((y - center_y_mm) / radius_y_mm) ** 2 + ((x - center_x_mm) / radius_x_mm) ** 2 <= 1, grid.shape
        )

    scale = 1 + subcutaneous_mm / 250 + z / 1500
    half_depth_mm = 85 * scale
    half_width_mm = 118 * scale
    flank_mm = subcutaneous_mm * 1.2
    skin, under_skin = (
        create_ellipse(0, 0, half_depth_mm + subcutaneous_mm + skin_mm, half_width_mm + flank_mm + skin_mm)
        for skin_mm in (2, 0)
    )
    outer_wall = create_ellipse(0, 0, half_depth_mm, half_width_mm)
    cavity = create_ellipse(0, 0, half_depth_mm - 7, half_width_mm - 11)
    wall_gaps = (
        sum(
            np.abs(angle_degrees - center_degrees) < size_degrees / 2
            for center_degrees, size_degrees in zip((-90, -150 + z / 4, 35), gaps_degrees, strict=False)
        )
        > 0
    )
    organs = (
        create_ellipse(62, 0, 32, 50) & outer_wall
        | create_ellipse(25, -62, 24, 19)
        | create_ellipse(25, 62, 24, 19)
        | create_ellipse(5, 8, 9, 9)
    )
    loop_centers_mm = [(-38 + z / 9, -55), (-48, -8), (-30, 42 - z / 7), (-8, -25)]
    bowel, lumen = (
        sum(create_ellipse(*center_mm, radius_mm, radius_mm) for center_mm in loop_centers_mm) > 0
        for radius_mm in (16, 13)
    )
    bowel_content = ndimage.gaussian_filter(
        rng.standard_normal(grid.shape, np.float32), (0, 1.5 / pixel_mm, 1.5 / pixel_mm)
    )
    arm_offset_mm = float(np.mean(half_width_mm)) + flank_mm + 38  # The arms touch the flanks.
    arms, arm_muscle, arm_bone = (
        create_ellipse(15, -arm_offset_mm, radius_mm, radius_mm)
        | create_ellipse(15, arm_offset_mm, radius_mm, radius_mm)
        for radius_mm in (40, 32, 11)
    )
    table_depth_mm = y - (half_depth_mm + subcutaneous_mm + 2)
    hu = np.full(grid.shape, -1000, np.float32)
    for mask, value_hu in [
        ((table_depth_mm > 0) & (table_depth_mm < 12) & (np.abs(x) < 200), 200),
        ((table_depth_mm > 2) & (table_depth_mm < 10) & (np.abs(x) < 197), -110),
        *[(arms, -100), (arm_muscle, 45), (arm_bone, 600)],
        *[(skin, 10), (under_skin, -102), (outer_wall & ~wall_gaps, 45), (cavity, -92)],
        *[
            (create_ellipse(-half_depth_mm - subcutaneous_mm / 2, 40, 2, 2), 40),
            (organs | bowel, 40),
            (create_ellipse(48, 0, 17, 20), 350),
        ],
    ]:
        hu[np.broadcast_to(mask, grid.shape)] = value_hu
    hu[lumen] = (-120 + 170 * bowel_content / bowel_content.std()).clip(-900, 40)[lumen]
    is_fat = (hu < -80) & ~lumen
    hu = ndimage.gaussian_filter(hu, (0, 0.5, 0.5)) + noise_hu * rng.standard_normal(grid.shape, np.float32)
    return Volume(np.rint(hu).astype(np.int16), grid), is_fat & under_skin & ~outer_wall, is_fat & outer_wall


def create_lumbar_phantom(*, slice_count=6, pixel_mm=1.0, noise_hu=10, organ_hu=50):
    """Return a lumbar CT and its true masks by segment name. No fat separates the liver from the abdominal wall.

    The CT has `slice_count` slices with a pixel spacing of `pixel_mm`, organs of `organ_hu` and noise of SD `noise_hu`.
    """
    grid = Grid.create_axial((slice_count, int(300 / pixel_mm), int(380 / pixel_mm)), (3, pixel_mm, pixel_mm))
    _, y, x = np.indices(grid.shape, np.float32, sparse=True)
    y = y * pixel_mm - 150
    x = x * pixel_mm - 190

    def create_ellipse(center_y_mm, center_x_mm, radius_y_mm, radius_x_mm, x_mm=None):
        x_mm = np.abs(x) if x_mm is None else x_mm  # By default, the ellipse is mirrored left to right.
        return np.broadcast_to(
            ((y - center_y_mm) / radius_y_mm) ** 2 + ((x_mm - center_x_mm) / radius_x_mm) ** 2 <= 1, grid.shape
        )

    outer_wall = create_ellipse(0, 0, 100, 145)
    cavity = create_ellipse(0, 0, 90, 127)
    labels = np.zeros(grid.shape, int)
    air, skin, subcutaneous, muscle, visceral, organ, intermuscular, bone, canal = range(9)
    for mask, label in [
        *[
            (create_ellipse(0, 0, 122, 172), skin),
            (create_ellipse(0, 0, 120, 170), subcutaneous),
            (outer_wall, muscle),
            (cavity, visceral),
        ],
        *[
            (create_ellipse(-20, -115, 38, 35, x) & cavity, organ),
            (create_ellipse(15, 82, 22, 18), organ),
            (create_ellipse(-50, 30, 14, 14), organ),
        ],
        *[(outer_wall & (y > 50) & (np.abs(x) < 80), muscle), (create_ellipse(34, 37, 19, 17), muscle)],
        *[(create_ellipse(78, 25, 6, 10), intermuscular), (create_ellipse(0, 136, 22, 2), intermuscular)],
        *[
            (create_ellipse(25, 0, 17, 21) | create_ellipse(52, 0, 18, 20) | create_ellipse(72, 0, 16, 4), bone),
            (create_ellipse(50, 0, 8, 10), canal),
        ],
    ]:
        labels[mask] = label
    hu = np.zeros(9)
    hu[[air, skin, muscle, organ, bone, canal]] = -1000, 10, 45, organ_hu, 300, 20
    hu[[subcutaneous, visceral, intermuscular]] = -100
    hu = ndimage.gaussian_filter(hu[labels], (0, 0.5, 0.5)) + np.random.default_rng(0).normal(0, noise_hu, grid.shape)
    fat_labels = {"Visceral fat": visceral, "Subcutaneous fat": subcutaneous, "Intermuscular fat": intermuscular}
    true_masks = {
        name: labels == label for name, label in (fat_labels | {"Skeletal muscle": muscle, "Organs": organ}).items()
    }
    return Volume(np.rint(hu).astype(np.int16), grid), true_masks


def add_depots(ct, suv, centers, radius_mm, uptake):
    """Return the PET `suv` with simulated brown-fat depots, and the depots' mask on the grid of `ct`.

    A depot is the fat within `radius_mm` of one of the voxel indices `centers`. Its SUV rises by `uptake`, before a
    blur with a FWHM of 7 mm.
    """
    z, y, x = np.indices(ct.grid.shape, np.float32, sparse=True)
    depot_mask = np.zeros(ct.grid.shape, bool)
    spacing_mm = ct.grid.spacing_mm
    for center in centers:
        depot_mask |= (
            sum(
                ((indices - center_index) * step_mm) ** 2
                for indices, center_index, step_mm in zip((z, y, x), center, spacing_mm, strict=True)
            )
            <= radius_mm**2
        )
    depot_mask &= (ct.voxels >= -190) & (ct.voxels <= -30)
    blurred_depots = Volume(ndimage.gaussian_filter(depot_mask.astype(np.float32), 7 / 2.355 / spacing_mm), ct.grid)
    return Volume(suv.voxels + uptake * resample_to_grid(blurred_depots, suv.grid).voxels, suv.grid), depot_mask


def write_pet_ct_with_depots(directory, data_directory, pet_directory):
    """Write a real PET/CT to `directory` with three depots added to its PET DICOM files, and return their mask.

    The CT comes from `data_directory`, and the PET from `pet_directory`.
    """
    (directory / "pet").mkdir(parents=True)
    shutil.copyfile(data_directory / "chest/ct/acrin-nsclc-042.nii.gz", directory / "ct.nii.gz")
    source = find_pet_source(pet_directory / "acrin-nsclc-042")
    original_suv = read_pet(source).suv
    modified_suv, depot_mask = add_depots(
        find_sources([directory / "ct.nii.gz"])[0].read().ct, original_suv, DEPOT_CENTERS, radius_mm=12, uptake=7
    )
    datasets = sorted(map(pydicom.dcmread, source.paths), key=lambda dataset: dataset.ImagePositionPatient[2])
    for slice_index, (dataset, original_slice, modified_slice) in enumerate(
        zip(datasets, original_suv.voxels, modified_suv.voxels, strict=True)
    ):
        activity = modified_slice * (dataset.pixel_array.max() * dataset.RescaleSlope / original_slice.max())
        dataset.RescaleSlope = f"{activity.max() / 32000:.6f}"
        dataset.PixelData = np.rint(activity / dataset.RescaleSlope).astype("<i2").tobytes()
        dataset.save_as(directory / f"pet/{slice_index}.dcm")
    return depot_mask
