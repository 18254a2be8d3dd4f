"""Training on each split, and testing on its held-out patients."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ..cases.measure import Options, measure_scan
from ..errors import InputError
from ..evaluation.comparison import Comparison, compare_segmentations
from ..evaluation.report import write_evaluation
from ..evaluation.summary import collect_warnings
from ..images.geometry.volume import Volume
from ..images.io.label_file import LabelMasks
from ..images.scan import Scan
from ..networks.model import Model, was_trained_on
from .datasets import LabeledScan
from .plan import Plan
from .run import train_model
from .splits import LabeledScans
from .targets import TrainingTarget

log = logging.getLogger(__name__)
HELD_OUT_DIRECTORY = "left-out"


def train_and_test(
    splits: Sequence[tuple[LabeledScans, LabeledScans]], output_directory: Path, plan: Plan, device: str = "auto"
) -> str:
    """Train a model by `plan` on `device` for each of `splits`, and evaluate it on the held-out scans.

    With several splits, each model gets a subdirectory of `output_directory`. Returns the summary of the held-out
    cases, or "" if there are none.
    """
    trained_comparisons: list[Comparison] = []
    initial_comparisons: list[Comparison] = []
    for fold_number, (scans, held_out_scans) in enumerate(splits, start=1):
        model_directory = output_directory / f"fold-{fold_number}" if len(splits) > 1 else output_directory
        # A run that was interrupted before its report keeps the models that it had finished.
        train_model(
            scans,
            model_directory,
            plan,
            device,
            keep_finished=bool(held_out_scans) and not (output_directory / HELD_OUT_DIRECTORY).exists(),
        )
        models = [Model(directory, device=device) for directory in (model_directory, plan.start_from) if directory]
        for scan in held_out_scans:
            log.info("Testing on %s", scan.name)
            target = scan.load_target("fat")
            for model, comparisons in zip(models, (trained_comparisons, initial_comparisons), strict=False):
                comparisons.append(_evaluate_scan(scan, target, model))
    if not trained_comparisons:
        return ""
    summary = write_evaluation(
        output_directory / HELD_OUT_DIRECTORY,
        trained_comparisons,
        initial_comparisons,
        ("after", "before") if initial_comparisons else ("model", ""),
    )
    return "\n".join([summary, *collect_warnings(trained_comparisons)])


def _evaluate_scan(scan: LabeledScan, target: TrainingTarget, model: Model) -> Comparison:
    assert target.fat_mask is not None
    ct = target.ct
    predicted = None
    message = ""
    if was_trained_on(model.directory, scan.name, scan.content_hash):
        message = "The starting model has trained on this scan, which inflates its scores."
    try:
        fat = measure_scan(Scan(ct), model=model, options=Options(upper_limit=False)).segmentation.fat
        predicted = LabelMasks(Volume(fat.to_array(ct.grid.box), ct.grid))
    except InputError as error:
        message = f"{error} The prediction counts as empty."
    return compare_segmentations(
        scan.name,
        predicted,
        LabelMasks(Volume(target.fat_mask, ct.grid), Volume(~target.labeled_mask, ct.grid)),
        ct,
        message,
    )
