"""A compact 3D U-Net, designed for inference on a CPU.

A strided stem, one convolution per level and additive skip connections need a fraction of the operations of a standard
U-Net. Batch normalization folds into the weights, and keeps each voxel's output independent of the crop.
"""

from itertools import pairwise

import torch
from torch import nn

from ..images.scan import AIR_HU
from .config import HU_PER_UNIT, NetworkConfig
from .network import Network

# The level and width of two window/level input channels, converted from HU to normalized input units.
_INPUT_WINDOWS = [((level - AIR_HU) / HU_PER_UNIT, width / HU_PER_UNIT) for level, width in ((-85, 110), (0, 140))]


def _build_block(
    in_channels: int, out_channels: int, kernel_size: tuple[int, ...], stride: tuple[int, ...] = (1, 1, 1)
) -> nn.Sequential:
    """Build a 3D convolution with batch normalization and a ReLU."""
    padding = tuple((size - 1) // 2 for size in kernel_size)
    convolution = nn.Conv3d(in_channels, out_channels, kernel_size, stride, padding, bias=False)  # type: ignore[arg-type]
    return nn.Sequential(convolution, nn.BatchNorm3d(out_channels), nn.ReLU(inplace=True))


class CompactUNet(Network):
    """The default locator and segmenter. Attribute names are the tensor names of saved checkpoints."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        widths = config.widths
        strides = config.strides
        # The finest level dominates the cost, so it convolves in-plane only unless the stem strides across slices.
        kernel_sizes = [(1, 3, 3) if strides[0][0] == 1 else (3, 3, 3)] + [(3, 3, 3)] * (len(widths) - 1)
        stem = _build_block(3, widths[0], tuple(stride + 2 for stride in strides[0]), strides[0])
        self.down = nn.ModuleList([nn.Sequential(stem, _build_block(widths[0], widths[0], kernel_sizes[0]))])
        self.narrow = nn.ModuleList()
        self.up = nn.ModuleList()
        for level, (fine_channels, coarse_channels) in enumerate(pairwise(widths), start=1):
            stride = strides[level]
            downsampling = _build_block(fine_channels, coarse_channels, tuple(2 * step - 1 for step in stride), stride)
            self.down.append(
                nn.Sequential(downsampling, _build_block(coarse_channels, coarse_channels, kernel_sizes[level]))
            )
            upsampling = nn.Upsample(scale_factor=tuple(float(step) for step in stride))
            self.narrow.append(nn.Sequential(nn.Conv3d(coarse_channels, fine_channels, 1), upsampling))
            self.up.append(_build_block(fine_channels, fine_channels, kernel_sizes[level - 1]))
        self.bottom = _build_block(widths[-1], widths[-1], kernel_sizes[-1])
        self.head = nn.Conv3d(widths[0], 2, 1)

    def get_encoder_modules(self) -> list[nn.Module]:
        return [self.down, self.bottom]

    def compute_supervised_outputs(self, image: torch.Tensor) -> list[torch.Tensor]:
        """Return the only output for `image`, with the channels `INSIDE_CHANNEL` and `HEIGHT_CHANNEL`."""
        # The pericardium is a few dozen HU above fat, next to edges of hundreds of HU. Narrow windows amplify it.
        windowed_images = [((image - level) * (2 / width)).clamp(-1, 1) for level, width in _INPUT_WINDOWS]
        features = torch.cat([image - 1, *windowed_images], 1)
        skip_features = []
        for encoder_stage in self.down:
            features = encoder_stage(features)
            skip_features.append(features)
        features = skip_features.pop() + self.bottom(features)
        for upsampling, decoder_block in zip(reversed(self.narrow), reversed(self.up), strict=True):
            features = decoder_block(upsampling(features) + skip_features.pop())
        return [self.head(features)]
