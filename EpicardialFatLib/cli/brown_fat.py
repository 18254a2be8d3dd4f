"""The subcommand `epicardial-fat brown-fat`."""

from argparse import Namespace

from ..body_fat.brown.task import BrownFatTask
from .body_region import check_single_scan_options, parse_region_options
from .cohort import run_cohort


def run_command(arguments: Namespace) -> bool:
    """Measure the brown fat of the PET/CT studies in `arguments`, and return whether all were measured."""
    task = BrownFatTask(
        rule=arguments.rule, register=arguments.register, sex=arguments.sex, **parse_region_options(arguments)
    )
    return run_cohort(arguments, task, lambda sources: check_single_scan_options(sources, arguments, "limits", "sex"))
