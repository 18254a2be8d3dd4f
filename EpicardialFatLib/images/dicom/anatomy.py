"""Comparing the anatomy of two CT volumes at low resolution, independently of kernel, contrast and field of view."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..geometry.volume import Array, Grid
from .headers import SliceHeader
from .overlap import compute_slice_positions_mm
from .sampling import SliceSampler

VOXEL_MM = 5
_WINDOW_HU = (-120, 20)  # Saturates below soft tissue, so that contrast enhancement has no effect.
_LUNG_HU = (-950, -350)
_MIN_LUNG_AREA_MM2 = 300
_GRAY_LEVELS = 16
_BAND_PASS_SIGMAS_MM = (4, 8)
_MIN_OVERLAP_FRACTION = 0.5
_MIN_VARIANCE = 0.1  # In squared gray levels. Keeps uniform regions from correlating.
_PEAK_WIDTH_MM = 45


@dataclass(frozen=True)
class Thumbnail:
    """A volume on an axis-aligned grid of `VOXEL_MM`."""

    voxels: Array  # Indexed (z, y, x). Values are 1 to `_GRAY_LEVELS` across `_WINDOW_HU`; 0 outside the field of view.
    z_mm: Array  # The position of each slice.
    is_chest: bool

    def crop_z_range(self, low_mm: float, high_mm: float) -> Array:
        """Return the slices from the one nearest to `low_mm` to the one nearest to `high_mm`."""
        start, stop = sorted(int(np.abs(self.z_mm - z_mm).argmin()) for z_mm in (low_mm, high_mm))
        return self.voxels[start : stop + 1]


def read_thumbnail(slices: Sequence[SliceHeader], sampler: SliceSampler) -> Thumbnail | None:
    """Decode one of the parallel `slices` every `VOXEL_MM` with `sampler`. Return None if one cannot be decoded."""
    positions_mm = compute_slice_positions_mm(slices)
    targets_mm = np.arange(positions_mm.min(), positions_mm.max() + VOXEL_MM / 2, VOXEL_MM)
    sampled_slices = [slices[int(np.abs(positions_mm - target_mm).argmin())] for target_mm in targets_mm]
    if not (encoded := sampler.measure_slices("thumbnail", sampled_slices, partial(_encode_thumbnail, sampled_slices))):
        return None
    data, shape, low_mm, is_chest = encoded
    voxels = np.frombuffer(zlib.decompress(base64.b64decode(data)), np.uint8).reshape(shape)
    return Thumbnail(voxels, low_mm + VOXEL_MM * np.arange(shape[0]), is_chest)


def _encode_thumbnail(slices: Sequence[SliceHeader], hu: Array) -> list[Any]:
    """Resample `hu`, the pixels of `slices`, to a thumbnail, and return it as a JSON-serializable list."""
    from scipy import ndimage

    first_header = slices[0]
    hu = hu.clip(-1000, 200)
    for axis, pixel_mm in enumerate(first_header.pixel_spacing_mm, start=1):
        starts = np.arange(0, hu.shape[axis], VOXEL_MM / pixel_mm).astype(int)
        counts = np.diff(starts, append=hu.shape[axis]).clip(min=1)
        hu = np.add.reduceat(hu, starts, axis, np.float32) / np.expand_dims(counts, (0, 3 - axis))
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in hu.shape[1:]), indexing="ij")
    field_of_view_mask = x**2 + y**2 < 0.95  # The corners of a reconstruction are often padding.
    gray_levels = np.rint(np.interp(hu, _WINDOW_HU, (1, _GRAY_LEVELS))) * field_of_view_mask
    # Rows without tissue are excluded, because the table's foam has the HU of lung.
    lung_mask = (hu > _LUNG_HU[0]) & (hu < _LUNG_HU[1]) & ((hu > _WINDOW_HU[0]).sum(axis=2, keepdims=True) > 10)
    lung_mask = ndimage.binary_erosion(lung_mask, np.ones((1, 3, 3)), border_value=1)

    row_direction, column_direction = np.reshape(first_header.orientation, (2, 3))
    step_mm = np.subtract(slices[-1].position_mm, first_header.position_mm) / np.ptp(compute_slice_positions_mm(slices))
    grid = Grid(
        hu.shape,
        VOXEL_MM * np.column_stack([step_mm, column_direction, row_direction]),
        np.array(first_header.position_mm),
    )
    corners_mm = grid.to_lps(list(product(*((0, size - 1) for size in hu.shape))))
    x_mm, y_mm, z_mm = (np.arange(axis_mm.min(), axis_mm.max() + 1, VOXEL_MM) for axis_mm in corners_mm.T)
    points_mm = np.stack(np.meshgrid(z_mm, y_mm, x_mm, indexing="ij")[::-1], axis=-1)
    indices = np.moveaxis(np.rint(grid.to_index(points_mm)), -1, 0)
    gray_levels, lung_mask = (
        ndimage.map_coordinates(array.astype(np.uint8), indices, order=0) for array in (gray_levels, lung_mask)
    )
    lung_length_mm = VOXEL_MM * np.count_nonzero(lung_mask.sum(axis=(1, 2)) * VOXEL_MM**2 >= _MIN_LUNG_AREA_MM2)
    is_chest = bool(lung_length_mm >= min(100, 0.5 * VOXEL_MM * len(z_mm)))  # An abdomen has only the lung bases.
    return [
        base64.b64encode(zlib.compress(gray_levels.tobytes())).decode(),
        gray_levels.shape,
        float(z_mm[0]),
        is_chest,
    ]


def compute_similarity(first: Array, second: Array) -> float:
    """Return the peak of the masked cross-correlation over all translations, minus half of the highest sidelobe.

    `first` and `second` are `Thumbnail.voxels`. Any two chests correlate broadly, but only scans of the same patient
    give a sharp peak.
    """
    from scipy import fft, ndimage

    shape = [fft.next_fast_len(int(size), real=True) for size in np.add(first.shape, second.shape) - 1]
    spectra = []
    for voxels in (first, second[::-1, ::-1, ::-1]):
        mask = (voxels > 0).astype(np.float32)
        fine, coarse = (
            ndimage.gaussian_filter(voxels * mask, sigma) / ndimage.gaussian_filter(mask, sigma).clip(min=1e-6)
            for sigma in np.divide(_BAND_PASS_SIGMAS_MM, VOXEL_MM)
        )
        spectra.append([fft.rfftn(mask * (fine - coarse) ** power, shape) for power in range(3)])
    overlap, covariance, first_energy, second_energy = (
        fft.irfftn(spectra[0][first_power] * spectra[1][second_power], shape)
        for first_power, second_power in ((0, 0), (1, 1), (2, 0), (0, 2))
    )
    fraction = overlap / max(1, min(np.count_nonzero(first), np.count_nonzero(second)))
    min_energy = _MIN_VARIANCE * overlap.clip(min=1)
    energy = np.maximum(first_energy, min_energy) * np.maximum(second_energy, min_energy)
    correlation = covariance * np.sqrt(fraction.clip(min=0) / energy)
    correlation[fraction < _MIN_OVERLAP_FRACTION] = 0
    peak = float(correlation.max())
    radius = _PEAK_WIDTH_MM // VOXEL_MM // 2
    peak_index = np.unravel_index(correlation.argmax(), shape)
    correlation[tuple(slice(max(0, index - radius), index + radius + 1) for index in peak_index)] = 0
    return peak - float(correlation.max()) / 2
