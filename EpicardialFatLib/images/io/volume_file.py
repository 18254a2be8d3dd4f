"""Reading and writing NIfTI, NRRD and MetaImage files."""

import math
import re
import struct
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import SimpleITK as sitk

from ...errors import InputError
from ...flags import Flag
from ..geometry.itk import from_itk, get_image_grid, is_same_grid, set_image_grid, to_itk
from ..geometry.tilt import correct_tilt
from ..geometry.volume import Grid, Volume
from ..scan import check_volume_size
from .compression import verify_checksum
from .detached_data import find_data_files, read_nrrd_header
from .file_names import to_long_path
from .itk_files import DAMAGED_FILE_MESSAGE, get_volume_extension, open_image_reader, write_image
from .nifti_header import NiftiHeader, is_nifti_2

_MAX_DEFLATE_RATIO = 1032


@dataclass(frozen=True)
class FileGeometry:
    """The grids that a file defines for its voxels. A NIfTI file's sform and qform can disagree."""

    preferred_grid: Grid
    itk_grid: Grid  # The grid that Slicer displays.
    sform: Grid | None = None
    qform: Grid | None = None

    @property
    def grids(self) -> list[Grid]:
        return [grid for grid in (self.preferred_grid, self.itk_grid, self.sform, self.qform) if grid]


def get_volume_name(path: Path) -> str | None:
    """Return the name of `path` without its extension, or None if it is not a volume file."""
    return path.name[: -len(extension)] if (extension := get_volume_extension(path)) else None


def read_volume(path: Path, *, phase_index: int | None = None, grid: Grid | None = None) -> Volume:
    """Read the CT at `path`, and correct any gantry tilt. `phase_index` selects the phase of a 4D file.

    `grid` is the grid of a saved segmentation. If it is one of the file's grids, it is used without tilt correction.
    """
    volume = from_itk(read_image(path, phase_index=phase_index))
    if grid and any(is_same_grid(grid, file_grid) for file_grid in read_geometry(path).grids):
        return Volume(volume.voxels, grid)
    return correct_tilt(volume)


def read_image(path: Path, *, phase_index: int | None = None) -> sitk.Image:
    """Read the file at `path` as a 3D image with its metadata. A 4D file requires a zero-based `phase_index`."""
    _reject_nifti_2(path)
    with open_image_reader(path) as reader:
        size = get_image_grid(reader).shape[::-1] + reader.GetSize()[3:]
        phase_count = _get_phase_count(path, reader)
        nifti_header = _read_nifti_header(path)
        stored_shape = (*size, reader.GetNumberOfComponents())
        # Only NIfTI is read one phase at a time.
        check_volume_size((*size[:3], stored_shape[-1]) if nifti_header else stored_shape)
        if math.prod(size[4:]) > 1:
            raise InputError(f"The image has {len(size)} dimensions; a 3D or 4D volume is needed.")
        if phase_index is None and math.prod(size[3:]) > 1:
            raise InputError(f"The image is 4D, with {phase_count} phases; save the phase to use as a 3D volume.")
        if phase_index is not None and not 0 <= phase_index < phase_count:
            raise InputError(f"The image has no phase {phase_index + 1}, only {phase_count}.")
        value_count = math.prod(stored_shape)
        if nifti_header.is_truncated(path, value_count) if nifti_header else _is_too_short(path, reader, value_count):
            raise InputError(DAMAGED_FILE_MESSAGE)
        if len(size) > 3:
            reader.SetExtractIndex([0, 0, 0, phase_index or 0] + [0 for _ in size[4:]])
            reader.SetExtractSize([*size[:3]] + [0 for _ in size[3:]])
        image: sitk.Image = reader.Execute()
        verify_checksum(path, sitk.GetArrayViewFromImage(image))
        geometry = _get_geometry(reader, nifti_header)
    if image.GetDimension() == 2:
        image = sitk.JoinSeries([image])
    if phase_index is not None and len(size) == 3 and phase_count > 1:
        image = sitk.VectorIndexSelectionCast(image, phase_index)
    if nifti_header:
        set_image_grid(image, geometry.preferred_grid)
    return image


def read_grid(path: Path) -> Grid:
    """Read the preferred grid from the header of the file at `path`."""
    return read_geometry(path).preferred_grid


def read_header_flags(path: Path) -> tuple[str, ...]:
    """Return the keys of `SCAN_FLAG_MESSAGES` that apply to the header of the file at `path`.

    A damaged header gives no flags; it is reported when the voxels are read.
    """
    with suppress(InputError, OSError, EOFError, zlib.error, struct.error):
        if (nifti_header := _read_nifti_header(path)) and nifti_header.has_spacing_conflict:
            return (Flag.SPACING_CONFLICT,)
    return ()


def read_geometry(path: Path) -> FileGeometry:
    """Read all the grids from the header of the file at `path`."""
    _reject_nifti_2(path)
    with open_image_reader(path, header_only=True) as reader:
        return _get_geometry(reader, _read_nifti_header(path))


def read_phase_count(path: Path) -> int:
    """Read the number of phases from the header of the file at `path`. A 3D image has one."""
    with open_image_reader(path, header_only=True) as reader:
        return _get_phase_count(path, reader)


def read_phase_names(path: Path) -> list[str]:
    """Return one name per phase of the file at `path`. An unreadable file has one phase.

    The names are empty strings unless Slicer saved the file as a sequence.
    """
    try:
        phase_count = read_phase_count(path)
        match = re.search(rb"^axis \d index values:=(.*)", read_nrrd_header(path), re.MULTILINE)
    except (InputError, OSError):
        return [""]
    names = [unquote(value) for value in match[1].split()] if match else []
    return names if len(names) == phase_count else ["" for _ in range(phase_count)]


def write_volume(path: Path, volume: Volume, metadata: Mapping[str, str] | None = None) -> None:
    """Write `volume` to `path`, with `metadata` as header fields."""
    write_image(to_itk(volume), path, metadata)


def _get_phase_count(path: Path, reader: sitk.ImageFileReader) -> int:
    """Return the number of phases. ITK reads those of a Slicer sequence as voxel components, like color channels."""
    if reader.GetDimension() > 3:
        return int(reader.GetSize()[3])
    is_sequence = re.search(rb"^kinds:.*\b(list|time)\b", read_nrrd_header(path), re.MULTILINE)
    return int(reader.GetNumberOfComponents()) if is_sequence else 1


def _is_too_short(path: Path, reader: sitk.ImageFileReader, value_count: int) -> bool:
    """Return whether the data is too small for `value_count` values, even if compressed.

    ITK would allocate the memory before reading.
    """
    declared_bytes = value_count * sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    file_bytes = sum(to_long_path(data_path).stat().st_size for data_path in find_data_files(path) or [path])
    return bool(declared_bytes > _MAX_DEFLATE_RATIO * file_bytes)


def _reject_nifti_2(path: Path) -> None:
    """Raise `InputError` if `path` is a NIfTI-2 file, which ITK would report as damaged."""
    with suppress(OSError, EOFError, zlib.error):
        if get_volume_extension(path).startswith(".nii") and is_nifti_2(path):
            raise InputError("The file is NIfTI-2, which is not supported; save it as NIfTI-1 or NRRD.")


def _read_nifti_header(path: Path) -> NiftiHeader | None:
    """Return the header if `path` has a NIfTI extension. Files converted from NIfTI can carry its metadata too."""
    if not get_volume_extension(path).startswith(".nii"):
        return None
    header = NiftiHeader.from_file(path)
    if not (header.sform or header.qform):
        raise InputError("The NIfTI file states no orientation, because it has neither a qform nor an sform.")
    return header


def _get_geometry(reader: sitk.ImageFileReader, nifti_header: NiftiHeader | None) -> FileGeometry:
    itk_grid = get_image_grid(reader)
    if nifti_header and reader.GetDimension() == 2:  # ITK drops the third axis, and with it the slice position.
        itk_grid = nifti_header.qform or nifti_header.sform or itk_grid
    return (
        FileGeometry(nifti_header.select_grid(itk_grid), itk_grid, nifti_header.sform, nifti_header.qform)
        if nifti_header
        else FileGeometry(itk_grid, itk_grid)
    )
