"""Network configurations, input normalization and output channels, shared by the ONNX and torch backends."""

from dataclasses import dataclass

import numpy as np

from ..images.geometry.volume import Array
from ..images.scan import AIR_HU
from .names import COMPACT_NETWORK, LABEL_NAMES, NETWORK_NAMES

# The training scans were stored clipped to the range from `AIR_HU` to this value, so every input is clipped likewise.
MAX_INPUT_HU = 200
HU_PER_UNIT = 300

# Output channels: the logit of lying inside the pericardium, and the height above the pulmonary bifurcation.
INSIDE_CHANNEL = 0
HEIGHT_CHANNEL = 1
HEIGHT_UNIT_MM = 15.0
HEIGHT_RANGE_MM = 45.0


@dataclass(frozen=True)
class NetworkConfig:
    """The architecture and resolution of a U-Net. The field names are keys of `model.json`.

    The decoder does not undo the first stride: the output is smooth, so the caller interpolates it.

    Attributes:
        spacing_mm: The voxel spacing of the input, in (slice, row, column) order.
        widths: The channel count of each level, the finest first.
        strides: The stride of each level along each axis.
        network: The architecture, one of `NETWORK_NAMES`.
        deep_supervision: Whether intermediate decoder outputs also receive a loss.
        label: The structure that the network segments, one of `LABEL_NAMES`.
        knows_height: Whether the network predicts `HEIGHT_CHANNEL`. If not, the locator sets the superior limit.
    """

    spacing_mm: tuple[float, ...]
    widths: tuple[int, ...]
    strides: tuple[tuple[int, ...], ...]
    network: str = COMPACT_NETWORK
    deep_supervision: bool = False
    label: str = "pericardium"
    knows_height: bool = True

    def __post_init__(self) -> None:
        has_valid_shape = (
            len(self.widths) == len(self.strides) and len(self.spacing_mm) == 3 and min(self.spacing_mm) > 0
        )
        if not (has_valid_shape and self.network in NETWORK_NAMES and self.label in LABEL_NAMES):
            raise ValueError(f"Unsupported network configuration: {self!r}")

    @property
    def output_stride(self) -> Array:
        """The number of input voxels per output voxel along each axis."""
        return np.array(self.strides[0])

    @property
    def size_multiple(self) -> Array:
        """The number that must divide the input size along each axis."""
        return np.asarray(np.prod(self.strides, axis=0))


DEFAULT_CONFIGS = {
    "locator": NetworkConfig((4, 4, 4), (32, 48, 64), ((2, 2, 2), (2, 2, 2), (2, 2, 2))),
    "segmenter": NetworkConfig((3, 1, 1), (32, 48, 64, 96), ((1, 2, 2), (1, 2, 2), (2, 2, 2), (2, 2, 2))),
}


def _create_published_config(
    name: str, spacing_mm: tuple[float, ...], widths: tuple[int, ...], *, deep_supervision: bool
) -> NetworkConfig:
    pooling_stride = (1, 2, 2) if name == "unet-plus-plus" else (2, 2, 2)
    return NetworkConfig(
        spacing_mm, widths, ((1, 1, 1), *[pooling_stride] * 4), name, deep_supervision, knows_height=False
    )


# The segmenters that can be trained, with the size and resolution that their papers give.
SEGMENTER_CONFIGS = {
    config.network: config
    for config in (
        DEFAULT_CONFIGS["segmenter"],
        _create_published_config("unet", (1.5, 1, 1), (16, 32, 64, 128, 256), deep_supervision=False),
        _create_published_config("attention-unet", (1.5, 1, 1), (16, 32, 64, 128, 256), deep_supervision=True),
        _create_published_config("dau-net", (1.5, 1, 1), (16, 32, 64, 128, 256), deep_supervision=True),
        _create_published_config("unet-plus-plus", (1.5, 1, 1), (64, 128, 256, 512, 512), deep_supervision=True),
        _create_published_config("ag-dsv-unet", (2.5, 0.5, 0.5), (32, 64, 128, 256, 512), deep_supervision=True),
        _create_published_config("ag-unet", (2.5, 0.5, 0.5), (32, 64, 128, 256, 512), deep_supervision=False),
        _create_published_config("dsv-unet", (2.5, 0.5, 0.5), (32, 64, 128, 256, 512), deep_supervision=True),
    )
}


def normalize_network_input(hu: Array) -> Array:
    """Clip and scale `hu` to the input range of the networks. Air maps to 0, the padding value of a convolution."""
    normalized = hu.astype(np.float32)
    np.clip(normalized, AIR_HU, MAX_INPUT_HU, out=normalized)
    normalized -= AIR_HU
    normalized *= 1 / HU_PER_UNIT
    return normalized
