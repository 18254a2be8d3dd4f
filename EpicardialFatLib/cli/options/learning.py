"""The options of `evaluate` and `train`."""

from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path

from ...networks.names import LABEL_NAMES, NETWORK_NAMES, RECIPE_NAMES
from .argument_types import COUNT_ARGUMENT, DIRECTORY_ARGUMENT, SCANS_ARGUMENT, create_bounded_parser


def add_evaluate_options(parser: ArgumentParser) -> None:
    """Add the options of `evaluate` to `parser`."""
    add_argument = parser.add_argument
    add_argument("predicted", type=Path, metavar="PREDICTED_DIR", help="a results directory, or masks named by case")
    add_argument("reference", type=Path, metavar="REFERENCE_DIR", help="in the same form as PREDICTED_DIR")
    add_argument("--out", **DIRECTORY_ARGUMENT, required=True)
    add_argument("--compare", **DIRECTORY_ARGUMENT, help="a second prediction, for a paired test")
    add_argument(
        "--segment", default="fat", metavar="NAME", help="fat (the default), pericardium, or any segment's name"
    )
    add_argument("--predicted-label", type=int, metavar="N", help="the structure's value in masks with several labels")
    add_argument("--reference-label", type=int, metavar="N")
    add_argument(
        "--ignore", nargs="+", type=int, default=[], metavar="N", help="reference labels to ignore, besides 255"
    )
    add_argument("--scans", **SCANS_ARGUMENT, help="the CT scans for the figures, if no results directory locates them")


def add_train_options(parser: ArgumentParser) -> None:
    """Add the options of `train` to `parser`."""
    add_argument = parser.add_argument
    add_argument("datasets", nargs="+", type=Path, metavar="DATASET", help="a directory of results or of labeled scans")
    add_argument("--out", **DIRECTORY_ARGUMENT, required=True, help="the model directory; an interrupted run resumes")
    add_argument("--labels", **DIRECTORY_ARGUMENT, help="masks named like the scans, or directories of them")
    add_argument(
        "--scans", **SCANS_ARGUMENT, help="the current location of a results directory's scans, if they have moved"
    )
    add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add_argument("--seed", type=create_bounded_parser(int, 0), default=0, metavar="N")

    add_argument = parser.add_argument_group("held-out patients").add_mutually_exclusive_group().add_argument
    add_argument("--hold-out", nargs="+", default=[], metavar="CASE", help="hold out the patients of these cases")
    add_argument(
        "--hold-out-share",
        type=create_bounded_parser(float, 0, 1),
        metavar="FRACTION",
        help="the fraction of patients to hold out (default: 0.2 in fine-tuning, otherwise 0)",
    )
    add_argument(
        "--folds",
        type=create_bounded_parser(int, 2),
        metavar="K",
        help="cross-validate, with a model directory for each fold",
    )

    add_argument = parser.add_argument_group("network").add_argument
    add_argument("--network", choices=NETWORK_NAMES, help="default: compact, as shipped")
    add_argument("--label", choices=LABEL_NAMES, help="the structure to segment (default: pericardium)")
    add_argument("--width", **COUNT_ARGUMENT, help="channels of the first level")
    add_argument("--resolution", dest="resolution_mm", nargs=2, type=float, metavar=("SLICE_MM", "PIXEL_MM"))
    add_argument("--deep-supervision", action=BooleanOptionalAction, help="default: as in its paper")
    add_argument("--start-from", **DIRECTORY_ARGUMENT, help="fine-tune this model; 'shipped' selects the shipped model")
    add_argument("--contracting-only", action="store_true", help="fine-tune only the encoder (contracting path)")
    add_argument(
        "--locator-from",
        **DIRECTORY_ARGUMENT,
        help="the model whose locator is reused (default: the initial model, or the shipped one)",
    )
    add_argument(
        "--locator-steps", type=create_bounded_parser(int, 0), default=0, metavar="N", help="train the locator too"
    )

    add_argument = parser.add_argument_group("training recipe; the other options override --recipe").add_argument
    add_argument("--recipe", choices=RECIPE_NAMES, default="fast", help="this project's (the default), or a paper's")
    add_argument("--steps", **COUNT_ARGUMENT)
    add_argument(
        "--cpu-minutes",
        type=create_bounded_parser(float, 0.01),
        metavar="M",
        help="a budget of processor time, summed over cores",
    )
    add_argument("--slices", **COUNT_ARGUMENT, help="patch depth in slices")
    add_argument("--pixels", **COUNT_ARGUMENT, help="patch width and height in pixels")
    add_argument("--batch", **COUNT_ARGUMENT)
    add_argument(
        "--rate",
        type=create_bounded_parser(float, 1e-6),
        metavar="FACTOR",
        help="multiplier of the recipe's learning rate",
    )
    add_argument(
        "--patience",
        type=create_bounded_parser(int, 0),
        metavar="N",
        help="stop early after N validations without improvement; 0 disables this",
    )
    add_argument("--augmentation", dest="augmented", action=BooleanOptionalAction)
    add_argument("--full-precision", dest="mixed_precision", action="store_false", help="float32 instead of bfloat16")
