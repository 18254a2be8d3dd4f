"""Training hyperparameters: this project's recipe, and that of each paper."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """The hyperparameters of a training run. The field names are stored as keys in `model.json`."""

    patch: tuple[int, ...]  # Slices, rows and columns.
    batch: int
    loss: str = "weighted"
    optimiser: str = "muon"
    rate: float = 1  # A factor on the optimizer's default learning rate.
    steps: int = 3000
    epochs: int | None = None  # The number of patches per scan, which is used instead of `steps`.
    patience: int | None = None  # The number of validations without improvement after which training stops.
    augmented: bool = True
    mixed_precision: bool = True
    contracting_only: bool = False
    cpu_minutes: float | None = None
    context_mm: float = 50  # The margin around the heart from which patches are sampled.
    stray_share: float = 0.1  # The fraction of patches that are sampled anywhere in the scan.
    # The extra loss weight of fat voxels, the only ones at which the contour affects the measurement.
    fat_weight: float = 5
    height_weight: float = 0.08
    # Scans with fat labels have the most accurate contours, so they are sampled this many times as often.
    fat_label_repeats: int = 3


LOCATOR_RECIPE = Recipe(
    (48, 56, 56), 3, context_mm=1000, stray_share=0.35, fat_weight=0, height_weight=0.3, fat_label_repeats=1
)
# The low-dose paper specifies neither the early-stopping patience nor a 3D batch size. Its 2D batch of 64 slices is 8
# patches of 8 slices here.
RECIPES = {
    "fast": Recipe((24, 112, 112), 3),
    "low-dose-3d": Recipe((96, 256, 256), 1, "dice", "sgd", epochs=500, patience=20),
    "low-dose-2d": Recipe((8, 256, 256), 8, "dice-bce", "adam", epochs=500 * 12, patience=20),
    "ag-dsv": Recipe((64, 512, 512), 1, "mse", "rmsprop", epochs=300, augmented=False),
}
