"""Tests of the float32 Muon optimizer."""

import pytest

torch = pytest.importorskip("torch")

from EpicardialFatLib.training.muon import Float32Muon  # noqa: E402


@pytest.mark.parametrize("shape", [(8, 72), (24, 9)])
def test_the_updates_match_those_of_torch_within_bfloat16_precision(shape):
    gradients = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    updates = []
    for optimizer_type in (Float32Muon, torch.optim.Muon):
        matrix = torch.ones(shape)
        optimizer = optimizer_type([matrix], 0.015, weight_decay=0.03)
        for gradient in gradients:
            matrix.grad = gradient.clone()
            optimizer.step()
        updates.append(matrix - 1)
    actual, expected = updates
    assert (actual - expected).norm() < 0.05 * expected.norm()
