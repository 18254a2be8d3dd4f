"""The Muon optimizer for training on a CPU."""

import math
from collections.abc import Callable

import torch
from torch import optim


class Float32Muon(optim.Muon):
    """`torch.optim.Muon` with Nesterov momentum, whose orthogonalization runs in float32.

    torch orthogonalizes in bfloat16, which dominates the training time on a CPU without bfloat16 instructions.
    """

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        """Update each matrix from its gradient. `closure` must be None."""
        if closure is not None:
            raise ValueError("Float32Muon.step does not support a closure.")
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                momentum_buffer = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
                momentum_buffer.lerp_(matrix.grad, 1 - group["momentum"])
                update = matrix.grad.lerp(momentum_buffer, group["momentum"])
                update = _orthogonalize(update, group["ns_coefficients"], group["ns_steps"], group["eps"])
                row_count, column_count = matrix.shape
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(update, alpha=-group["lr"] * math.sqrt(max(1, row_count / column_count)))


def _orthogonalize(
    matrix: torch.Tensor, coefficients: tuple[float, float, float], iteration_count: int, min_norm: float
) -> torch.Tensor:
    """Move the singular values of `matrix` towards 1 by the quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T, coefficients, iteration_count, min_norm).T
    linear, cubic, quintic = coefficients
    matrix = matrix / matrix.norm().clamp(min=min_norm)
    for _ in range(iteration_count):
        gram_matrix = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram_matrix + quintic * gram_matrix @ gram_matrix) @ matrix
    return matrix
