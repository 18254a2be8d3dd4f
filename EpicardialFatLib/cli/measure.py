"""The subcommand `epicardial-fat measure`."""

import os
from argparse import Namespace
from pathlib import Path

from ..cases.measure import Options
from ..cases.task import EpicardialTask
from ..errors import InputError
from ..fat.window import HuWindow
from ..images.sources import Source
from ..resources import DEFAULT_MODEL_DIRECTORY
from .cohort import run_cohort


def run_command(arguments: Namespace) -> bool:
    """Measure the epicardial fat of the scans in `arguments`, and return whether all were measured."""
    task = _create_task(arguments)

    def filter_sources(sources: list[Source]) -> list[Source]:
        if isinstance(mask_path := task.pericardium, Path):  # Exclude masks that are stored among the scans.
            sources = [source for source in sources if not source.location.is_relative_to(mask_path)] or sources
            if mask_path.is_file() and len(sources) > 1:
                raise InputError(
                    "One mask cannot fit several scans; give --pericardium a directory of masks named by case."
                )
        if any(path.is_file() for path in task.planes or ()) and len(sources) > 1:
            raise InputError(
                "One plane cannot fit several scans; give --planes two directories of files named by case."
            )
        return sources

    return run_cohort(arguments, task, filter_sources)


def _create_task(arguments: Namespace) -> EpicardialTask:
    if arguments.pericardium and not arguments.pericardium.exists():
        raise InputError("The --pericardium mask does not exist.")
    if not all(path.exists() for path in arguments.planes or ()):
        raise InputError("A file or directory given to --planes does not exist.")
    upper_limit = None if arguments.upper_limit is None else arguments.upper_limit == "auto"
    task = EpicardialTask(
        Options(HuWindow(*arguments.hu), upper_limit, arguments.level_set),
        model=Path(os.path.abspath(arguments.model or DEFAULT_MODEL_DIRECTORY)),
        device=arguments.device,
        pericardium=arguments.pericardium and Path(os.path.abspath(arguments.pericardium)),
        pericardium_label=arguments.pericardium_label,
        planes=arguments.planes and tuple(Path(os.path.abspath(path)) for path in arguments.planes),
        bsa_formula=arguments.bsa,
    )
    if not arguments.scheduler:  # A cluster's workers may have a GPU that this machine lacks.
        task.load_model()
    return task
