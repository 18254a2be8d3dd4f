"""A CT that is denoised on demand, box by box. Denoising is slow, so no voxel is processed twice."""

import threading

from ..images.geometry.cropped_mask import CroppedMask, merge_boxes
from ..images.geometry.volume import Array, Box, Volume
from .parameters import DenoisingParameters


class DenoisedImage:
    """A copy of a CT in which the denoised box grows to cover every request."""

    def __init__(
        self, ct: Volume, denoising: DenoisingParameters, patch: tuple[Box, Array] | None = None, thread_count: int = 0
    ) -> None:
        """Prepare to apply `denoising` to `ct` with `thread_count` threads (0 for all cores).

        `patch` holds voxels that are already denoised, as returned by `get_denoised_patch` in another process.
        """
        self.denoising = denoising
        self._ct = ct
        self._thread_count = thread_count
        self._image = Volume(ct.voxels.copy(), ct.grid) if denoising else ct
        self._denoised_box: Box = CroppedMask().box
        self._lock = threading.Lock()  # The thread that saves a case renders its preview from this image.
        if patch and denoising:
            self._denoised_box, self._image.voxels[patch[0]] = patch

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Pickle without the lock, which cannot be pickled, so that a process pool can return the image."""
        return type(self), (self._ct, self.denoising, self.get_denoised_patch(), self._thread_count)

    def ensure_denoised(self, box: Box) -> Volume:
        """Return the whole CT, denoised at least within `box`."""
        if self.denoising:
            with self._lock:
                merged_box = merge_boxes(self._denoised_box, box)
                for missing_box in _subtract_box(merged_box, self._denoised_box):
                    self._image.voxels[missing_box] = self.denoising.denoise_box(
                        self._ct, missing_box, self._thread_count
                    ).voxels
                self._denoised_box = merged_box
        return self._image

    def get_denoised_patch(self) -> tuple[Box, Array]:
        """Return the box that has been denoised so far, and a copy of its voxels."""
        return self._denoised_box, self._image.voxels[self._denoised_box].copy()


def _subtract_box(outer: Box, inner: Box) -> list[Box]:
    """Return up to six boxes that cover the part of `outer` that is outside `inner`."""
    if inner == CroppedMask().box:
        return [outer]
    boxes = []
    for axis in range(3):
        for side in (slice(outer[axis].start, inner[axis].start), slice(inner[axis].stop, outer[axis].stop)):
            if side.start < side.stop:
                boxes.append((*inner[:axis], side, *outer[axis + 1 :]))
    return boxes
