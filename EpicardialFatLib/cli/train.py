"""The subcommand `epicardial-fat train`."""

import logging
from argparse import Namespace
from dataclasses import fields
from pathlib import Path

from ..errors import InputError
from ..resources import DEFAULT_MODEL_DIRECTORY

FINE_TUNING_HOLD_OUT_FRACTION = 0.2


def run_command(arguments: Namespace) -> bool:
    """Train a model on the datasets in `arguments`, and evaluate it on any held-out cases. Return True."""
    try:
        from ..training import splits
        from ..training.cross_validation import HELD_OUT_DIRECTORY, train_and_test
        from ..training.datasets import find_labeled_scans
        from ..training.plan import Plan
    except ImportError as error:
        raise InputError(f'Training needs {error.name}: install EpicardialFat with the "train" extra.') from error
    logging.getLogger("EpicardialFatLib.training").setLevel(logging.INFO)  # Training logs its progress at INFO.
    if arguments.start_from == Path("shipped") and not arguments.start_from.exists():
        arguments.start_from = DEFAULT_MODEL_DIRECTORY
    plan = Plan(**{field.name: getattr(arguments, field.name) for field in fields(Plan)})
    scans = find_labeled_scans(
        arguments.datasets, plan.create_network_config().label, arguments.labels, arguments.scans
    )
    if arguments.folds:
        data_splits = splits.create_folds(scans, arguments.folds, plan.seed)
    elif arguments.hold_out:
        data_splits = [splits.split_by_names(scans, arguments.hold_out)]
    else:
        can_hold_out = plan.start_from and len(splits.group_by_patient(scans)) > 1
        default_fraction = FINE_TUNING_HOLD_OUT_FRACTION if can_hold_out else 0
        fraction = default_fraction if arguments.hold_out_share is None else arguments.hold_out_share
        data_splits = [splits.split_by_fraction(scans, fraction, plan.seed)]
    if summary := train_and_test(data_splits, arguments.out, plan, arguments.device):
        print(f"Fat of the held-out cases:\n{summary}\nSee {arguments.out / HELD_OUT_DIRECTORY / 'report.html'}.")
    return True
