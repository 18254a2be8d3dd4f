"""The training loop that all networks share. The caller supplies the batches, the loss and the optimizer."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch

from .optimizer import OneCycleOptimizer, ScheduledOptimizer


@dataclass
class TrainingHistory:
    """The state of a run, apart from its network and optimizer. The field names are keys in checkpoints."""

    losses: list[float] = field(default_factory=list)  # One per step.
    validation: dict[int, float] = field(default_factory=dict)  # The validation loss by step count.
    cpu_seconds: float = 0
    best_weights: dict[str, torch.Tensor] | None = None  # The weights with the lowest validation loss.

    def count_validations_since_best(self) -> int:
        """Return the number of validations after the one with the lowest loss."""
        return int(np.argmin(list(self.validation.values())[::-1])) if self.validation else 0


def run_training_loop(
    network: torch.nn.Module,
    optimizer: ScheduledOptimizer | OneCycleOptimizer,
    history: TrainingHistory,
    *,
    compute_step_loss: Callable[[int], torch.Tensor],
    get_progress: Callable[[], float],
    on_step_finished: Callable[[int], None] | None = None,
) -> None:
    """Train until the progress reaches 1. Raises `FloatingPointError` if a loss is not finite.

    Args:
        network: The network whose gradients are reset in each step.
        optimizer: Updates the weights and the learning rate.
        history: Receives the loss and the CPU time of each step. Training resumes after the steps that it contains.
        compute_step_loss: Returns the loss of the batch for a step index.
        get_progress: Returns the completed fraction of the run.
        on_step_finished: Called with the number of completed steps, to report, validate or save.
    """
    while (progress := get_progress()) < 1:
        start_seconds = time.process_time()
        step_index = len(history.losses)
        loss = compute_step_loss(step_index)
        if not loss.isfinite():
            raise FloatingPointError(f"The loss is not finite at step {step_index + 1}.")
        network.zero_grad()
        loss.backward()
        optimizer.step(step_index, progress)
        history.losses.append(loss.item())
        history.cpu_seconds += time.process_time() - start_seconds
        if on_step_finished:
            on_step_finished(step_index + 1)
