"""Segmentation of the mediastinum: the region inside the chest wall and above the diaphragm where fat is paracardial.

Resources/Models/mediastinum/README.md describes the network. The region includes the pericardium, so it is segmented
once and remains valid when a reader moves the contour inward or outward.
"""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.resampling import SamplingGrid, resample_hu
from ..images.geometry.volume import Array, Grid, Mask, Volume, compute_bounding_box
from ..images.scan import AIR_HU
from ..resources import RESOURCES_DIRECTORY
from ..threads import map_in_threads, run_concurrently

NETWORK_PATH = RESOURCES_DIRECTORY / "Models" / "mediastinum" / "mediastinum.onnx"
SPACING_MM = np.array([3.0, 1.5, 1.5])
SEARCH_MARGIN_MM = np.array([0, 48, 42])  # The maximum extent beyond the pericardium's bounding box.
# The end slices are repeated this far beyond the pericardium, in case a reader extends the contour.
AXIAL_EXTENSION_MM = 15
SIZE_MULTIPLE = 16
LOGIT_THRESHOLD = -0.4
MAX_INPUT_HU = 200  # The labeled training scans are clipped at this value.
CONTEXT_SLICE_OFFSETS = (-5, -2, 2)  # Neighboring slices in the network's input, which show the diaphragm's position.


def find_mediastinum(
    ct: Volume, pericardium_mask: CroppedMask, network_path: Path = NETWORK_PATH, thread_count: int = 0
) -> CroppedMask:
    """Segment the mediastinum around `pericardium_mask` in `ct`.

    The network at `network_path` runs on `thread_count` threads (0 for all cores). The result is empty if the
    pericardium is empty or ONNX Runtime is not installed.
    """
    if not pericardium_mask or not is_onnx_runtime_available():
        return CroppedMask()
    sampling_grid = create_mediastinum_grid(ct.grid, pericardium_mask)
    samples, run_network = run_concurrently(
        lambda: sample_inputs(ct, pericardium_mask, sampling_grid), lambda: _load_network(network_path)
    )
    hu, heart_mask = samples
    network_input = create_network_input(hu, heart_mask)
    # Batches of four slices fit in the CPU cache.
    logits = np.concatenate(
        map_in_threads(
            run_network,
            (network_input[first_index : first_index + 4] for first_index in range(0, len(network_input), 4)),
            thread_count,
        )
    )
    mediastinum_mask = (_smooth_across_slices(apply_depth_to_space(logits)) > LOGIT_THRESHOLD) | heart_mask
    bounding_box = compute_bounding_box(mediastinum_mask)
    if bounding_box is None:
        return CroppedMask()
    indices = []
    box = []
    for axis, axis_range in enumerate(bounding_box):
        sample_coordinates = (
            np.arange(ct.grid.shape[axis]) * _get_rounded_spacing_mm(ct.grid)[axis] - sampling_grid.start_mm[axis]
        ) / SPACING_MM[axis]
        tolerance = 0.5 if axis else AXIAL_EXTENSION_MM / SPACING_MM[0]
        voxel_indices = np.flatnonzero(
            (sample_coordinates > axis_range.start - tolerance) & (sample_coordinates < axis_range.stop - 1 + tolerance)
        )
        if not voxel_indices.size:
            return CroppedMask()
        indices.append(
            np.rint(sample_coordinates[voxel_indices]).astype(int).clip(axis_range.start, axis_range.stop - 1)
        )
        box.append(slice(int(voxel_indices[0]), int(voxel_indices[-1]) + 1))
    return CroppedMask(tuple(box), mediastinum_mask.take(indices[2], 2).take(indices[1], 1).take(indices[0], 0))


def is_onnx_runtime_available() -> bool:
    """Return whether ONNX Runtime is installed. Without it, a stored case still opens but has no paracardial fat."""
    return find_spec("onnxruntime") is not None


def _get_rounded_spacing_mm(grid: Grid) -> Array:
    """Return the spacing of `grid`, rounded so that results do not depend on the file reader's precision.

    Voxels often lie exactly halfway between two samples, where the last digit would decide which one is nearest.
    """
    return grid.spacing_mm.round(4)


def _smooth_across_slices(logits: Array) -> Array:
    """Smooth `logits` along the slice axis, because the network segments each slice separately."""
    padded = np.concatenate([logits[:1], logits, logits[-1:]])
    return np.asarray(0.6 * logits + 0.2 * (padded[:-2] + padded[2:]))


def create_mediastinum_grid(grid: Grid, pericardium_mask: CroppedMask) -> SamplingGrid:
    """Return the network's sampling grid, which covers `pericardium_mask` on `grid` and the search margin."""
    ends_mm = np.array(
        [[axis_range.start, axis_range.stop - 1] for axis_range in pericardium_mask.box]
    ).T * _get_rounded_spacing_mm(grid)
    low_mm = ends_mm[0] - SEARCH_MARGIN_MM
    high_mm = ends_mm[1] + SEARCH_MARGIN_MM
    low_mm = low_mm.clip(0)
    high_mm = np.minimum(high_mm, (np.array(grid.shape) - 1) * _get_rounded_spacing_mm(grid))
    multiples = np.array([1, SIZE_MULTIPLE, SIZE_MULTIPLE])
    shape = np.maximum(1, np.rint(((high_mm - low_mm) / SPACING_MM + 1) / multiples)).astype(int) * multiples
    return SamplingGrid((low_mm + high_mm - (shape - 1) * SPACING_MM) / 2, SPACING_MM, tuple(shape.tolist()))


def sample_inputs(ct: Volume, pericardium_mask: CroppedMask, sampling_grid: SamplingGrid) -> tuple[Array, Mask]:
    """Resample `ct` and `pericardium_mask` to `sampling_grid`.

    The returned HU array has additional slices at both ends, for `CONTEXT_SLICE_OFFSETS`.
    """
    start_mm = sampling_grid.start_mm + np.array([CONTEXT_SLICE_OFFSETS[0] * SPACING_MM[0], 0, 0])
    extended_grid = SamplingGrid(
        start_mm,
        SPACING_MM,
        (sampling_grid.shape[0] + CONTEXT_SLICE_OFFSETS[-1] - CONTEXT_SLICE_OFFSETS[0], *sampling_grid.shape[1:]),
    )
    heart_mask = pericardium_mask.mask
    for axis, axis_range in enumerate(pericardium_mask.box):
        nearest_indices = (
            np.rint(sampling_grid.get_positions_mm(axis) / _get_rounded_spacing_mm(ct.grid)[axis]).astype(int)
            - axis_range.start
        )
        heart_mask = heart_mask.take(nearest_indices, axis, mode="clip")
        if axis:
            np.moveaxis(heart_mask, axis, 0)[
                (nearest_indices < 0) | (nearest_indices >= axis_range.stop - axis_range.start)
            ] = False
    return resample_hu(ct, extended_grid, MAX_INPUT_HU).clip(min=AIR_HU), heart_mask


def create_network_input(hu: Array, heart_mask: Mask) -> Array:
    """Build the network's input from `hu` and `heart_mask`, as returned by `sample_inputs`.

    The axes are slice, channel, row and column, with rows and columns at half the resolution.
    """
    slice_count = len(heart_mask)
    first_index = -CONTEXT_SLICE_OFFSETS[0]
    fine_hu = apply_space_to_depth(hu)
    coarse_image = fine_hu.mean(axis=1) / 200
    coarse_heart_mask = heart_mask[:, ::2, ::2].astype(np.float32)
    footprint = coarse_heart_mask.max(axis=0)
    slice_indices, rows, columns = np.ix_(*(np.arange(size, dtype=np.float32) for size in coarse_heart_mask.shape))
    centroid = np.argwhere(footprint).mean(axis=0).tolist() if footprint.any() else [0, 0]
    channels = [
        *(
            coarse_image[first_index + offset : first_index + offset + slice_count]
            for offset in (0, *CONTEXT_SLICE_OFFSETS)
        ),
        *(fine_hu[first_index : first_index + slice_count].clip(-150, 50).swapaxes(0, 1) / 70 + 0.7),
        *(coarse_heart_mask, coarse_heart_mask[np.minimum(np.arange(slice_count) + 4, slice_count - 1)], footprint),
        *(np.minimum(slice_indices / 10, 2) - 1, (rows - centroid[0]) / 20, (columns - centroid[1]) / 20),
    ]
    return np.stack(np.broadcast_arrays(*channels), axis=1, dtype=np.float32)


def apply_space_to_depth(slices: Array) -> Array:
    """Rearrange each block of 2 x 2 pixels of `slices` into the four channels of one pixel."""
    return np.stack([slices[:, row::2, column::2] for row in (0, 1) for column in (0, 1)], axis=1)


def apply_depth_to_space(channels: Array) -> Array:
    """Rearrange four `channels` into blocks of 2 x 2 pixels, which inverts `apply_space_to_depth`."""
    slice_count, _, row_count, column_count = channels.shape
    return (
        channels.reshape(slice_count, 2, 2, row_count, column_count)
        .transpose(0, 3, 1, 4, 2)
        .reshape(slice_count, 2 * row_count, 2 * column_count)
    )


@cache
def _load_network(network_path: Path) -> Callable[[Array], Array]:
    from ..networks.onnx_runner import load_onnx_runner

    return load_onnx_runner(network_path, thread_count=1)
