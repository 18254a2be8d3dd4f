"""Conversion between `Volume` and SimpleITK images."""

import locale
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import SimpleITK as sitk

from .volume import Grid, Volume

# ITK's warnings quote paths, which can contain patient names. This package checks those conditions itself.
sitk.ProcessObject.SetGlobalWarningDisplay(False)
_locale_lock = threading.Lock()
_locales_to_restore: list[str | None] = []  # One entry per active `use_c_numeric_locale` block, on any thread.


@contextmanager
def use_c_numeric_locale() -> Iterator[None]:
    """Use the C numeric locale inside the block.

    Under a German locale, ITK would read a NRRD spacing of 2.5 as 2, and write 2,5. The locale is process-wide, so only
    the last block to exit restores it.
    """
    with _locale_lock:
        previous_locale = None if locale.localeconv()["decimal_point"] == "." else locale.setlocale(locale.LC_NUMERIC)
        _locales_to_restore.append(previous_locale)
        if previous_locale:
            locale.setlocale(locale.LC_NUMERIC, "C")
    try:
        yield
    finally:
        with _locale_lock:
            if previous_locale := _locales_to_restore.pop():
                locale.setlocale(locale.LC_NUMERIC, previous_locale)


def get_image_grid(image: Any) -> Grid:
    """Return the grid of the first three axes of `image`, which is a SimpleITK image or file reader.

    A 2D image is treated as one axial slice of 1 mm.
    """
    dimension_count = image.GetDimension()
    steps_mm = np.eye(max(3, dimension_count))
    origin_mm = np.zeros(max(3, dimension_count))
    steps_mm[:dimension_count, :dimension_count] = (
        np.reshape(image.GetDirection(), (dimension_count, dimension_count)) * image.GetSpacing()
    )
    origin_mm[:dimension_count] = image.GetOrigin()
    return Grid((*image.GetSize(), 1)[2::-1], steps_mm[:3, 2::-1], origin_mm[:3])


def is_same_grid(first: Grid, second: Grid) -> bool:
    """Return whether `first` and `second` are equal within the rounding error of a file header."""
    return (
        first.shape == second.shape
        and np.allclose(first.steps_mm, second.steps_mm, atol=1e-4)
        and np.allclose(first.origin_mm, second.origin_mm, atol=0.01)
    )


class _ImageBuffer:
    """Exposes an image's buffer to numpy without a copy, and keeps the image alive."""

    def __init__(self, image: sitk.Image) -> None:
        self._image = image
        self.__array_interface__ = sitk.GetArrayViewFromImage(image).__array_interface__


def from_itk(image: sitk.Image) -> Volume:
    """Convert `image` to a volume that shares its buffer."""
    return Volume(np.asarray(_ImageBuffer(image)), get_image_grid(image))


def resample_to_grid(volume: Volume, grid: Grid, interpolator: int = sitk.sitkLinear) -> Volume:
    """Resample `volume` to `grid` by patient position, with a SimpleITK `interpolator`. Voxels outside it are zero."""
    spacing_mm = grid.spacing_mm[::-1]
    geometry = grid.origin_mm.tolist(), spacing_mm.tolist(), (grid.steps_mm[:, ::-1] / spacing_mm).ravel().tolist()
    size = [int(length) for length in grid.shape[::-1]]
    return from_itk(sitk.Resample(to_itk(volume), size, sitk.Transform(), interpolator, *geometry))


def to_itk(volume: Volume) -> sitk.Image:
    """Copy `volume` to a SimpleITK image. A fourth axis becomes the components of a vector image."""
    image = sitk.GetImageFromArray(volume.voxels, isVector=volume.voxels.ndim == 4)
    set_image_grid(image, volume.grid)
    return image


def set_image_grid(image: sitk.Image, grid: Grid) -> None:
    """Set the spacing, direction and origin of `image` from `grid`."""
    image.SetSpacing(grid.spacing_mm[::-1].tolist())
    image.SetDirection((grid.steps_mm / grid.spacing_mm)[:, ::-1].ravel().tolist())
    image.SetOrigin(grid.origin_mm.tolist())
