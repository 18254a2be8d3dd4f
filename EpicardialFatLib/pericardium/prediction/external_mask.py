"""Finding and reading a pericardium mask that another tool produced."""

import glob
import os
import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ...images.geometry.cropped_mask import CroppedMask
from ...images.geometry.itk import from_itk
from ...images.geometry.volume import Array, Grid, Volume
from ...images.io.itk_files import VOLUME_EXTENSIONS, get_volume_extension
from ...images.io.label_file import find_single_label, select_segment
from ...images.io.mask_geometry import read_mask_image
from ...images.io.nifti_header import NiftiHeader, read_first_bytes
from ...images.io.segmentation_file import extract_label_mask, get_segment_labels, resample_mask_to_grid
from ...images.io.volume_file import get_volume_name

BOA_PERICARDIUM_LABEL = 7  # In the Body and Organ Analysis tool's body_regions.nii.gz, formerly body-regions.nii.gz.
_KNOWN_MASK_STEMS = ("pericardium", "body_regions", "body-regions", "segmentation.seg")
_SIMILAR_NAME_PATTERN = "peri[ck]ard(?!.*(fat|fett|adip|effus))"
_CARET_LABEL_PATTERN = re.compile(rb'<Label Key="(\d+)"[^>]*><!\[CDATA\[(.*?)\]\]>')


def find_mask_file(mask_path: Path, case_id: str, scan_file: Path | None = None) -> Path:
    """Return `mask_path` if it is not a directory, or else the case's mask file in it.

    The mask is named after `case_id` or, if that identifies the scan, after the directory of `scan_file`.
    """
    if not mask_path.is_dir():
        return mask_path
    if path := _find_mask_by_name(mask_path, case_id):
        return path
    if (
        scan_file
        and (path := _find_mask_by_name(mask_path, scan_file.parent.name))
        and _is_identified_by_directory(scan_file)
    ):
        return path
    raise InputError("The directory of pericardium masks has none named after this case.")


def read_pericardium_mask(
    path: Path, grid: Grid, label: int | None = None, *, scan_file: Path | None = None, phase: int | None = None
) -> CroppedMask:
    """Read the pericardium mask at `path`, and resample it to the scan's axial `grid`.

    Args:
        path: A label image or a segmentation.
        grid: The axial grid of the scan.
        label: The pericardium's label value. By default it follows from the segment names or the file name, or is the
            only label.
        scan_file: The file that the scan was read from.
        phase: The zero-based index of the phase, for a 4D mask.
    """
    try:
        image = read_mask_image(path, scan_file if scan_file and get_volume_name(scan_file) else grid, phase)
    except InputError as error:
        raise InputError(f"The pericardium mask cannot be read. {error}") from error
    return resample_mask_to_scan(extract_label_mask(image, *_find_pericardium_label(path, image, label)), grid)


def resample_mask_to_scan(mask: Volume, grid: Grid) -> CroppedMask:
    """Resample the pericardium `mask`, which is boolean or has one label, to the axial `grid`."""
    if mask.voxels.dtype != bool:
        mask = Volume(mask.voxels == _require_single_label(mask.voxels), mask.grid)
    if not mask.voxels.any():
        raise InputError("The pericardium mask is empty.")
    resampled_mask = resample_mask_to_grid(grid, mask)
    if is_outside_scan(mask, resampled_mask, grid):
        raise InputError("The pericardium mask extends outside the scan, so it belongs to another scan.")
    return resampled_mask


def is_outside_scan(mask: Volume, resampled_mask: CroppedMask, grid: Grid) -> bool:
    """Return whether `resampled_mask` on `grid` has lost more than 10% of the volume of `mask`."""
    return bool(
        resampled_mask.count_voxels() * grid.voxel_ml < 0.9 * np.count_nonzero(mask.voxels) * mask.grid.voxel_ml
    )


def _find_mask_by_name(directory: Path, name: str) -> Path | None:
    stems = name, f"{name}.seg", *(f"{name}/{mask_stem}" for mask_stem in _KNOWN_MASK_STEMS)
    return next(
        filter(os.path.isfile, (directory / (stem + extension) for stem in stems for extension in VOLUME_EXTENSIONS)),
        None,
    )


def _is_identified_by_directory(scan_file: Path) -> bool:
    """Return whether the name of the directory of `scan_file` identifies that scan alone.

    It does for P1/ct.nii.gz, but not for P1/before.nii.gz next to after.nii.gz, nor for P1/CT/ct.nii.gz if P2/CT
    exists.
    """
    directory = scan_file.parent
    volume_names = (get_volume_name(path) for path in directory.iterdir() if not path.name.startswith("."))
    if [name for name in volume_names if name and name not in _KNOWN_MASK_STEMS] != [get_volume_name(scan_file)]:
        return False
    return len(list(directory.parent.parent.glob(f"*/{glob.escape(directory.name)}/"))) <= 1


def _find_pericardium_label(path: Path, image: sitk.Image, label: int | None) -> tuple[int, float]:
    """Return the layer and the label value of the pericardium in `image`, which was read from `path`."""
    if label is not None:
        return 0, label
    if segment_labels := get_segment_labels(image) or _read_nifti_labels(path):
        if segment_label := select_segment(
            segment_labels,
            "Pericardium",
            is_other_structure=lambda name: "fat" in name,
            similar_name_pattern=_SIMILAR_NAME_PATTERN,
        ):
            return segment_label
        raise InputError('The segmentation has no single segment named "Pericardium".')
    if re.search(r"body[-_]regions", path.name.lower()):
        return 0, BOA_PERICARDIUM_LABEL
    return 0, _require_single_label(from_itk(image).voxels)


def _require_single_label(voxels: Array) -> float:
    if (label_value := find_single_label(voxels)) is None:
        raise InputError("The mask has several labels; select the pericardium's with --pericardium-label.")
    return label_value


def _read_nifti_labels(path: Path) -> dict[str, tuple[int, int]]:
    """Read the labels by name from TotalSegmentator's NIfTI header extension, which ITK skips."""
    if not get_volume_extension(path).startswith(".nii"):
        return {}
    header = read_first_bytes(path, NiftiHeader.from_file(path).voxel_offset)
    return {name.decode(errors="replace"): (0, int(key)) for key, name in _CARET_LABEL_PATTERN.findall(header)}
