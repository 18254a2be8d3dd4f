"""Export of a run's losses as a table and a plot."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d

from ..results.csv_file import write_csv
from .loop import TrainingHistory


def write_loss_curves(output_directory: Path, histories: Mapping[str, TrainingHistory]) -> None:
    """Write `loss.csv` and `loss.png` to `output_directory`, for the `histories` by network name."""
    rows = (
        [name, step, loss, history.validation.get(step)]
        for name, history in histories.items()
        for step, loss in enumerate(history.losses, start=1)
    )
    write_csv(output_directory / "loss.csv", ["network", "step", "loss", "validation_loss"], rows, decimal_places=5)
    figure = Figure((6 * len(histories), 4), layout="constrained")
    for axes, (name, history) in zip(
        figure.subplots(1, len(histories), squeeze=False)[0], histories.items(), strict=True
    ):
        steps = range(1, len(history.losses) + 1)
        axes.plot(steps, history.losses, color="C0", alpha=0.2)
        axes.plot(steps, uniform_filter1d(history.losses, 1 + len(steps) // 30), color="C0", label="training")
        if history.validation:
            axes.plot(list(history.validation), list(history.validation.values()), "o-", color="C1", label="validation")
        axes.set(title=name, xlabel="step", ylabel="loss", yscale="log")
        axes.legend()
    figure.savefig(output_directory / "loss.png", dpi=100)
