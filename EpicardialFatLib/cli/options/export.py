"""The options of `export`."""

from argparse import ArgumentParser
from pathlib import Path

from .argument_types import DIRECTORY_ARGUMENT, SCANS_ARGUMENT


def add_export_options(parser: ArgumentParser) -> None:
    """Add the options of `export` to `parser`."""
    add_argument = parser.add_argument
    add_argument("results", type=Path, metavar="RESULTS_DIR")
    add_argument("--out", **DIRECTORY_ARGUMENT, required=True)
    add_argument(
        "--format",
        nargs="+",
        choices=[
            *("csv", "slices", "report", "sheet", "dicom", "locations"),
            *("pdf", "xlsx", "follow-up", "summary", "readings", "agreement"),
        ],
        default=["csv", "slices", "report", "sheet"],
        help="default: csv slices report sheet",
    )
    add_argument("--accepted-only", action="store_true", help="exclude the cases that no reader has accepted")
    add_argument("--scans", **SCANS_ARGUMENT, help="the current location of the scans, if they have moved")
