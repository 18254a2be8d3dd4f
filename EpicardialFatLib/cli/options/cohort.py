"""The options of every subcommand that measures scans into a results directory."""

from argparse import ArgumentParser
from pathlib import Path

from .argument_types import COUNT_ARGUMENT, DIRECTORY_ARGUMENT, SCANS_ARGUMENT


def add_cohort_options(parser: ArgumentParser) -> None:
    """Add the input, output, patient and parallelism options to `parser`."""
    add_argument = parser.add_argument
    add_argument(
        "inputs", **SCANS_ARGUMENT, help="a volume file, DICOM directory or zip archive, or a directory of these"
    )
    add_argument("--out", **DIRECTORY_ARGUMENT, required=True, help="the results directory")
    add_argument("--height", type=float, metavar="CM", help="for the scans of one patient")
    add_argument("--weight", type=float, metavar="KG")
    add_argument(
        "--patients", type=Path, metavar="TABLE", help="heights and weights by case_id or patient_id (.csv, .xlsx)"
    )
    add_argument(
        "--series", action="append", default=[], metavar="UID", help="measure this series of its study; repeatable"
    )
    add_argument("--phase", default="", help="cardiac phase: diastole (default), systole, a percentage, N or all")
    add_argument(
        "--show-paths", action="store_true", help="print the paths of skipped inputs, which may name a patient"
    )
    add_argument("--jobs", **COUNT_ARGUMENT, help="parallel cases (default: as many as cores and memory allow)")
    add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers can access the same paths")


def add_hu_option(parser: ArgumentParser) -> None:
    """Add the option `--hu` to `parser`."""
    parser.add_argument(
        "--hu", nargs=2, type=int, default=(), metavar=("LOW", "HIGH"), help="HU thresholds of fat (default: -190 -30)"
    )
