"""Verifying the checksum of a compressed volume file.

ITK stops reading before the checksum, and one flipped bit can corrupt every later slice.
"""

import os
import re
import zlib
from pathlib import Path

from ..geometry.volume import Array
from .detached_data import METAIMAGE_EXTENSIONS, NRRD_EXTENSIONS, find_data_files, read_text_header
from .file_names import to_long_path
from .itk_files import get_volume_extension
from .nifti_header import NiftiHeader, read_first_bytes

_CHUNK_BYTES = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"
_NRRD_COMPRESSION_PATTERN = rb"(?mi)^encoding: *gz"
_METAIMAGE_COMPRESSION_PATTERN = rb"(?m)^\s*CompressedData\s*[=:]\s*[Tt1]"


def verify_checksum(path: Path, voxels: Array) -> None:
    """Raise `zlib.error` if the compressed data of the volume file at `path` fails its checksum.

    If `voxels` are byte for byte what the file stores, the file is not decompressed a second time.
    """
    header_bytes = (
        read_first_bytes(path, NiftiHeader.from_file(path).voxel_offset)
        if get_volume_extension(path) == ".nii.gz"
        else b""
    )
    for data_path, offset in _find_compressed_streams(path):
        with to_long_path(data_path).open("rb") as file:
            file.seek(-8, os.SEEK_END)  # gzip ends with its checksum and its length.
            stored_checksum = int.from_bytes(file.read(4), "little")
        if data_path != path or stored_checksum != zlib.crc32(voxels.data, zlib.crc32(header_bytes)):
            _verify_stream(data_path, offset)


def _find_compressed_streams(path: Path) -> list[tuple[Path, int]]:
    """Return the path and byte offset of each compressed stream of voxels of the volume file at `path`."""
    if (extension := get_volume_extension(path)) not in NRRD_EXTENSIONS + METAIMAGE_EXTENSIONS:
        return [(path, 0)] if extension == ".nii.gz" else []
    compression_pattern = _NRRD_COMPRESSION_PATTERN if extension in NRRD_EXTENSIONS else _METAIMAGE_COMPRESSION_PATTERN
    header = read_text_header(path)
    if not re.search(compression_pattern, header) or re.search(rb"(?mi)^\s*(HeaderSize|line ?skip)", header):
        return []
    return [(data_path, 0) for data_path in find_data_files(path)] or [(path, len(header))]


def _verify_stream(path: Path, offset: int) -> None:
    with to_long_path(path).open("rb") as file:
        while True:
            file.seek(offset)
            decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Accepts both zlib and gzip headers.
            while not decompressor.eof:
                if not (chunk := file.read(_CHUNK_BYTES)):
                    raise zlib.error("the compressed stream is truncated")
                decompressor.decompress(chunk)
            file.seek(offset := file.tell() - len(decompressor.unused_data))
            if file.read(2) != _GZIP_MAGIC:  # A file may consist of several gzip members.
                return
