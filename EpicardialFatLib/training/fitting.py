"""Fitting of a locator or segmenter: seeded, resumable, in mixed precision and with early stopping."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..networks.config import NetworkConfig
from ..networks.network import Network
from ..results.atomic import replace_atomically
from .batches import choose_prefetch_thread_count, create_batch, prefetch_batches
from .examples import TrainingExample
from .loop import TrainingHistory, run_training_loop
from .losses import compute_total_loss
from .optimizer import ScheduledOptimizer
from .patches import Patch
from .recipes import Recipe

log = logging.getLogger(__name__)
CHECKPOINT_INTERVAL_STEPS = 100  # This is also the interval of validation and logging.
VALIDATION_BATCH_COUNT = 8


def fit_network(
    network: Network,
    config: NetworkConfig,
    recipe: Recipe,
    examples: Sequence[TrainingExample],
    *,
    validation_examples: Sequence[TrainingExample] = (),
    seed: int,
    checkpoint_path: Path,
    device: str,
) -> TrainingHistory:
    """Train `network` in place, and leave it on the CPU in evaluation mode.

    Args:
        network: The network to train.
        config: The configuration from which it was built.
        recipe: The hyperparameters.
        examples: The training examples.
        validation_examples: If there are any, the network ends with the weights that had the lowest loss on them.
        seed: The seed of the batches.
        checkpoint_path: Where the state is saved periodically. If the file exists, training resumes from it.
        device: "cpu" or "cuda".
    """
    optimizer = ScheduledOptimizer(_prepare_network(network, recipe, device), recipe)
    history = TrainingHistory()
    stateful_objects: list[Any] = [network, *optimizer.optimizers]
    if checkpoint_path.exists():
        history_fields, states = torch.load(checkpoint_path, map_location=device, weights_only=True)
        history = TrainingHistory(**history_fields)
        for stateful_object, state in zip(stateful_objects, states, strict=True):
            stateful_object.load_state_dict(state)

    use_bfloat16 = recipe.mixed_precision and (device != "cpu" or _can_use_bfloat16_on_cpu(config, recipe))

    def compute_batch_loss(batch: Patch) -> torch.Tensor:
        batch = Patch(*(tensor.to(device) for tensor in batch))
        with torch.autocast(device, torch.bfloat16, enabled=use_bfloat16):
            outputs = network.compute_supervised_outputs(batch.image[:, None])
        return compute_total_loss(outputs, batch, recipe)

    def get_progress() -> float:
        if history.count_validations_since_best() >= (recipe.patience or np.inf):
            return 1
        return max(len(history.losses) / recipe.steps, history.cpu_seconds / 60 / (recipe.cpu_minutes or np.inf))

    def compute_step_loss(_step_index: int) -> torch.Tensor:
        # The last steps use the fixed normalization statistics of inference, not those of a small batch.
        network.train(get_progress() < 0.85 and not recipe.contracting_only)
        return compute_batch_loss(next(batches))

    def compute_validation_loss() -> float:
        network.eval()
        unaugmented_recipe = replace(recipe, augmented=False)
        with torch.no_grad():
            losses = [
                compute_batch_loss(create_batch(validation_examples, config, unaugmented_recipe, seed, batch_index))
                for batch_index in range(VALIDATION_BATCH_COUNT)
            ]
        return torch.stack(losses).mean().item()

    def validate_and_save(step_count: int) -> None:
        if step_count % CHECKPOINT_INTERVAL_STEPS and get_progress() < 1:
            return
        loss_text = f"loss {np.mean(history.losses[-CHECKPOINT_INTERVAL_STEPS:]):.4f}"
        if validation_examples:
            history.validation[step_count] = compute_validation_loss()
            loss_text += f", validation loss {history.validation[step_count]:.4f}"
            if not history.count_validations_since_best():
                history.best_weights = copy.deepcopy(network.state_dict())
        network_name = checkpoint_path.stem.partition("-")[0]
        log.info("%s: %d%%, step %d, %s", network_name, min(100, 100 * get_progress()), step_count, loss_text)
        with replace_atomically(checkpoint_path) as temporary_path:
            states = [stateful_object.state_dict() for stateful_object in stateful_objects]
            torch.save((asdict(history), states), temporary_path)

    batch_factory = partial(create_batch, examples, config, recipe, seed)
    thread_count = choose_prefetch_thread_count(recipe, device)
    with prefetch_batches(batch_factory, len(history.losses), thread_count, device) as batches:
        try:
            run_training_loop(
                network,
                optimizer,
                history,
                compute_step_loss=compute_step_loss,
                get_progress=get_progress,
                on_step_finished=validate_and_save,
            )
        except FloatingPointError as error:
            raise InputError(f"{error} Try --full-precision or a lower --rate.") from error
    if history.best_weights:
        network.load_state_dict(history.best_weights)
    network.cpu().eval()
    return history


def _can_use_bfloat16_on_cpu(config: NetworkConfig, recipe: Recipe) -> bool:
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():  # torch would emulate it, which is many times slower.
        return False
    # torch 2.13 computes a wrong bfloat16 gradient for a 3D convolution whose input is two slices deep.
    slice_multiple = config.size_multiple[0]
    return not (slice_multiple > 1 and recipe.patch[0] < 3 * slice_multiple)


def _prepare_network(network: Network, recipe: Recipe, device: str) -> list[torch.nn.Parameter]:
    """Move `network` to `device` in a channels-last layout, and return the weights that `recipe` trains."""
    is_planar = all(weight.ndim < 5 for weight in network.parameters())
    layout = torch.channels_last if is_planar else torch.channels_last_3d
    network.to(device, memory_format=layout)  # type: ignore[call-overload]
    network.requires_grad_(not recipe.contracting_only)
    for module in network.get_encoder_modules():
        module.requires_grad_()
    return [weight for weight in network.parameters() if weight.requires_grad]
