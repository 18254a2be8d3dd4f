"""Reading one structure from a third-party label image or segmentation."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..geometry.itk import from_itk
from ..geometry.volume import Array, Grid, Volume
from .mask_geometry import read_mask_image
from .segmentation_file import extract_label_mask, get_segment_labels

UNLABELED = 255
FAT_LABEL_VALUES = {0, 1, 2, 3, UNLABELED}  # Background, epicardial, mediastinal, undecided.
_STRUCTURE_NAMES = {"pericardium", "epicardial fat"}


@dataclass(frozen=True)
class LabelMasks:
    """The structure's mask and the mask of unlabeled voxels. Both are axial and on the file's grid."""

    mask: Volume
    unlabeled_mask: Volume | None = None
    note: str = ""


def read_labels(
    path: Path,
    segment_name: str,
    label_value: int | None = None,
    ignored_values: Collection[int] = (),
    *,
    scan: Path | Grid | None = None,
) -> LabelMasks:
    """Read the mask of one structure from the file at `path`.

    Args:
        path: A segmentation with named segments, or a plain label image.
        segment_name: The segment to read from a segmentation.
        label_value: The label to read from a plain label image. The default is its only label, or 1 if all its labels
            are in `FAT_LABEL_VALUES`.
        ignored_values: Labels that count as unlabeled, in addition to `UNLABELED`.
        scan: The volume file or the grid that the labels were made for, if known.
    """
    image = read_mask_image(path, scan)
    if segment_labels := {_normalize_name(name): label for name, label in get_segment_labels(image).items()}:
        if segment_label := select_segment(
            segment_labels, segment_name, is_other_structure=lambda name: name in _STRUCTURE_NAMES
        ):
            return LabelMasks(extract_label_mask(image, *segment_label).to_axial())
        raise InputError(f'The segmentation has no segment named "{segment_name}".')
    if image.GetNumberOfComponentsPerPixel() > 1:
        raise InputError("The image has several values per voxel, so it is not a label image.")
    labels = from_itk(image).to_axial()
    present_values = set(np.unique(labels.voxels[labels.voxels != 0]).tolist())
    if any(not float(value).is_integer() or value < 0 for value in present_values):
        raise InputError("The image holds fractions or negative values, so it is not a label image.")
    note = ""
    selected_value = find_single_label(labels.voxels) if label_value is None else label_value
    if selected_value is None:
        if not present_values <= FAT_LABEL_VALUES:
            raise InputError(f"The image has {len(present_values)} labels, and none was chosen.")
        note = "Of several labels, 1 was taken." if len(present_values - {UNLABELED}) > 1 else ""
        selected_value = 1
    unlabeled_values = list(present_values & {UNLABELED, *ignored_values} - {selected_value})
    return LabelMasks(
        Volume(labels.voxels == selected_value, labels.grid),
        Volume(np.isin(labels.voxels, unlabeled_values), labels.grid) if unlabeled_values else None,
        note,
    )


def select_segment(
    segment_labels: Mapping[str, tuple[int, int]],
    segment_name: str,
    *,
    is_other_structure: Callable[[str], bool],
    similar_name_pattern: str | None = None,
) -> tuple[int, int] | None:
    """Return the layer and label value of one structure's segment, or None if there is no unique match.

    The first rule that matches any segment applies: the name is `segment_name`; the name contains
    `similar_name_pattern`; it is the only segment. Names are stripped and converted to lower case first.

    Args:
        segment_labels: The layer and label value of each segment, by name.
        segment_name: The name of the structure.
        is_other_structure: Returns true for the name of an only segment that must not be selected.
        similar_name_pattern: A regular expression for other names of the structure.
    """
    segments = [(_normalize_name(name), label) for name, label in segment_labels.items()]
    matches = (
        [label for name, label in segments if name == segment_name.lower()]
        or [label for name, label in segments if similar_name_pattern and re.search(similar_name_pattern, name)]
        or [label for name, label in segments if len(segments) == 1 and not is_other_structure(name)]
    )
    return matches[0] if len(matches) == 1 else None


def find_single_label(voxels: Array) -> float | None:
    """Return the only nonzero value in `voxels`, 1 if there is none, or None if there are several."""
    max_value = float(voxels.max())
    if max_value and np.count_nonzero(voxels) != np.count_nonzero(voxels == max_value):
        return None
    return max_value or 1


def _normalize_name(segment_name: str) -> str:
    return segment_name.strip().lower()
