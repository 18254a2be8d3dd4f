"""Batches of patches, prefetched on other threads. A batch depends only on the seed and its index."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from math import prod

import numpy as np
import torch

from ..networks.config import NetworkConfig
from .examples import TrainingExample
from .patches import Patch, sample_patch
from .recipes import Recipe

MAX_PATCH_THREAD_COUNT = 12
MAX_PREFETCHED_VOXEL_COUNT = 50_000_000  # Sampling a patch needs about 100 bytes per voxel.


def create_batch(
    examples: Sequence[TrainingExample], config: NetworkConfig, recipe: Recipe, seed: int, batch_index: int
) -> Patch:
    """Sample the patches of `recipe` from `examples` at the spacing of `config`, seeded by `seed` and `batch_index`."""
    rng = np.random.default_rng([seed, batch_index])
    spacing_mm = np.array(config.spacing_mm, float)
    example_indices = rng.integers(len(examples), size=recipe.batch).tolist()
    patches = [sample_patch(examples[index], recipe, spacing_mm, rng) for index in example_indices]
    return Patch(*(torch.stack(tensors) for tensors in zip(*patches, strict=True)))


def choose_prefetch_thread_count(recipe: Recipe, device: str) -> int:
    """Return the thread count for sampling the batches of `recipe`, with a core reserved if `device` is a GPU."""
    available_count = torch.get_num_threads() - (device != "cpu")
    return max(
        1,
        min(available_count, MAX_PATCH_THREAD_COUNT, MAX_PREFETCHED_VOXEL_COUNT // (prod(recipe.patch) * recipe.batch)),
    )


@contextmanager
def prefetch_batches(
    batch_factory: Callable[[int], Patch], start_index: int, thread_count: int, device: str
) -> Iterator[Iterator[Patch]]:
    """Provide an iterator over the results of `batch_factory`, in order from `start_index`.

    They are created on `thread_count` threads, which run in parallel because torch and scipy release the GIL. `device`
    is where the network runs, which determines whether they are created between or during its steps.
    """
    torch_thread_count = torch.get_num_threads()
    pool = ThreadPoolExecutor(thread_count, initializer=torch.set_num_threads, initargs=(1,))

    def iter_between_steps() -> Iterator[Patch]:
        """Sample while the network is idle. On a CPU it uses every core, and each layer would wait for a busy one."""
        for start in count(start_index, thread_count):
            yield from list(pool.map(batch_factory, range(start, start + thread_count)))

    def iter_during_steps() -> Iterator[Patch]:
        futures = deque(
            pool.submit(batch_factory, batch_index) for batch_index in range(start_index, start_index + thread_count)
        )
        for batch_index in count(start_index + thread_count):
            futures.append(pool.submit(batch_factory, batch_index))
            yield futures.popleft().result()

    try:
        yield iter_between_steps() if device == "cpu" else iter_during_steps()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(torch_thread_count)  # Otherwise, threads started later would inherit the pool's setting.
