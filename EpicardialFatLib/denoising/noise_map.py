"""A spatial map of nonuniform noise, such as that over the liver, between the arms, or in one slab."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..images.geometry.volume import Array

MAX_NODES_PER_AXIS = 10
MAX_NOISE_HU = 250


@dataclass(frozen=True)
class NoiseMap:
    """The noise at the nodes of a regular grid. The first axis is perpendicular to the acquisition plane."""

    first_node: tuple[int, ...]  # A voxel index.
    steps: tuple[int, ...]  # In voxels.
    noise_hu: tuple[tuple[tuple[int, ...], ...], ...]

    @classmethod
    def from_tiles(cls, tile_noise_hu: Array, first_tile_center: Array, tile_steps: Array) -> "NoiseMap":
        """Create a map from `tile_noise_hu`, the noise at the tile centers (NaN where unknown).

        `first_tile_center` is a voxel index, and `tile_steps` is the distance between tiles in voxels.
        """
        # Noise varies more between slices than between tiles, so a missing value is preferably taken from its slice.
        nearest_indices = ndimage.distance_transform_edt(
            np.isnan(tile_noise_hu), sampling=(3, 1, 1), return_distances=False, return_indices=True
        )
        filled_hu = ndimage.uniform_filter(tile_noise_hu[tuple(nearest_indices)], (1, 3, 3), mode="nearest")
        node_stride = max(2, -(-max(filled_hu.shape[1:]) // MAX_NODES_PER_AXIS))
        node_noise_hu = np.rint(filled_hu[:, ::node_stride, ::node_stride]).clip(max=MAX_NOISE_HU).astype(int)
        return cls(
            tuple(first_tile_center.tolist()),
            tuple((tile_steps * (1, node_stride, node_stride)).tolist()),
            tuple(tuple(map(tuple, layer)) for layer in node_noise_hu.tolist()),
        )

    def interpolate_slice(self, slice_index: int, rows: Array, columns: Array) -> Array:
        """Return the noise in slice `slice_index` at every combination of the indices `rows` and `columns`.

        Interpolation is linear between the nodes and constant beyond them. Integer arithmetic makes the result
        identical on all processors.
        """
        sums = np.array(self.noise_hu, np.int64)
        for axis, indices in enumerate((np.array([slice_index]), rows, columns)):
            step = self.steps[axis]
            last_node = sums.shape[axis] - 1
            node_indices, offsets = np.divmod((indices - self.first_node[axis]).clip(0, last_node * step), step)
            offsets = np.expand_dims(offsets, [other_axis for other_axis in range(3) if other_axis != axis])
            sums = (
                sums.take(node_indices, axis) * (step - offsets)
                + sums.take(node_indices + 1, axis, mode="clip") * offsets
            )
        return np.asarray(sums[0] // np.prod(self.steps))
