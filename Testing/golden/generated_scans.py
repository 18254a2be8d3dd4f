"""Input files for the golden cases, built without the library so that a change to it cannot change them.

Noise comes from `RandomState`, whose stream numpy keeps fixed between releases.
"""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import ExplicitVRLittleEndian, PositronEmissionTomographyImageStorage, generate_uid
from scipy import ndimage

ABDOMEN_SHAPE = (16, 150, 190)
ABDOMEN_SPACING_MM = (3.0, 2.0, 2.0)
SUV_PER_STORED_UNIT = 0.001


def write_noisy_copy(source_path, output_path, *, noise_hu):
    """Write the scan at `source_path` with added band-pass noise whose standard deviation is `noise_hu`."""
    source_image = sitk.ReadImage(source_path)
    voxels = sitk.GetArrayFromImage(source_image)
    pixels_per_mm = np.array([0, 1, 1]) / source_image.GetSpacing()[0]
    noise = ndimage.gaussian_filter(np.random.RandomState(0).standard_normal(voxels.shape), 0.4 * pixels_per_mm)
    noise -= ndimage.gaussian_filter(noise, pixels_per_mm)
    noisy_image = sitk.GetImageFromArray(np.rint(voxels + noise_hu * noise / noise.std()).astype(np.int16))
    noisy_image.CopyInformation(source_image)
    sitk.WriteImage(noisy_image, output_path)


def write_abdomen_ct(output_path):
    """Write a lumbar CT with three fat compartments, muscle, organs, a vertebra and a depot of brown fat."""
    outer_wall = _make_ellipse(0, 0, 100, 145)
    cavity = _make_ellipse(0, 0, 90, 127)
    layers = [
        (_make_ellipse(0, 0, 132, 182), 10),  # Skin
        (_make_ellipse(0, 0, 130, 180), -100),  # Subcutaneous fat
        (outer_wall, 45),
        (cavity, -95),  # Visceral fat
        (_make_ellipse_pair(15, 82, 22, 18) | _make_ellipse_pair(-50, 30, 14, 14), 50),  # Kidneys and bowel
        (outer_wall & _make_ellipse(85, 0, 36, 85) | _make_ellipse_pair(34, 37, 19, 17), 45),  # Back muscles, psoas
        (_make_ellipse_pair(78, 25, 6, 10), -100),  # Intermuscular fat
        (_make_ellipse(25, 0, 17, 21) | _make_ellipse(52, 0, 18, 20) | _make_ellipse(72, 0, 16, 4), 300),  # Vertebra
        (_make_ellipse(50, 0, 8, 10), 20),  # Spinal canal
    ]
    voxels = np.full(ABDOMEN_SHAPE, -1000.0)
    for mask, value_hu in layers:
        voxels[mask] = value_hu
    random_state = np.random.RandomState(0)
    voxels = ndimage.gaussian_filter(voxels, (0, 0.5, 0.5)) + random_state.normal(0, 10, ABDOMEN_SHAPE)
    depot_mask = _make_depot_mask()
    voxels[depot_mask] = random_state.normal(-75, 28, depot_mask.sum())
    image = sitk.GetImageFromArray(np.rint(voxels).astype(np.int16))
    image.SetSpacing(ABDOMEN_SPACING_MM[::-1])
    sitk.WriteImage(image, output_path)


def write_abdomen_pet(output_directory):
    """Write the DICOM PET of `write_abdomen_ct`, with uptake in the depot of brown fat and in one kidney."""
    suv = 0.7 * _make_ellipse(0, 0, 132, 182) + 6 * _make_depot_mask() + 9 * _make_sphere(15, 82, 13)
    stored_values = np.rint(ndimage.gaussian_filter(suv, (1, 1.5, 1.5)) / SUV_PER_STORED_UNIT).astype(np.uint16)
    tracer = pydicom.Dataset()
    tracer.Radiopharmaceutical = "Fluorodeoxyglucose"
    tracer.RadionuclideHalfLife = 6586.2
    series_attributes = {
        "SOPClassUID": PositronEmissionTomographyImageStorage,
        "Modality": "PT",
        "PatientWeight": 80,
        "StudyDate": "20240131",
        "StudyInstanceUID": generate_uid(entropy_srcs=["study"]),
        "SeriesInstanceUID": generate_uid(entropy_srcs=["series"]),
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": list(ABDOMEN_SPACING_MM[1:]),
        "SliceThickness": ABDOMEN_SPACING_MM[0],
        "Units": "GML",
        "DecayCorrection": "START",
        "CorrectedImage": ["ATTN", "DECY"],
        "RescaleIntercept": 0,
        "RescaleSlope": SUV_PER_STORED_UNIT,
        "RadiopharmaceuticalInformationSequence": [tracer],
    }
    output_directory.mkdir()
    for slice_index, pixels in enumerate(stored_values):
        dataset = pydicom.Dataset()
        dataset.update(series_attributes)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
        dataset.SOPInstanceUID = generate_uid(entropy_srcs=[str(slice_index)])
        dataset.ImagePositionPatient = [0, 0, slice_index * ABDOMEN_SPACING_MM[0]]
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.save_as(output_directory / f"{slice_index}.dcm", enforce_file_format=True)


def _get_coordinates_mm():
    """Return the z, y and x coordinates of the voxels, relative to the centre of the volume."""
    axes = zip(np.indices(ABDOMEN_SHAPE, sparse=True), ABDOMEN_SHAPE, ABDOMEN_SPACING_MM, strict=True)
    return [(indices - size // 2) * spacing_mm for indices, size, spacing_mm in axes]


def _make_ellipse(center_y_mm, center_x_mm, radius_y_mm, radius_x_mm):
    _, y, x = _get_coordinates_mm()
    is_inside = ((y - center_y_mm) / radius_y_mm) ** 2 + ((x - center_x_mm) / radius_x_mm) ** 2 <= 1
    return np.broadcast_to(is_inside, ABDOMEN_SHAPE)


def _make_ellipse_pair(center_y_mm, center_x_mm, *radii_mm):
    return _make_ellipse(center_y_mm, center_x_mm, *radii_mm) | _make_ellipse(center_y_mm, -center_x_mm, *radii_mm)


def _make_sphere(center_y_mm, center_x_mm, radius_mm):
    z, y, x = _get_coordinates_mm()
    return z**2 + (y - center_y_mm) ** 2 + (x - center_x_mm) ** 2 <= radius_mm**2


def _make_depot_mask():
    return _make_sphere(0, 162, 13)
