"""Optimizers with their learning rate schedules, in the form that `run_training_loop` takes."""

from collections.abc import Callable

import torch
from torch import nn, optim

from .muon import Float32Muon
from .recipes import Recipe

_OPTIMIZER_FACTORIES: dict[str, Callable[[list[nn.Parameter]], optim.Optimizer]] = {
    "sgd": lambda weights: optim.SGD(weights, 1e-4, momentum=0.9, nesterov=True),
    "adam": lambda weights: optim.Adam(weights, 1e-4),
    "rmsprop": lambda weights: optim.RMSprop(weights, 1e-3, weight_decay=1e-8, momentum=0.9),
}


class ScheduledOptimizer:
    """The optimizer and the schedule of a recipe. The weights must be stored in a channels-last layout."""

    def __init__(self, weights: list[nn.Parameter], recipe: Recipe) -> None:
        self._weights = weights
        self._recipe = recipe
        self._kernel_matrix_views: list[tuple[nn.Parameter, torch.Tensor]] = []
        if recipe.optimiser == "muon":
            # Muon reaches Adam's loss in far fewer steps. It accepts only matrices, so it is given views of the
            # kernels.
            kernels = [weight for weight in weights if weight.ndim >= 4 and min(weight.shape[:2]) > 2]
            other_weights = [weight for weight in weights if all(weight is not kernel for kernel in kernels)]
            self._kernel_matrix_views = [(kernel, _as_matrix(kernel.detach())) for kernel in kernels]
            muon_type = Float32Muon if weights[0].is_cpu else optim.Muon
            muon = muon_type([matrix for _, matrix in self._kernel_matrix_views], 0.015, weight_decay=0.03)
            self.optimizers: list[optim.Optimizer] = [muon, optim.AdamW(other_weights, 0.006, weight_decay=0)]
        else:
            self.optimizers = [_OPTIMIZER_FACTORIES[recipe.optimiser](weights)]
        self._peak_learning_rates = [optimizer.param_groups[0]["lr"] * recipe.rate for optimizer in self.optimizers]

    def step(self, step_index: int, progress: float) -> None:
        """Clip the gradients and update the weights, at the learning rate for `step_index` and `progress` (0 to 1)."""
        nn.utils.clip_grad_norm_(self._weights, 2, error_if_nonfinite=True)
        for kernel, matrix in self._kernel_matrix_views:
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        rate_factor = min((step_index + 1) / 30, 1, (1 - progress) / 0.75) if self._recipe.optimiser == "muon" else 1
        for optimizer, peak_rate in zip(self.optimizers, self._peak_learning_rates, strict=True):
            optimizer.param_groups[0]["lr"] = peak_rate * rate_factor
            optimizer.step()


class OneCycleOptimizer:
    """The optimizer of `schedule`, with its gradient norm clipped to `max_gradient_norm` unless that is None."""

    def __init__(self, schedule: optim.lr_scheduler.OneCycleLR, max_gradient_norm: float | None = None) -> None:
        self._schedule = schedule
        self._max_gradient_norm = max_gradient_norm

    def step(self, step_index: int, progress: float) -> None:
        """Update the weights. `step_index` and `progress` are unused, because the schedule counts its own steps."""
        optimizer = self._schedule.optimizer
        if self._max_gradient_norm is not None:
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            nn.utils.clip_grad_norm_(weights, self._max_gradient_norm)
        optimizer.step()
        self._schedule.step()


def _as_matrix(kernel: torch.Tensor) -> torch.Tensor:
    return kernel.movedim(1, -1).flatten(1)
