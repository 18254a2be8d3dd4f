"""The user's training options, which are validated before any scan is read."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..networks.config import SEGMENTER_CONFIGS, NetworkConfig
from ..networks.model import Model
from ..networks.names import COMPACT_NETWORK
from ..resources import DEFAULT_MODEL_DIRECTORY
from .recipes import RECIPES, Recipe

FINE_TUNING_RATE_FACTOR = 0.2
FINE_TUNING_STEP_COUNT = 500
# With the fast recipe, the papers' networks are reduced to a size that trains on a CPU in minutes.
FAST_SPACING_MM = (3.0, 1.5, 1.5)
FAST_WIDTH = 8
FAST_PATCH_AND_BATCH_SIZES = {"volume": ((48, 80, 80), 2), "slices": ((4, 112, 112), 4)}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The training options. None selects the value of the starting model, the network or the recipe.

    `repr(plan)` is part of the hash that identifies a run, so a change to the fields prevents resuming earlier runs.
    """

    network: str | None = None
    label: str | None = None
    width: int | None = None
    resolution_mm: tuple[float, float] | None = None  # The slice spacing and the pixel size.
    deep_supervision: bool | None = None
    recipe: str = "fast"
    slices: int | None = None
    pixels: int | None = None
    batch: int | None = None
    steps: int | None = None
    cpu_minutes: float | None = None
    rate: float | None = None
    patience: int | None = None
    augmented: bool | None = None
    mixed_precision: bool = True
    start_from: Path | None = None
    contracting_only: bool = False
    locator_from: Path | None = None
    locator_steps: int = 0
    seed: int = 0

    @property
    def locator_model_directory(self) -> Path | None:
        """The model whose locator is copied or trained further; None if a locator is trained from scratch."""
        return self.locator_from or self.start_from or (None if self.locator_steps else DEFAULT_MODEL_DIRECTORY)

    def create_network_config(self) -> NetworkConfig:
        """Return the segmenter's configuration. Raises `InputError` if the options are inconsistent."""
        if self.start_from:
            start_config = config = Model(self.start_from, device="cpu").configs["segmenter"]
        else:
            start_config = None
            config = SEGMENTER_CONFIGS[self.network or COMPACT_NETWORK]
            if self.recipe == "fast" and config.network != COMPACT_NETWORK:
                config = replace(_rescale_widths(config, FAST_WIDTH), spacing_mm=FAST_SPACING_MM)
        if self.deep_supervision and not SEGMENTER_CONFIGS[config.network].deep_supervision:
            raise InputError(f"The network {config.network} has no deep supervision.")
        config = replace(
            _rescale_widths(config, self.width or config.widths[0]),
            network=self.network or config.network,
            deep_supervision=config.deep_supervision if self.deep_supervision is None else self.deep_supervision,
        )
        if start_config and (config.network, list(config.widths), config.deep_supervision) != (
            start_config.network, list(start_config.widths), start_config.deep_supervision
        ):  # fmt: skip
            raise InputError("Fine-tuning cannot change the starting model's network, width or deep supervision.")
        if self.resolution_mm:
            slice_mm, pixel_mm = self.resolution_mm
            if not (0.3 <= pixel_mm <= 6 and 0.3 <= slice_mm <= 12):
                raise InputError("The resolution must be 0.3 to 12 mm between slices, and 0.3 to 6 mm per pixel.")
            config = replace(config, spacing_mm=(slice_mm, pixel_mm, pixel_mm))
        return replace(config, label=self.label or config.label)

    def create_recipe(self, config: NetworkConfig, scan_count: int) -> Recipe:
        """Return the recipe for training the network `config` on `scan_count` scans."""
        if self.contracting_only and not self.start_from:
            raise InputError("--contracting-only requires a trained model: specify it with --start-from.")
        recipe = RECIPES[self.recipe]
        if self.recipe == "fast" and config.network != COMPACT_NETWORK:
            patch_shape, batch_size = FAST_PATCH_AND_BATCH_SIZES["volume" if config.size_multiple[0] > 1 else "slices"]
            recipe = replace(recipe, patch=patch_shape, batch=batch_size)
        requested_shape = np.array([self.slices or recipe.patch[0], *[self.pixels or recipe.patch[1]] * 2])
        size_multiple = config.size_multiple
        batch_size = self.batch or recipe.batch
        # Batch normalization needs more than one value per channel at the lowest resolution.
        patch_shape = tuple(np.maximum(-(-requested_shape // size_multiple), (1, 2, 2)) * size_multiple)
        is_fine_tuning = self.start_from is not None and self.recipe == "fast"
        if recipe.epochs:
            step_count = -(-recipe.epochs * scan_count // batch_size)
        else:
            step_count = FINE_TUNING_STEP_COUNT if is_fine_tuning else recipe.steps
        return replace(
            recipe,
            patch=tuple(map(int, patch_shape)),
            batch=batch_size,
            steps=self.steps or (10**9 if self.cpu_minutes else step_count),
            cpu_minutes=self.cpu_minutes,
            rate=self.rate or (FINE_TUNING_RATE_FACTOR if is_fine_tuning else 1),
            patience=recipe.patience if self.patience is None else self.patience or None,
            augmented=recipe.augmented if self.augmented is None else self.augmented,
            mixed_precision=self.mixed_precision,
            contracting_only=self.contracting_only,
        )


def _rescale_widths(config: NetworkConfig, width: int) -> NetworkConfig:
    if width < 4:
        raise InputError(f"The width must be at least 4, but is {width}.")
    return replace(config, widths=tuple(level_width * width // config.widths[0] for level_width in config.widths))
