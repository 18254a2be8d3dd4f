"""Opening and writing volume files with SimpleITK, including those whose path or axes it would reject."""

import gzip
import math
import os
import shutil
import struct
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO

import SimpleITK as sitk

from ...errors import InputError
from ..geometry.itk import use_c_numeric_locale
from ..scan import check_volume_size
from .detached_data import MAX_HEADER_BYTES, NRRD_EXTENSIONS, parse_detached_header
from .file_names import to_long_path
from .itk_paths import create_itk_directory, to_itk_path

VOLUME_EXTENSIONS = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
DAMAGED_FILE_MESSAGE = "The file is truncated, damaged or not an image."
MISSING_DATA_FILE_MESSAGE = "The data file that the header names is missing."
MAX_PHASES = 1000  # Also limits the components per voxel, which is how ITK reads a NRRD sequence.
_SFORM_PERMISSIVE_VARIABLE = "ITK_NIFTI_SFORM_PERMISSIVE"
_nrrd_lock = threading.RLock()


def get_volume_extension(path: Path) -> str:
    """Return the extension of `path` in lower case, or an empty string if it is not a volume file's."""
    return next((extension for extension in VOLUME_EXTENSIONS if path.name.lower().endswith(extension)), "")


@contextmanager
def open_image_reader(path: Path, *, header_only: bool = False) -> Iterator[sitk.ImageFileReader]:
    """Yield a reader that has read the header of `path`. Read errors, also inside the block, become `InputError`.

    With `header_only`, the reader may refer to a truncated copy of the file, and must not be executed.
    """
    reader = sitk.ImageFileReader()
    try:
        with (
            use_c_numeric_locale(),
            _get_format_lock(path),
            _provide_itk_path(to_long_path(path), header_only=header_only) as itk_path,
            _read_image_information(reader, itk_path),
        ):
            check_volume_size((*reader.GetSize(), 1)[:3])
            if (phase_count := math.prod(reader.GetSize()[3:]) * reader.GetNumberOfComponents()) > MAX_PHASES:
                raise InputError(
                    f"The image has {phase_count:,} phases or components, more than the limit of {MAX_PHASES:,}."
                )
            yield reader
    except FileNotFoundError as error:
        raise InputError("The file is missing, or is a broken link.") from error
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile, struct.error) as error:
        raise InputError(DAMAGED_FILE_MESSAGE) from error


def copy_content(source: IO[bytes], target: Path, *, header_only: bool = False) -> None:
    """Copy the open file `source` to `target`; with `header_only`, at most `MAX_HEADER_BYTES` of it."""
    with target.open("wb") as file:
        if header_only:
            file.write(source.read(MAX_HEADER_BYTES))
        else:
            shutil.copyfileobj(source, file)


@use_c_numeric_locale()
def write_image(image: sitk.Image, path: Path, metadata: Mapping[str, str] | None = None) -> None:
    """Write `image` to `path` with compression, after adding `metadata` to its header fields.

    If SimpleITK cannot use `path`, the file is written to a temporary directory and copied.
    """
    for key, value in (metadata or {}).items():
        image.SetMetaData(key, value)
    # ITK would interpret a name with "%" as a pattern of numbered data files.
    if (itk_path := to_itk_path(path)) and "%" not in itk_path:
        _write_compressed(image, Path(itk_path), path.name)
        return
    with create_itk_directory() as directory:
        temporary_path = directory / f"image{get_volume_extension(path)}"
        _write_compressed(image, temporary_path, path.name)
        if detached_data := parse_detached_header(temporary_path):
            data_name = path.stem + detached_data.paths[0].name.removeprefix("image")
            shutil.copyfile(detached_data.paths[0], path.with_name(data_name))
            temporary_path.write_bytes(detached_data.format_header([data_name]))
        shutil.copyfile(temporary_path, path)


def _write_compressed(image: sitk.Image, path: Path, display_name: str) -> None:
    try:
        with _get_format_lock(path):
            sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(f"{display_name} could not be written; the disk may be full") from error


def _get_format_lock(path: Path) -> AbstractContextManager[object]:
    """Return the lock to hold while ITK accesses `path`.

    ITK's NRRD library keeps its errors in a global stack, so failures on two threads at once crash the process.
    """
    return _nrrd_lock if get_volume_extension(path) in NRRD_EXTENSIONS else nullcontext()


@contextmanager
def _provide_itk_path(path: Path, *, header_only: bool) -> Iterator[str]:
    """Yield `path`, or the path of a temporary copy if SimpleITK would fail on it or read the wrong file."""
    path.open("rb").close()  # Raises an OSError with the cause, which ITK's error omits.
    extension = get_volume_extension(path)
    detached_data = parse_detached_header(path)
    if detached_data and not all(map(os.path.isfile, detached_data.paths)):
        raise InputError(MISSING_DATA_FILE_MESSAGE)
    # Given a.nii.gz, ITK reads the voxels of an a.nii in the same directory.
    has_uncompressed_sibling = extension == ".nii.gz" and os.path.exists(path.with_suffix(""))
    is_data_compatible = not detached_data or all(
        _is_itk_compatible_data_file(data_path, path) for data_path in detached_data.paths
    )
    if (
        (itk_path := to_itk_path(path))
        and itk_path.endswith(extension)
        and is_data_compatible
        and not has_uncompressed_sibling
    ):
        yield itk_path
        return
    with create_itk_directory() as directory:
        temporary_path = directory / f"image{extension or path.suffix.encode('ascii', 'ignore').decode()}"
        # The files are copied: a symbolic link would store the user's path, and a hard link would change the ctime.
        for source, target in (
            detached_data.write_generic_header(temporary_path) if detached_data else {path: temporary_path}
        ).items():
            with to_long_path(source).open("rb") as file:
                copy_content(file, target, header_only=header_only)
        yield str(temporary_path)


def _is_itk_compatible_data_file(data_path: Path, header_path: Path) -> bool:
    itk_path = to_itk_path(data_path)
    return (
        itk_path is not None
        and "%" not in itk_path
        and data_path.name.isascii()
        and data_path.parent == header_path.parent
    )


@contextmanager
def _read_image_information(reader: sitk.ImageFileReader, itk_path: str) -> Iterator[None]:
    reader.SetFileName(itk_path)
    with ExitStack() as exit_stack:
        try:
            reader.ReadImageInformation()
        except RuntimeError as error:
            if "orthonormal" not in str(error):
                raise
            # Only this variable makes ITK accept a sheared NIfTI. It is removed again, because Slicer would see it.
            os.environ[_SFORM_PERMISSIVE_VARIABLE] = "1"
            exit_stack.callback(os.environ.pop, _SFORM_PERMISSIVE_VARIABLE, None)
            reader.ReadImageInformation()
        yield
