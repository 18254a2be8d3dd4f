"""Polygon rasterization."""

import numpy as np

from .volume import Array, Mask


def fill_polygon(vertices: Array, shape: tuple[int, ...]) -> Mask:
    """Return a mask of `shape` of the pixels whose center is inside the polygon with (row, column) `vertices`.

    Imaging libraries also fill the pixels on the outline, which enlarges the mask by half a pixel.
    """
    next_vertices = np.roll(vertices, -1, axis=0)
    row_centers = np.arange(shape[0])[:, None]
    rows, edge_indices = np.nonzero((vertices[:, 0] <= row_centers) != (next_vertices[:, 0] <= row_centers))
    starts = vertices[edge_indices]
    ends = next_vertices[edge_indices]
    columns = starts[:, 1] + (rows - starts[:, 0]) / (ends[:, 0] - starts[:, 0]) * (ends[:, 1] - starts[:, 1])
    crossings = np.zeros((shape[0], shape[1] + 1), np.uint8)
    np.add.at(crossings, (rows, np.ceil(columns).astype(int).clip(0, shape[1])), 1)
    return np.asarray(crossings.cumsum(axis=1, dtype=np.uint8)[:, :-1] % 2 == 1)
