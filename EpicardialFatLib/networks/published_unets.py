"""The U-Nets of the epicardial-fat literature. Attribute names are the tensor names of saved checkpoints."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from .blocks import (
    AttentionGate,
    NestedDecoderNode,
    build_convolution,
    build_double_convolution,
    build_encoder_stage,
    build_upsampling,
    create_relu,
)
from .config import NetworkConfig
from .network import Network

_ATTENTION_NETWORKS = ("attention-unet", "dau-net", "ag-dsv-unet", "ag-unet")
_SUMMED_OUTPUT_NETWORKS = ("ag-dsv-unet", "ag-unet", "dsv-unet")


class VolumeUNet(Network):
    """The 3D U-Net, with attention gates on its skip connections and deep supervision if `config` specifies them.

    With deep supervision, every decoder level outputs a logit map. The attention U-Net and DAU-Net combine the
    upsampled maps with a convolution. AG-DSV-U-Net adds each map to the next finer one after a transposed convolution.
    """

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        widths = config.widths
        create_activation = nn.PReLU if config.network == "dau-net" else create_relu
        self.down = nn.ModuleList([build_double_convolution(3, 1, widths[0], create_activation)])
        self.down.extend(
            build_encoder_stage(3, fine_channels, coarse_channels, create_activation)
            for fine_channels, coarse_channels in pairwise(widths)
        )
        self.widen = nn.ModuleList(
            build_upsampling(coarse_channels, fine_channels) for fine_channels, coarse_channels in pairwise(widths)
        )
        gated_widths = widths[:-1] if config.network in _ATTENTION_NETWORKS else ()
        self.gates = nn.ModuleList(AttentionGate(width) for width in gated_widths)
        self.up = nn.ModuleList(
            build_double_convolution(3, 2 * width, width, create_activation) for width in widths[:-1]
        )
        head_widths = widths[:-1] if config.deep_supervision else widths[:1]
        self.heads = nn.ModuleList(nn.Conv3d(width, 1, 1) for width in head_widths)
        sums_outputs = config.network in _SUMMED_OUTPUT_NETWORKS
        self.enlarge = nn.ModuleList(nn.ConvTranspose3d(1, 1, 2, 2) for _ in head_widths[1:] if sums_outputs)
        self.mix = nn.Conv3d(len(head_widths), 1, 1) if config.deep_supervision and not sums_outputs else None
        # Constant weights make the initial output a scaled sum of the logit maps instead of a random combination.
        for layer in filter(None, [*self.enlarge, self.mix]):
            nn.init.constant_(layer.get_parameter("weight"), 0.5)

    def get_encoder_modules(self) -> list[nn.Module]:
        return [self.down]

    def compute_supervised_outputs(self, image: torch.Tensor) -> list[torch.Tensor]:
        """Return the combined logits for `image`, then those of the coarser supervised levels."""
        features = image - 1
        skip_features = []
        for block in self.down:
            features = block(features)
            skip_features.append(features)
        logit_maps: list[torch.Tensor] = []  # Finest first.
        for level in reversed(range(len(self.up))):
            features = self.widen[level](features)
            skip = self.gates[level](features, skip_features[level]) if self.gates else skip_features[level]
            features = self.up[level](torch.cat([skip, features], 1))
            if level < len(self.heads):
                logit_maps.insert(0, self.heads[level](features))
        if self.mix:
            upsampled_maps = [
                functional.interpolate(logits, scale_factor=2.0**level, mode="trilinear") if level else logits
                for level, logits in enumerate(logit_maps)
            ]
            return [self.mix(torch.cat(upsampled_maps, 1)), *logit_maps[1:]]
        summed_logits = logit_maps[-1]
        for upsampling, finer_logits in zip(self.enlarge, reversed(logit_maps[:-1]), strict=True):
            summed_logits = upsampling(summed_logits) + finer_logits
        return [summed_logits, *logit_maps[1:]]


class NestedUNet(Network):
    """The 2D U-Net++ on a VGG16 encoder, run on each slice.

    A node's name ends in its resolution level and its column. Column 0 is the encoder.
    """

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        widths = config.widths
        self._level_count = len(widths)
        self._has_deep_supervision = config.deep_supervision
        self.nested = nn.ModuleDict({"conv_0_0": build_double_convolution(2, 1, widths[0], create_relu)})
        for level in range(1, len(widths)):
            self.nested[f"conv_{level}_0"] = build_encoder_stage(2, widths[level - 1], widths[level], create_relu)
        for column in range(1, len(widths)):
            for level in range(len(widths) - column):
                self.nested[f"upcat_{level}_{column}"] = NestedDecoderNode(
                    coarse_channels=widths[level + 1],
                    upsampled_channels=widths[level + 1] // 2 if level else widths[1],
                    skip_channels=column * widths[level],
                    out_channels=widths[level],
                )
        for column in range(1, len(widths)):
            self.nested[f"final_conv_0_{column}"] = nn.Conv2d(widths[0], 1, 1)
        for stage, width in zip(self.get_encoder_modules()[2:], widths[2:], strict=True):
            stage.add_module("third", build_convolution(2, width, width, create_relu))

    def get_encoder_modules(self) -> list[nn.Module]:
        return [self.nested[f"conv_{level}_0"] for level in range(self._level_count)]

    def compute_supervised_outputs(self, image: torch.Tensor) -> list[torch.Tensor]:
        """Return the logits for `image` of each supervised column, the last column first."""
        features = (image - 1).flatten(0, 2).unsqueeze(1)
        features_by_level = []
        for stage in self.get_encoder_modules():
            features = stage(features)
            features_by_level.append([features])
        for column in range(1, self._level_count):
            for level in range(self._level_count - column):
                node = self.nested[f"upcat_{level}_{column}"]
                features = node(features_by_level[level + 1][column - 1], features_by_level[level])
                features_by_level[level].append(features)
        last_column = self._level_count - 1
        output_columns = range(last_column, 0, -1) if self._has_deep_supervision else [last_column]
        return [
            self.nested[f"final_conv_0_{column}"](features_by_level[0][column]).reshape(image.shape)
            for column in output_columns
        ]
