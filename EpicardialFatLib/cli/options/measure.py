"""The options of `measure` and `demo`."""

from argparse import ArgumentParser
from pathlib import Path

from ...networks.names import DEVICES
from .argument_types import DIRECTORY_ARGUMENT
from .cohort import add_cohort_options, add_hu_option


def add_demo_options(parser: ArgumentParser) -> None:
    """Add the options of `demo` to `parser`."""
    parser.add_argument("--out", **DIRECTORY_ARGUMENT, default=Path("epicardial-fat-demo"), help="default: %(default)s")


def add_measure_options(parser: ArgumentParser) -> None:
    """Add the options of `measure` to `parser`."""
    add_cohort_options(parser)
    add_argument = parser.add_argument
    add_argument("--bsa", choices=["mosteller", "dubois"], help="body surface area formula (default: mosteller)")
    add_hu_option(parser)
    add_argument(
        "--pericardium", type=Path, metavar="MASK", help="use this mask, or a directory of masks named by case"
    )
    add_argument(
        "--pericardium-label", type=int, metavar="N", help="the pericardium's value in a mask with several labels"
    )
    add_argument(
        "--upper-limit",
        choices=["auto", "none"],
        help="set the superior limit at the pulmonary bifurcation (default: auto; none for a given mask)",
    )
    add_argument("--level-set", action="store_true", help="refine the thresholded fat, and report its sub-voxel volume")
    add_argument(
        "--planes",
        nargs=2,
        type=Path,
        metavar=("AV", "IV"),
        help="the atrioventricular and interventricular planes: .mrk.json files, or directories of them named by case",
    )
    add_argument("--model", **DIRECTORY_ARGUMENT, help="a model directory created by train")
    add_argument("--device", choices=DEVICES, default="auto")
