"""The building blocks of the U-Nets in `published_unets.py`.

The submodule names are the tensor names of saved checkpoints, so they must not change. They match those of MONAI's
`BasicUNet`, `BasicUNetPlusPlus` and `AttentionUnet`.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Literal

import torch
from torch import nn

type DimensionCount = Literal[2, 3]
type ActivationFactory = Callable[[], nn.Module]


def create_relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def build_sequence(**layers: nn.Module) -> nn.Sequential:
    """Chain `layers` in order, with their keywords as submodule names."""
    return nn.Sequential(OrderedDict(layers))


def build_convolution(
    dimension_count: DimensionCount, in_channels: int, out_channels: int, create_activation: ActivationFactory
) -> nn.Sequential:
    """Build a size-preserving convolution with a kernel size of 3, batch normalization and an activation.

    Args:
        dimension_count: The number of spatial dimensions.
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        create_activation: The factory of the activation module.
    """
    convolution_type = nn.Conv2d if dimension_count == 2 else nn.Conv3d
    normalization_type = nn.BatchNorm2d if dimension_count == 2 else nn.BatchNorm3d
    return build_sequence(
        conv=convolution_type(in_channels, out_channels, 3, padding=1, bias=False),
        adn=build_sequence(N=normalization_type(out_channels), A=create_activation()),
    )


def build_double_convolution(
    dimension_count: DimensionCount, in_channels: int, out_channels: int, create_activation: ActivationFactory
) -> nn.Sequential:
    """Build two convolutions, the first from `in_channels` to `out_channels`.

    `dimension_count` and `create_activation` are as in `build_convolution`.
    """
    return build_sequence(
        conv_0=build_convolution(dimension_count, in_channels, out_channels, create_activation),
        conv_1=build_convolution(dimension_count, out_channels, out_channels, create_activation),
    )


def build_encoder_stage(
    dimension_count: DimensionCount, in_channels: int, out_channels: int, create_activation: ActivationFactory
) -> nn.Sequential:
    """Build a max pooling that halves each axis, then a double convolution from `in_channels` to `out_channels`.

    `dimension_count` and `create_activation` are as in `build_convolution`.
    """
    return build_sequence(
        max_pooling=nn.MaxPool2d(2) if dimension_count == 2 else nn.MaxPool3d(2),
        convs=build_double_convolution(dimension_count, in_channels, out_channels, create_activation),
    )


def build_upsampling(in_channels: int, out_channels: int) -> nn.Sequential:
    """Build a 3D nearest-neighbour upsampling by 2, after a 1x1x1 convolution if `in_channels` != `out_channels`."""
    return build_sequence(
        preconv=nn.Conv3d(in_channels, out_channels, 1) if in_channels != out_channels else nn.Identity(),
        interpolation=nn.Upsample(scale_factor=2.0, mode="nearest"),
    )


class AttentionGate(nn.Module):
    """The 3D additive attention gate, which scales skip features by a coefficient between 0 and 1 for each voxel."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        hidden_channels = max(1, channel_count // 2)
        self.W_g = _build_projection(channel_count, hidden_channels)
        self.W_x = _build_projection(channel_count, hidden_channels)
        self.psi = _build_projection(hidden_channels, 1)

    def forward(self, gating_features: torch.Tensor, skip_features: torch.Tensor) -> torch.Tensor:
        """Scale `skip_features` by the attention coefficients computed from them and `gating_features`."""
        hidden_features = torch.relu(self.W_g(gating_features) + self.W_x(skip_features))
        return skip_features * torch.sigmoid(self.psi(hidden_features))


class NestedDecoderNode(nn.Module):
    """A 2D node of U-Net++: upsamples the coarser features, appends them to the skip features and convolves both."""

    def __init__(self, *, coarse_channels: int, upsampled_channels: int, skip_channels: int, out_channels: int) -> None:
        super().__init__()
        self.upsample = build_sequence(deconv=nn.ConvTranspose2d(coarse_channels, upsampled_channels, 2, 2))
        self.convs = build_double_convolution(2, skip_channels + upsampled_channels, out_channels, create_relu)

    def forward(self, coarse_features: torch.Tensor, skip_features: list[torch.Tensor]) -> torch.Tensor:
        """Merge `coarse_features` from the level below with the `skip_features` of this level."""
        features: torch.Tensor = self.convs(torch.cat([*skip_features, self.upsample(coarse_features)], 1))
        return features


def _build_projection(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(build_sequence(conv=nn.Conv3d(in_channels, out_channels, 1)), nn.BatchNorm3d(out_channels))
