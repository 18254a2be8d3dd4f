"""The subcommand `epicardial-fat abdomen`."""

from argparse import Namespace

from ..body_fat.abdomen.task import AbdomenTask
from ..fat.window import HuWindow
from .body_region import check_single_scan_options, parse_region_options
from .cohort import run_cohort


def run_command(arguments: Namespace) -> bool:
    """Measure the abdominal fat of the scans in `arguments`, and return whether all were measured."""
    task = AbdomenTask(window=HuWindow(*arguments.hu), area_slice_mm=arguments.slice, **parse_region_options(arguments))
    return run_cohort(arguments, task, lambda sources: check_single_scan_options(sources, arguments, "limits", "slice"))
