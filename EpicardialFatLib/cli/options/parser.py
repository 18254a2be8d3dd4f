"""The argument parser of the command and its subcommands."""

from argparse import ArgumentParser
from typing import Any

from ... import __version__
from .body_fat import add_abdomen_options, add_brown_fat_options, add_suv_options
from .export import add_export_options
from .learning import add_evaluate_options, add_train_options
from .measure import add_demo_options, add_measure_options


def build_parser() -> ArgumentParser:
    """Build the parser, with one subparser per subcommand."""
    parser = ArgumentParser(
        prog="epicardial-fat", description="Measure epicardial fat on CT. Research software, not a medical device."
    )
    parser.add_argument("--version", action="version", version=__version__)
    verbose_option: dict[str, Any] = {
        "action": "count",
        "default": 0,
        "help": "log versions, timings and tracebacks; -vv adds exception messages and paths, which may name a patient",
    }
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, add_options, summary in (
        ("demo", add_demo_options, "measure a synthetic chest phantom"),
        ("measure", add_measure_options, "measure epicardial fat into a results directory"),
        ("export", add_export_options, "write tables, reports and DICOM from a results directory"),
        ("evaluate", add_evaluate_options, "compare two sets of segmentations"),
        ("train", add_train_options, "train or fine-tune a model"),
        ("abdomen", add_abdomen_options, "measure visceral and subcutaneous fat into a results directory"),
        ("brown-fat", add_brown_fat_options, "measure brown fat on PET/CT into a results directory"),
        ("suv", add_suv_options, "convert a DICOM PET series to SUV"),
    ):
        subparser = subparsers.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        add_options(subparser)
        subparser.add_argument("-v", "--verbose", **verbose_option)
    return parser
