"""The interface that the training loop requires of every network."""

from abc import ABC, abstractmethod

import torch
from torch import nn


class Network(nn.Module, ABC):
    """Maps a batch of one-channel volumes to logits."""

    @abstractmethod
    def compute_supervised_outputs(self, image: torch.Tensor) -> list[torch.Tensor]:
        """Return every output for `image` that receives a loss. The first is the prediction."""

    @abstractmethod
    def get_encoder_modules(self) -> list[nn.Module]:
        """Return the modules that form the encoder."""

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Return the prediction for `image`, whose shape is (batch, 1, slices, rows, columns)."""
        return self.compute_supervised_outputs(image)[0]
