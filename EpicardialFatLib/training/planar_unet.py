"""Conversion of the 3D U-Net to equivalent 2D operations on a batch of slices, for export.

ONNX Runtime has fast CPU kernels only for 2D convolutions.
"""

import copy

import torch
from torch import nn
from torch.nn import functional

from ..networks.network import Network


class _PlanarConvolution(nn.Module):
    """A 3D convolution, computed in 2D with the neighboring slices as channels."""

    def __init__(self, original: nn.Conv3d) -> None:
        super().__init__()
        self.depth = original.kernel_size[0]
        self.slice_stride = original.stride[0]
        self.slice_padding = int(original.padding[0])
        self.plane_stride_and_padding = original.stride[1:], original.padding[1:]
        self.weight = nn.Parameter(original.weight.transpose(1, 2).flatten(1, 2))
        self.bias = original.bias

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        if self.depth > 1:
            zero_slices = torch.zeros_like(slices[: self.slice_padding])
            slices = torch.cat([zero_slices, slices, zero_slices])
            slices = torch.cat(
                [slices[shift : shift + 1 - self.depth or None : self.slice_stride] for shift in range(self.depth)], 1
            )
        stride, padding = self.plane_stride_and_padding
        return functional.conv2d(slices, self.weight, self.bias, stride, padding)


class _PlanarUpsample(nn.Module):
    def __init__(self, factors: tuple[float, ...]) -> None:
        super().__init__()
        self.factors = factors

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        if self.factors[0] > 1:
            slices = torch.stack([slices] * int(self.factors[0]), 1).flatten(0, 1)
        upsampled: torch.Tensor = functional.interpolate(slices, scale_factor=self.factors[1:])
        return upsampled


class PlanarUNet(nn.Module):
    """A copy of a network in 2D operations. Like the original, it takes and returns one volume."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        for parent in list(self.network.modules()):
            children = dict(parent.named_children())
            if isinstance(norm := children.get("1"), nn.BatchNorm3d):
                children = {"0": nn.utils.fuse_conv_bn_eval(children["0"], norm)}  # type: ignore[type-var]
                parent.add_module("1", nn.Identity())
            for name, child in children.items():
                if isinstance(child, nn.Conv3d):
                    parent.add_module(name, _PlanarConvolution(child))
                elif isinstance(child, nn.Upsample) and isinstance(child.scale_factor, tuple):
                    parent.add_module(name, _PlanarUpsample(child.scale_factor))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Run the network on `image`, which has the shape (1, 1, slices, rows, columns)."""
        output: torch.Tensor = self.network(image[0].transpose(0, 1))
        return output.transpose(0, 1)[None]
