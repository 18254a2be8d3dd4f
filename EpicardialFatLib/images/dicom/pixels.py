"""Decoding the pixel data of DICOM slices, and applying each slice's rescale slope and intercept."""

import io
import math
import os
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from ...errors import InputError
from ..geometry.volume import Array
from ..io.archives import FileReader
from ..io.itk_paths import create_itk_directory
from ..scan import OUTSIDE_FIELD_HU, check_volume_size
from .codestream import read_codestream_shape
from .headers import UNDEFINED_LENGTH, SliceHeader
from .warning_filter import suppress_warnings

MAX_PLAUSIBLE_HU = 31_000
DAMAGED_SLICE_MESSAGE = "A DICOM file of the series is truncated, damaged or in an unknown compression."
MAX_SLICE_PIXELS = 2048 * 2048  # The largest matrix of a clinical CT scanner.
MAX_FRAMES = 100_000
_SLICES_PER_CHUNK = 64  # Bounds the memory of the frames that are queued for decoding.


def check_limits(slices: Sequence[SliceHeader]) -> None:
    """Raise `InputError` if one of `slices` declares more than `MAX_SLICE_PIXELS` or `MAX_FRAMES`."""
    for shape in {header.shape for header in slices}:
        _check_slice_size(shape)
    if (frame_count := max(header.encoding.frame_count for header in slices)) > MAX_FRAMES:
        raise InputError(f"A DICOM file has {frame_count:,} frames, more than the limit of {MAX_FRAMES:,}.")


def read_hu(slices: Sequence[SliceHeader], file_reader: FileReader) -> Array:
    """Decode `slices` with `file_reader` to Hounsfield units, as int16 if the rescale parameters are integers.

    Pixels outside the field of view are set to air.
    """
    is_integer_rescale = all(
        float(value).is_integer() for header in slices for value in (header.slope, header.intercept)
    )
    voxels = _allocate_voxels(slices, np.int16 if is_integer_rescale else np.float32)
    for index, stored_values in _iter_decoded_frames(slices, file_reader):
        header = slices[index]
        plane = voxels[index]
        if is_integer_rescale:  # 16-bit arithmetic wraps padding at the top of an unsigned range around to air.
            plane[:] = stored_values
            plane *= np.array(header.slope).astype(np.int64).astype(np.int16)
            plane += np.array(header.intercept).astype(np.int64).astype(np.int16)
        else:
            plane[:] = stored_values * header.slope + header.intercept
        if plane.max() > MAX_PLAUSIBLE_HU:  # Padding that the header does not declare.
            plane[plane > MAX_PLAUSIBLE_HU] = OUTSIDE_FIELD_HU
        if header.encoding.padding_values and plane[:: len(plane) - 1, :: plane.shape[1] - 1].max() > -1000:
            plane[_find_padding(stored_values, header)] = OUTSIDE_FIELD_HU
    return voxels


def read_rescaled_values(slices: Sequence[SliceHeader], file_reader: FileReader) -> Array:
    """Decode `slices` with `file_reader` to float32 values in the unit of their rescale parameters."""
    voxels = _allocate_voxels(slices, np.float32)
    for index, stored_values in _iter_decoded_frames(slices, file_reader):
        voxels[index] = stored_values * float(slices[index].slope) + slices[index].intercept
    return voxels


def _check_slice_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_SLICE_PIXELS:
        dimensions = " x ".join(f"{length:,}" for length in shape)
        raise InputError(f"A DICOM slice has {dimensions} pixels, more than the limit of {MAX_SLICE_PIXELS:,}.")


def _allocate_voxels(slices: Sequence[SliceHeader], dtype: type[np.generic]) -> Array:
    """Validate the headers of `slices`, and only then allocate an array of `dtype` for their pixels."""
    check_limits(slices)
    shape = slices[0].shape
    if any(header.encoding.samples_per_pixel != 1 for header in slices):
        raise InputError("The image has color or several values per voxel, so it is not a CT volume.")
    if len(shape) != 2 or min(shape) < 2 or any(header.shape != shape or _is_truncated(header) for header in slices):
        raise InputError(DAMAGED_SLICE_MESSAGE)
    check_volume_size((len(slices), *shape))
    return np.empty((len(slices), *shape), dtype)


def _count_frame_bytes(header: SliceHeader) -> int:
    return math.prod(header.shape) * header.encoding.bits_allocated // 8


def _is_truncated(header: SliceHeader) -> bool:
    declared_bytes = _count_frame_bytes(header) * header.encoding.frame_count
    return not header.is_complete or header.encoding.length_bytes < min(declared_bytes, UNDEFINED_LENGTH)


def _find_padding(stored_values: Array, header: SliceHeader) -> Array:
    """Return the mask of padding that is contiguous with either end of a row. The same value elsewhere is tissue."""
    padding_range = _clear_unused_bits(
        np.array(header.encoding.padding_values).astype(np.int64).astype(stored_values.dtype), header
    )
    has_padding_value = (stored_values >= padding_range.min()) & (stored_values <= padding_range.max())
    from_right = np.logical_and.accumulate(has_padding_value[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(np.logical_and.accumulate(has_padding_value, axis=1) | from_right)


def _clear_unused_bits(stored_values: Array, header: SliceHeader) -> Array:
    unused_bit_count = header.encoding.bits_allocated - header.encoding.bits_stored
    return stored_values << unused_bit_count >> unused_bit_count if unused_bit_count else stored_values


def _iter_decoded_frames(slices: Sequence[SliceHeader], file_reader: FileReader) -> Iterator[tuple[int, Array]]:
    """Yield the index and the stored values of each of `slices`, in any order.

    Compressed frames are decoded on as many threads as ITK is configured to use.
    """
    frames = _iter_encoded_frames(slices, file_reader)
    try:
        if all(header.encoding.length_bytes != UNDEFINED_LENGTH for header in slices):
            yield from ((index, _decode_native_frame(frame, slices[index])) for index, frame in frames)
            return
        thread_count = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
        with create_itk_directory() as temporary_directory, ThreadPoolExecutor(thread_count) as pool:

            def decode_frame(indexed_frame: tuple[int, bytes]) -> tuple[int, Array]:
                index, frame = indexed_frame
                if slices[index].encoding.length_bytes != UNDEFINED_LENGTH:
                    return index, _decode_native_frame(frame, slices[index])
                return index, _decompress_frame(frame, slices[index], temporary_directory / f"{index}.dcm")

            while chunk := list(islice(frames, _SLICES_PER_CHUNK)):
                yield from pool.map(decode_frame, chunk)
    except (RuntimeError, ValueError, TypeError, IndexError, EOFError, struct.error) as error:
        raise InputError(DAMAGED_SLICE_MESSAGE) from error


def _iter_encoded_frames(slices: Sequence[SliceHeader], file_reader: FileReader) -> Iterator[tuple[int, bytes]]:
    """Yield the index and the bytes of each of `slices`. Each file is read once and forwards, as archives require."""
    indices_by_path: dict[str, list[int]] = {}
    for index in sorted(range(len(slices)), key=lambda index: slices[index].frame_index):
        indices_by_path.setdefault(slices[index].path, []).append(index)
    for path, indices in indices_by_path.items():
        header = slices[indices[0]]
        encoding = header.encoding
        offset = header.pixel_data_offset
        frame_bytes = _count_frame_bytes(header)
        with file_reader.open_file(path) as file:
            if encoding.transfer_syntax == uid.DeflatedExplicitVRLittleEndian:
                with suppress_warnings():
                    file = io.BytesIO(pydicom.dcmread(file).PixelData)
                    offset = 0
            file.seek(offset)
            if encoding.length_bytes == UNDEFINED_LENGTH:
                frames = list(generate_frames(file.read(), number_of_frames=encoding.frame_count))
                yield from ((index, frames[slices[index].frame_index]) for index in indices)
            else:
                for index in indices:
                    file.seek(offset + slices[index].frame_index * frame_bytes, os.SEEK_SET)
                    yield index, file.read(frame_bytes)


def _get_stored_dtype(header: SliceHeader) -> str:
    return f"{'i' if header.encoding.is_signed else 'u'}{header.encoding.bits_allocated // 8}"


def _decode_native_frame(frame: bytes, header: SliceHeader) -> Array:
    byte_order = ">" if header.encoding.transfer_syntax == uid.ExplicitVRBigEndian else "<"
    return _clear_unused_bits(
        np.frombuffer(frame, byte_order + _get_stored_dtype(header)).reshape(header.shape), header
    )


def _decompress_frame(frame: bytes, header: SliceHeader, temporary_path: Path) -> Array:
    """Decompress `frame` with SimpleITK, which has every codec but reads only files.

    The file at `temporary_path` gets a minimal header, because some malformed headers make SimpleITK abort.
    """
    if shape := read_codestream_shape(frame):
        _check_slice_size(shape[:2])
        if math.prod(shape) > math.prod(header.shape):
            raise InputError(DAMAGED_SLICE_MESSAGE)
    encoding = header.encoding
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.UID(encoding.transfer_syntax)
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.SOPInstanceUID = "2.25.1"
    dataset.SamplesPerPixel = 1
    dataset.PhotometricInterpretation = "MONOCHROME2"
    dataset.Rows, dataset.Columns = header.shape
    dataset.BitsAllocated = encoding.bits_allocated
    dataset.BitsStored = encoding.bits_stored
    dataset.HighBit = encoding.bits_stored - 1
    dataset.PixelRepresentation = int(encoding.is_signed)
    dataset.add_new("PixelData", "OB", encapsulate([frame]))
    dataset.save_as(temporary_path, enforce_file_format=True)
    image = sitk.ReadImage(str(temporary_path), imageIO="GDCMImageIO")
    temporary_path.unlink()
    return _clear_unused_bits(
        sitk.GetArrayViewFromImage(image).astype(_get_stored_dtype(header)).reshape(header.shape), header
    )
