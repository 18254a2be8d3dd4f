"""Parsing the geometry in a NIfTI-1 header, which can store two transforms: the qform and the sform."""

import gzip
import os
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..geometry.itk import is_same_grid
from ..geometry.tilt import is_tilted
from ..geometry.volume import Array, Grid, Orientation
from .file_names import to_long_path

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_RAS_TO_LPS = np.array([[-1], [-1], [1]])
_HEADER_BYTES = 348


@dataclass(frozen=True)
class NiftiHeader:
    sform: Grid | None
    qform: Grid | None
    voxel_offset: int
    bits_per_voxel: int

    @classmethod
    def from_file(cls, path: Path) -> "NiftiHeader":
        """Read the header of the NIfTI-1 file at `path`."""
        content = read_first_bytes(path, _HEADER_BYTES)
        byte_order = "<" if int.from_bytes(content[:4], "little") == _HEADER_BYTES else ">"

        def unpack_numbers(struct_format: str, offset: int) -> Array:
            return np.array(struct.unpack_from(byte_order + struct_format, content, offset), float)

        dimension_count, *sizes = unpack_numbers("4h", offset=40)
        shape = tuple(int(sizes[axis]) if axis < dimension_count else 1 for axis in (2, 1, 0))

        def create_grid(code: float, to_ras: Array) -> Grid | None:
            if code <= 0 or not np.isfinite(to_ras).all() or np.linalg.det(to_ras[:, :3]) == 0:
                return None
            to_lps = to_ras * _RAS_TO_LPS * _MM_PER_UNIT.get(content[123] & 7, 1)
            return Grid(shape, to_lps[:, 2::-1], to_lps[:, 3])

        qform_code, sform_code = unpack_numbers("2h", offset=252)
        handedness, *spacing = unpack_numbers("4f", offset=76)
        steps = (
            _convert_quaternion_to_matrix(unpack_numbers("3f", offset=256))
            * np.where(spacing, np.abs(spacing), 1)
            * (1, 1, -1 if handedness < 0 else 1)
        )
        return cls(
            sform=create_grid(sform_code, unpack_numbers("12f", offset=280).reshape(3, 4)),
            qform=create_grid(qform_code, np.column_stack([steps, unpack_numbers("3f", offset=268)])),
            voxel_offset=int(np.nan_to_num(unpack_numbers("f", offset=108))[0]),
            bits_per_voxel=int(unpack_numbers("h", offset=72)[0]),
        )

    def select_grid(self, itk_grid: Grid) -> Grid:
        """Return `itk_grid`, which is what Slicer displays, unless the sform or the qform is more reliable."""
        if self.sform is None or is_same_grid(self.sform, itk_grid):
            return itk_grid
        if self.qform is None:
            return self.sform
        # An sform with a different pixel spacing is a registration result, which does not preserve volumes.
        in_plane_axes = list(Orientation.from_grid(self.sform).axis_order[1:])
        if not np.allclose(self.sform.spacing_mm[in_plane_axes], self.qform.spacing_mm[in_plane_axes], rtol=1e-3):
            return self.qform
        # A qform cannot represent shear, and programs that reorient a volume may leave it unchanged.
        if is_tilted(self.sform) or Orientation.from_grid(self.sform) != Orientation.from_grid(self.qform):
            return self.sform
        return itk_grid

    @property
    def has_spacing_conflict(self) -> bool:
        return bool(self.sform and self.qform and abs(self.sform.voxel_ml / self.qform.voxel_ml - 1) > 0.01)

    def is_truncated(self, path: Path, voxel_count: int) -> bool:
        """Return whether the file at `path` is too short for `voxel_count` voxels.

        ITK fills the missing part of a truncated file with zeros, which is the HU of water.
        """
        expected_bytes = self.voxel_offset + voxel_count * self.bits_per_voxel // 8
        with to_long_path(path).open("rb") as file:
            if not _is_compressed(path):
                return file.seek(0, os.SEEK_END) < expected_bytes
            file.seek(-4, os.SEEK_END)
            if int.from_bytes(file.read(), "little") == expected_bytes % 2**32:  # gzip ends with the uncompressed size.
                return False
        with gzip.open(to_long_path(path)) as content:
            return content.seek(0, os.SEEK_END) < expected_bytes


def is_nifti_2(path: Path) -> bool:
    """Return whether the file at `path` has the NIfTI-2 magic string."""
    return read_first_bytes(path, 7)[4:] == b"n+2"


def read_first_bytes(path: Path, byte_count: int) -> bytes:
    """Read the first `byte_count` bytes of the file at `path`, decompressing a .gz file."""
    path = to_long_path(path)
    with gzip.open(path) if _is_compressed(path) else path.open("rb") as file:
        return file.read(byte_count)


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _convert_quaternion_to_matrix(quaternion: Array) -> Array:
    """Return the rotation matrix of the unit quaternion (a, b, c, d), where `quaternion` is (b, c, d)."""
    b, c, d = quaternion
    a_squared = 1 - float(quaternion @ quaternion)
    cross = np.array([[0, -d, c], [d, 0, -b], [-c, b, 0]])
    return np.asarray(np.eye(3) + 2 * (a_squared**0.5 if a_squared > 1e-7 else 0) * cross + 2 * cross @ cross)
