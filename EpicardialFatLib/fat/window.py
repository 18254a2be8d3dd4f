"""The HU threshold: the range of attenuation that is classified as fat."""

from dataclasses import dataclass

from ..errors import InputError
from ..images.geometry.volume import Array, Mask

MIN_WINDOW_HU = -300
MAX_WINDOW_HU = 50


@dataclass(frozen=True)
class HuWindow:
    """A range of HU that includes both bounds."""

    low: int = -190
    high: int = -30

    def __post_init__(self) -> None:
        if not MIN_WINDOW_HU <= self.low < self.high <= MAX_WINDOW_HU:
            raise InputError(
                f"The HU threshold must run from low to high within {MIN_WINDOW_HU} to {MAX_WINDOW_HU} HU, "
                f"but is {self.low} to {self.high} HU."
            )

    def contains_hu(self, hu: Array) -> Mask:
        """Return where the values `hu` lie within the range."""
        return (hu >= self.low) & (hu <= self.high)


STANDARD_WINDOW = HuWindow()
# docs/reference/method.md cites the source of each preset.
WINDOW_PRESETS = (STANDARD_WINDOW, HuWindow(-190, -40), HuWindow(-190, -45), HuWindow(-185, -45), HuWindow(-180, -20))
