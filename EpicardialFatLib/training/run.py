"""A complete training run, from labeled scans to a model directory."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from ..images.sources import compute_short_hash
from ..networks.config import DEFAULT_CONFIGS, NetworkConfig
from ..networks.model import Model, read_model_metadata, read_training_metadata
from ..networks.names import COMPACT_NETWORK
from ..networks.torch_runner import build_network, get_available_gpus, load_network
from .datasets import LabeledScan
from .examples import TrainingExample, create_example
from .export import write_model_description, write_network
from .fitting import fit_network
from .loss_curves import write_loss_curves
from .plan import Plan
from .recipes import LOCATOR_RECIPE, Recipe
from .splits import split_by_fraction

log = logging.getLogger(__name__)
VALIDATION_FRACTION = 0.15


def train_model(
    scans: Sequence[LabeledScan],
    output_directory: Path,
    plan: Plan,
    device: str = "auto",
    *,
    keep_finished: bool = False,
) -> None:
    """Train a model. An interrupted run resumes when this is called again with the same scans and plan.

    Args:
        scans: The training scans.
        output_directory: The model directory to write.
        plan: The training options.
        device: "auto", "cpu" or "cuda".
        keep_finished: Whether to return, instead of raising `InputError`, if this run has already finished there.
    """
    # The run ID ensures that only the same run resumes from an existing checkpoint.
    run_id = compute_short_hash(repr([plan, [(scan.content_hash, scan.get_label_mtimes_ns()) for scan in scans]]))
    if (output_directory / "model.json").exists():
        if keep_finished and read_training_metadata(output_directory).get("run") == run_id:
            return
        raise InputError("The output directory already contains a model; choose another directory.")
    if device == "cuda" and device not in get_available_gpus():
        raise InputError("The device cuda is not available.")
    device = "cuda" if device != "cpu" and "cuda" in get_available_gpus() else "cpu"
    start_directories = {"locator": plan.locator_model_directory, "segmenter": plan.start_from}
    configs = {"locator": DEFAULT_CONFIGS["locator"], "segmenter": plan.create_network_config()}
    if plan.locator_model_directory:
        configs["locator"] = Model(plan.locator_model_directory, device="cpu").configs["locator"]
    recipes = {"segmenter": plan.create_recipe(configs["segmenter"], len(scans))}
    if plan.locator_steps:
        recipes = {
            "locator": replace(LOCATOR_RECIPE, steps=plan.locator_steps, mixed_precision=plan.mixed_precision)
        } | recipes
    # Early stopping uses separate validation patients, so that the held-out patients stay unseen.
    validation_scans = (
        split_by_fraction(scans, VALIDATION_FRACTION, plan.seed)[1] if recipes["segmenter"].patience else []
    )

    log.info("Reading %d scans", len(scans))
    examples = _load_examples([scan for scan in scans if scan not in validation_scans], configs, recipes)
    validation_examples = _load_examples(validation_scans, configs, {"segmenter": recipes["segmenter"]})
    has_landmarks = {name: any(example.bifurcation_slice is not None for example in examples[name]) for name in recipes}
    if not has_landmarks.get("locator", True):
        raise InputError("No training scan has a row in bifurcation.csv, so a locator cannot learn the superior limit.")
    segmenter_config = configs["segmenter"]
    learns_height = (
        has_landmarks["segmenter"]
        and segmenter_config.network == COMPACT_NETWORK
        and segmenter_config.label == "pericardium"
    )
    configs["segmenter"] = replace(segmenter_config, knows_height=learns_height)
    training_metadata = {
        **_describe_lineage(
            scans, [start_directory for start_directory in start_directories.values() if start_directory]
        ),
        "recipes": {name: asdict(recipe) for name, recipe in recipes.items()},
        "seed": plan.seed,
        "run": run_id,
        "started_from": {
            name: read_model_metadata(start_directory)[0]
            for name, start_directory in start_directories.items()
            if start_directory
        },
    }

    output_directory.mkdir(parents=True, exist_ok=True)
    histories = {}
    for name, config in configs.items():
        start_directory = start_directories[name]
        weights_path = output_directory / f"{name}.safetensors"
        if start_directory and name not in recipes:
            for path in (weights_path, weights_path.with_suffix(".onnx")):
                shutil.copyfile(start_directory / path.name, path)
            continue
        torch.manual_seed(plan.seed)
        network = (
            load_network(start_directory / weights_path.name, config) if start_directory else build_network(config)
        )
        histories[name] = fit_network(
            network,
            config,
            recipes[name],
            examples[name],
            validation_examples=validation_examples.get(name, []),
            seed=plan.seed,
            checkpoint_path=output_directory / f"{name}-{run_id}.resume",
            device=device,
        )
        write_network(network, config, weights_path)
    write_loss_curves(output_directory, histories)
    training_costs = {
        name: {"steps": len(history.losses), "cpu_minutes": round(history.cpu_seconds / 60, 2)}
        for name, history in histories.items()
    }
    write_model_description(output_directory, configs, training_metadata | {"spent": training_costs})
    for checkpoint_path in output_directory.glob("*.resume"):
        checkpoint_path.unlink()


def _describe_lineage(scans: Sequence[LabeledScan], start_directories: Sequence[Path]) -> dict[str, Any]:
    """List the training scans and ancestor models by hash.

    Models are shared between sites, and a case ID would reveal a patient ID and a study date.
    """
    content_hashes = {scan.content_hash for scan in scans}
    ancestors = set()
    for start_directory in start_directories:
        metadata = read_training_metadata(start_directory)
        content_hashes.update(metadata.get("fingerprints", []))
        ancestors.update([read_model_metadata(start_directory)[0], *metadata.get("ancestors", [])])
    return {"scan_count": len(scans), "fingerprints": sorted(content_hashes), "ancestors": sorted(ancestors)}


def _load_examples(
    scans: Sequence[LabeledScan], configs: dict[str, NetworkConfig], recipes: dict[str, Recipe]
) -> dict[str, list[TrainingExample]]:
    examples: dict[str, list[TrainingExample]] = {name: [] for name in recipes}
    for scan in scans:
        targets = {label: scan.load_target(label) for label in {configs[name].label for name in recipes}}
        for name, recipe in recipes.items():
            example = create_example(targets[configs[name].label], configs[name], recipe.context_mm)
            examples[name] += [example for _ in range(recipe.fat_label_repeats if "sac" in scan.label_paths else 1)]
    return examples
