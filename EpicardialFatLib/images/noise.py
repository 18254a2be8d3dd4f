"""Estimating CT noise as the standard deviation (SD) of uniform soft tissue or blood, in square tiles."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .geometry.volume import Array, Mask

TILE_MM = 9.0  # Much wider than the correlation length of CT noise, and narrower than a cardiac chamber.
MIN_TILE_PIXELS = 6  # The minimum side length.
UNIFORM_TISSUE_HU = (-15, 800)  # From muscle in a scan with a negative HU bias to contrast-enhanced blood.
MIN_TILE_COUNT = 8
MIN_NEIGHBOR_TILE_COUNT = 4  # Of the 3 x 3 tiles in a neighborhood.
MAX_SD_TO_MEDIAN_RATIO = 1.9  # The SD of noise is 1.5 times its median absolute deviation from the mean.
MAX_ANATOMY_VARIANCE_FRACTION = 0.5  # Of a tile's variance.


def estimate_noise_hu(
    slices: Iterable[Array], pixel_mm: float, region_masks: Iterable[Mask] | None = None
) -> float | None:
    """Estimate the noise of `slices`, which are in HU and have a pixel spacing of `pixel_mm`.

    `region_masks`, if given, restricts each slice to a region. Return None if the slices contain too little tissue.
    """
    slices = list(slices)
    tile_size = compute_tile_size(pixel_mm)
    masks = [None] * len(slices) if region_masks is None else region_masks
    sds_by_slice = [
        _compute_detrended_sd(_extract_tissue_tiles(hu, tile_size, mask)[0])
        for hu, mask in zip(slices, masks, strict=True)
    ]
    tile_sds = np.concatenate([np.zeros(0), *sds_by_slice])
    if tile_sds.size < MIN_TILE_COUNT:
        return None
    # A tile that contains an edge has a high SD, so start at a low percentile and iterate a trimmed median.
    noise_hu = np.percentile(tile_sds, 15)
    for _ in range(5):
        noise_hu = np.median(tile_sds[tile_sds <= 1.4 * noise_hu])
    return float(noise_hu)


def estimate_local_noise_hu(
    slices: Array, pixel_mm: float, region_mask: Mask, max_hu: float = UNIFORM_TISSUE_HU[1]
) -> Array:
    """Estimate the noise of each tile of `slices` as the median SD of its 3 x 3 neighborhood of tiles.

    Only tiles of uniform tissue inside `region_mask`, with a mean below `max_hu`, are used. The result is NaN for other
    tiles and for those with too few such neighbors. `pixel_mm` is the pixel spacing.
    """
    tile_size = compute_tile_size(pixel_mm)
    tile_sds = np.full((len(slices), *np.array(slices.shape[1:]) // tile_size), np.nan, np.float32)
    block_weights = np.equal.outer(np.arange(3), np.arange(tile_size) * 3 // tile_size).astype(np.float32)
    block_weights /= block_weights.sum(axis=1, keepdims=True)
    for hu, mask, slice_sds in zip(slices, region_mask, tile_sds, strict=True):
        tiles, is_tissue = _extract_tissue_tiles(hu, tile_size, mask)
        # Noise mostly averages out within a ninth of a tile, and anatomy does not.
        block_means = block_weights @ tiles @ block_weights.T
        is_uniform = block_means.var(axis=(1, 2)) <= MAX_ANATOMY_VARIANCE_FRACTION * tiles.var(axis=(1, 2))
        # Gas, bone, metal and fat boundaries produce outliers, which noise does not.
        deviations = tiles - tiles.mean(axis=(1, 2), keepdims=True)
        median_deviations = np.median(np.abs(deviations).reshape(len(tiles), tile_size**2), axis=1)
        is_uniform &= tiles.std(axis=(1, 2)) <= MAX_SD_TO_MEDIAN_RATIO * median_deviations
        is_uniform &= tiles.mean(axis=(1, 2)) < max_hu
        slice_sds[is_tissue] = np.where(is_uniform, _compute_detrended_sd(tiles), np.nan)
    if not tile_sds.size:
        return tile_sds
    padded = np.pad(tile_sds, ((0, 0), (1, 1), (1, 1)), constant_values=np.nan)
    neighborhoods = np.sort(sliding_window_view(padded, (3, 3), (1, 2)).reshape(*tile_sds.shape, 9))
    neighbor_counts = np.isfinite(neighborhoods).sum(axis=-1)
    medians = np.take_along_axis(neighborhoods, (neighbor_counts[..., None] - 1) // 2, axis=-1)[..., 0]
    return np.where((neighbor_counts >= MIN_NEIGHBOR_TILE_COUNT) & np.isfinite(tile_sds), medians, np.nan)


def compute_tile_size(pixel_mm: float) -> int:
    """Return the side length of a tile in pixels, for a pixel spacing of `pixel_mm`."""
    return max(MIN_TILE_PIXELS, round(TILE_MM / pixel_mm))


def _extract_tissue_tiles(hu: Array, tile_size: int, mask: Mask | None) -> tuple[Array, Mask]:
    """Return the soft-tissue tiles of the slice `hu`, and a mask of them among all tiles. A constant slice has none."""
    row_count = hu.shape[0] // tile_size
    column_count = hu.shape[1] // tile_size

    def split_into_tiles(plane: Array) -> Array:
        return (
            plane[: row_count * tile_size, : column_count * tile_size]
            .reshape(row_count, tile_size, column_count, tile_size)
            .swapaxes(1, 2)
        )

    is_selected = (
        np.ones((row_count, column_count), bool)
        if mask is None
        else np.asarray(split_into_tiles(mask).all(axis=(2, 3)))
    )
    tiles = split_into_tiles(hu)[is_selected].astype(np.float32)
    means = tiles.mean(axis=(1, 2))
    is_tissue = (means > UNIFORM_TISSUE_HU[0]) & (means < UNIFORM_TISSUE_HU[1]) & (hu.min() < hu.max())
    is_selected[is_selected.copy()] = is_tissue
    return tiles[is_tissue], is_selected


def _compute_detrended_sd(tiles: Array) -> Array:
    """Return the standard deviation of each of `tiles` after removing its linear trend."""
    tile_size = tiles.shape[1]
    ramp = np.arange(tile_size) - (tile_size - 1) / 2
    ramp /= ramp.std()
    trend_variances = sum(np.square(tiles.mean(axis=axis) @ ramp / tile_size) for axis in (1, 2))
    return np.asarray(
        np.sqrt((tiles.var(axis=(1, 2)) - trend_variances).clip(min=0) * tile_size**2 / (tile_size**2 - 3))
    )
