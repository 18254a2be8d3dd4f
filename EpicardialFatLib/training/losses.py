"""The loss functions that a `Recipe` can select."""

from collections.abc import Callable

import torch
from torch.nn import functional

from ..networks.config import HEIGHT_CHANNEL, HEIGHT_RANGE_MM, HEIGHT_UNIT_MM, INSIDE_CHANNEL
from .patches import Patch
from .recipes import Recipe

DEEP_SUPERVISION_WEIGHT = 0.25  # The weight of each deep-supervision output.
DICE_SMOOTHING = 1e-5  # Keeps the Dice loss defined for a batch without foreground.


def compute_total_loss(outputs: list[torch.Tensor], batch: Patch, recipe: Recipe) -> torch.Tensor:
    """Return the loss of `recipe` on `batch`, summed over `outputs`: the main one, then those of deep supervision."""
    main_output = functional.interpolate(outputs[0].float().contiguous(), batch.image.shape[1:], mode="trilinear")
    loss = _LOSS_FUNCTIONS[recipe.loss](main_output[:, INSIDE_CHANNEL], batch, recipe)
    if main_output.shape[1] > HEIGHT_CHANNEL:
        loss = loss + recipe.height_weight * _compute_height_loss(main_output[:, HEIGHT_CHANNEL], batch)
    for auxiliary_output in outputs[1:]:
        factors = [
            full_size // reduced_size
            for full_size, reduced_size in zip(batch.image.shape[1:], auxiliary_output.shape[2:], strict=True)
        ]
        pooled_batch = (
            batch if max(factors) == 1 else Patch(*(functional.avg_pool3d(field, factors) for field in batch))
        )
        auxiliary_loss = _LOSS_FUNCTIONS[recipe.loss](auxiliary_output[:, INSIDE_CHANNEL].float(), pooled_batch, recipe)
        loss = loss + DEEP_SUPERVISION_WEIGHT * auxiliary_loss
    return loss


def _compute_weighted_loss(logits: torch.Tensor, batch: Patch, recipe: Recipe) -> torch.Tensor:
    weight = batch.labeled_mask * (1 + recipe.fat_weight * batch.fat_mask)
    dice_mask = batch.labeled_mask * (batch.fat_mask if recipe.fat_weight else 1)
    predicted = torch.sigmoid(logits) * dice_mask
    expected = batch.label * dice_mask
    dice_loss = (predicted - expected).square().sum() / (predicted.square().sum() + expected.square().sum() + 100)
    return functional.binary_cross_entropy_with_logits(logits, batch.label, weight) + dice_loss


def _compute_dice_loss(logits: torch.Tensor, batch: Patch, _recipe: Recipe) -> torch.Tensor:
    predicted = torch.sigmoid(logits) * batch.labeled_mask
    expected = batch.label * batch.labeled_mask
    return 1 - (2 * (predicted * expected).sum() + DICE_SMOOTHING) / (predicted.sum() + expected.sum() + DICE_SMOOTHING)


def _compute_dice_bce_loss(logits: torch.Tensor, batch: Patch, recipe: Recipe) -> torch.Tensor:
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, batch.label, batch.labeled_mask)
    return cross_entropy / 2 + _compute_dice_loss(logits, batch, recipe)


def _compute_mse_loss(logits: torch.Tensor, batch: Patch, _recipe: Recipe) -> torch.Tensor:
    return ((torch.sigmoid(logits) - batch.label).square() * batch.labeled_mask).mean()


def _compute_height_loss(height: torch.Tensor, batch: Patch) -> torch.Tensor:
    height_mm = batch.height_mm.nan_to_num().clamp(-HEIGHT_RANGE_MM, HEIGHT_RANGE_MM)
    weight = batch.label * batch.labeled_mask * batch.height_mm.isfinite() * (1.1 - height_mm.abs() / HEIGHT_RANGE_MM)
    error = functional.smooth_l1_loss(height, height_mm / HEIGHT_UNIT_MM, reduction="none", beta=0.2)
    return (error * weight).sum() / (weight.sum() + 0.01 * weight.numel())


_LOSS_FUNCTIONS: dict[str, Callable[[torch.Tensor, Patch, Recipe], torch.Tensor]] = {
    "weighted": _compute_weighted_loss,
    "dice": _compute_dice_loss,
    "dice-bce": _compute_dice_bce_loss,
    "mse": _compute_mse_loss,
}
