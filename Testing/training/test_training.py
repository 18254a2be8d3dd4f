"""Tests of training: the networks, recipes, checkpoints, splits and the `train` command."""

import hashlib
import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from support import read_table, run_command, write_dicom, write_mask, write_volume

from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.volume import Volume
from EpicardialFatLib.networks.config import DEFAULT_CONFIGS, SEGMENTER_CONFIGS
from EpicardialFatLib.networks.model import Model, was_trained_on
from EpicardialFatLib.networks.names import NETWORK_NAMES, RECIPE_NAMES
from EpicardialFatLib.phantom import create_thorax_phantom
from EpicardialFatLib.resources import DEFAULT_MODEL_DIRECTORY

torch = pytest.importorskip("torch")

from safetensors.torch import load_file  # noqa: E402

from EpicardialFatLib.networks.torch_runner import build_network, load_torch_runner  # noqa: E402
from EpicardialFatLib.results.scan_lookup import locate_scan  # noqa: E402
from EpicardialFatLib.training import fitting, splits  # noqa: E402
from EpicardialFatLib.training.batches import create_batch, prefetch_batches  # noqa: E402
from EpicardialFatLib.training.bifurcations import read_bifurcations  # noqa: E402
from EpicardialFatLib.training.datasets import find_labeled_scans  # noqa: E402
from EpicardialFatLib.training.examples import create_example  # noqa: E402
from EpicardialFatLib.training.plan import Plan  # noqa: E402
from EpicardialFatLib.training.recipes import RECIPES, Recipe  # noqa: E402
from EpicardialFatLib.training.targets import TrainingTarget  # noqa: E402

TINY_MODEL_ARGUMENTS = [
    *("--width", 8, "--resolution", 8, 6),
    *("--slices", 16, "--pixels", 32, "--batch", 2, "--no-augmentation"),
]


@pytest.fixture(scope="module")
def small_phantom():
    return create_thorax_phantom(pixel_mm=2, slice_spacing_mm=4, field_of_view_mm=200)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory, small_phantom):
    directory = tmp_path_factory.mktemp("set")
    write_volume(directory / "ct/one.nii.gz", small_phantom.scan.ct)
    write_mask(directory / "pericardium/one.nii.gz", small_phantom.scan, small_phantom.pericardium)
    return directory


def write_labeled_scans(directory, phantom, names):
    """Write a copy of `phantom` and its mask to `directory` for each of `names`, offset in HU so that they differ."""
    for offset_hu, name in enumerate(names):
        write_volume(directory / f"scans/{name}.nrrd", Volume(phantom.scan.ct.voxels + offset_hu, phantom.scan.ct.grid))
        write_mask(directory / f"masks/{name}.nii.gz", phantom.scan, phantom.pericardium, "RAI")


@pytest.mark.parametrize(("network", "label"), [*((name, "pericardium") for name in NETWORK_NAMES), ("unet", "fat")])
def test_every_network_learns_exports_and_measures(tmp_path, dataset, small_phantom, network, label, monkeypatch):
    # A few seconds of training do not reach the default agreement with the locator.
    monkeypatch.setattr("EpicardialFatLib.pericardium.prediction.inference.MIN_AGREEMENT_DICE", 0.3)
    model_directory = tmp_path / "model"
    schedule_arguments = ["--steps", 45, "--rate", 2 if network == "compact" else 6]
    arguments = ["--network", network, "--label", label, *TINY_MODEL_ARGUMENTS, *schedule_arguments]
    assert run_command("train", dataset, "--out", model_directory, *arguments) == 0
    arguments = ["--model", model_directory, "--upper-limit", "none", "--out", tmp_path / "out"]
    assert run_command("measure", dataset / "ct", *arguments) == 0
    pericardium_mask = EpicardialStore(tmp_path / "out").load_case("one", small_phantom.scan).segmentation.pericardium
    missed_mask = small_phantom.pericardium - pericardium_mask
    assert missed_mask.count_voxels() < 0.5 * small_phantom.pericardium.count_voxels()
    losses = np.loadtxt(model_directory / "loss.csv", delimiter=",", skiprows=1, usecols=2)
    assert losses[-15:].mean() < 0.9 * losses[:5].mean()
    onnx_model = Model(model_directory, device="cpu")
    image = np.random.default_rng(0).random((16, 48, 32), np.float32)
    run_with_torch = load_torch_runner(
        model_directory / "segmenter.safetensors", onnx_model.configs["segmenter"], "cpu"
    )
    assert np.allclose(onnx_model.run_network("segmenter", image), run_with_torch(image[None, None])[0], atol=1e-2)


@pytest.mark.parametrize("recipe_name", RECIPE_NAMES[1:])
def test_the_papers_recipes_reduce_the_loss(tmp_path, small_phantom, recipe_name):
    plan = Plan(network="ag-dsv-unet", recipe=recipe_name, width=4, resolution_mm=(6, 6), slices=16, pixels=32, batch=1)
    config = plan.create_network_config()
    pericardium_mask = small_phantom.pericardium.to_array(small_phantom.scan.ct.grid.box)
    examples = [
        create_example(
            TrainingTarget(small_phantom.scan.ct, pericardium_mask, np.ones_like(pericardium_mask)),
            config,
            margin_mm=10,
        )
    ]
    torch.manual_seed(0)
    rate = {"low-dose-3d": 300, "low-dose-2d": 30}.get(recipe_name, 1)
    recipe = replace(plan.create_recipe(config, scan_count=1), steps=30, rate=rate, augmented=False, stray_share=0)
    losses = fitting.fit_network(
        build_network(config), config, recipe, examples, seed=0, checkpoint_path=tmp_path / "r", device="cpu"
    ).losses
    assert np.mean(losses[-5:]) < 0.9 * np.mean(losses[:5])


def test_the_architectures_match_their_papers():
    def describe_layers(name, **changes):
        network = build_network(replace(Plan(network=name, width=4).create_network_config(), **changes))
        return [type(layer).__name__ for layer in network.modules()], len(network.compute_supervised_outputs(image))

    image = torch.zeros(1, 1, 16, 32, 32)
    assert tuple(SEGMENTER_CONFIGS) == NETWORK_NAMES and tuple(RECIPES) == RECIPE_NAMES
    for name, gate_count, expected_output_count in [
        ("unet", 0, 1),
        ("dau-net", 4, 4),
        ("ag-unet", 4, 1),
        ("dsv-unet", 0, 4),
    ]:
        layer_types, output_count = describe_layers(name)
        assert (layer_types.count("AttentionGate"), output_count, "PReLU" in layer_types) == (
            gate_count,
            expected_output_count,
            name == "dau-net",
        )
    assert [describe_layers(name, deep_supervision=False)[1] for name in ("attention-unet", "unet-plus-plus")] == [1, 1]
    config = Plan(network="unet-plus-plus", recipe="low-dose-2d").create_network_config()
    encoder = build_network(config).get_encoder_modules()
    widths = [
        layer.out_channels for stage in encoder for layer in stage.modules() if isinstance(layer, torch.nn.Conv2d)
    ]
    assert widths == [64, 64, 128, 128, 256, 256, 256, *[512] * 6]  # VGG16.


@pytest.mark.parametrize(
    ("network_name", "expected_hash"),
    [
        ("unet", "d7768cb6a9d7"),
        ("dau-net", "080e8868188d"),
        ("unet-plus-plus", "b8fc122baccd"),
        ("ag-dsv-unet", "0e9c5f2dc6b1"),
    ],
)
def test_tensor_names_match_the_checkpoints_of_release_0_3(network_name, expected_hash):
    tensor_names = sorted(build_network(Plan(network=network_name, width=4).create_network_config()).state_dict())
    assert hashlib.sha256("\n".join(tensor_names).encode()).hexdigest()[:12] == expected_hash


@pytest.fixture
def fit_locator(tmp_path, small_phantom, monkeypatch):
    config = DEFAULT_CONFIGS["locator"]
    pericardium_mask = small_phantom.pericardium.to_array(small_phantom.scan.ct.grid.box)
    examples = [
        create_example(
            TrainingTarget(small_phantom.scan.ct, pericardium_mask, np.ones_like(pericardium_mask), bifurcation_mm=147),
            config,
            margin_mm=50,
        )
    ]

    def run_training(seed, validation_examples=(), **recipe_fields):
        torch.manual_seed(seed)
        network = build_network(config)
        recipe = Recipe(patch=(24, 24, 24), batch=2, **recipe_fields)
        history = fitting.fit_network(
            network,
            config,
            recipe,
            examples,
            validation_examples=validation_examples,
            seed=0,
            checkpoint_path=tmp_path / "resume",
            device="cpu",
        )
        return history, network.state_dict()

    monkeypatch.setattr(fitting, "CHECKPOINT_INTERVAL_STEPS", 3)
    inverted_target = TrainingTarget(small_phantom.scan.ct, ~pericardium_mask, np.ones_like(pericardium_mask))
    run_training.inverted_examples = [create_example(inverted_target, config, margin_mm=50)]
    return run_training


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, fit_locator, monkeypatch):
    _, expected_weights = fit_locator(0, steps=5)
    (tmp_path / "resume").unlink()
    original_step = fitting.ScheduledOptimizer.step

    def raise_at_fifth_step(self, step_index, progress):
        if step_index == 4:
            raise KeyboardInterrupt
        original_step(self, step_index, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting.ScheduledOptimizer, "step", raise_at_fifth_step)
        fit_locator(0, steps=5)
    history, resumed_weights = fit_locator(1, steps=5)
    assert len(history.losses) == 5 and all(
        torch.equal(expected_weights[name], resumed_weights[name]) for name in expected_weights
    )


def test_early_stopping_keeps_the_best_weights(fit_locator):
    history, weights = fit_locator(0, fit_locator.inverted_examples, steps=90, patience=2)
    assert len(history.losses) == min(history.validation, key=history.validation.get) + 6 < 90
    assert all(torch.equal(weights[name], history.best_weights[name]) for name in weights)


def test_no_patient_is_in_both_the_training_and_the_held_out_set(tmp_path, small_phantom):
    write_labeled_scans(tmp_path, small_phantom, ["a__2020", "a__2024", "b", "c", "d"])
    for directory_name, extension in (("scans", "nrrd"), ("masks", "nii.gz")):
        shutil.copyfile(tmp_path / f"{directory_name}/b.{extension}", tmp_path / f"{directory_name}/copy.{extension}")
    scans = find_labeled_scans([tmp_path / "scans"], label_directory=tmp_path / "masks")
    held_out_names = sorted(
        [scan.name for scan in held_out_scans] for _, held_out_scans in splits.create_folds(scans, fold_count=4, seed=0)
    )
    assert held_out_names == [["a__2020", "a__2024"], ["b", "copy"], ["c"], ["d"]]
    assert [scan.name for scan in splits.split_by_names(scans, ["a__2020"])[0]] == ["b", "c", "copy", "d"]
    assert scans[0].load_target("pericardium").pericardium_mask.sum() == small_phantom.pericardium.count_voxels()
    with pytest.raises(InputError, match="4 patients"):
        splits.create_folds(scans, fold_count=5, seed=0)


def test_cross_validation_tests_each_scan_once(tmp_path, small_phantom):
    write_labeled_scans(tmp_path, small_phantom, "ab")
    arguments = [
        "train",
        tmp_path / "scans",
        "--labels",
        tmp_path / "masks",
        "--out",
        tmp_path / "cv",
        *TINY_MODEL_ARGUMENTS,
    ]
    assert run_command(*arguments, "--steps", 2, "--folds", 2) == 0
    assert sorted(read_table(tmp_path / "cv/left-out/metrics.csv")) == ["a", "b"]
    scans = find_labeled_scans([tmp_path / "scans"], label_directory=tmp_path / "masks")
    fold_directories = tmp_path.glob("cv/fold-*")
    training_names = [
        [scan.name for scan in scans if was_trained_on(directory, "", scan.content_hash)]
        for directory in fold_directories
    ]
    assert sorted(training_names) == [["a"], ["b"]] and (tmp_path / "cv/fold-1/loss.png").exists()
    assert run_command(*arguments, "--steps", 2, "--folds", 2) == 2


def test_fine_tuning_takes_accepted_cases_and_reports_before_and_after(tmp_path, small_phantom):
    for index, patient in enumerate("ppqr"):
        write_dicom(
            tmp_path / f"scans/{index}", small_phantom.scan.ct, PatientID=patient, StudyDate=f"2024010{index + 1}"
        )
    assert run_command("measure", tmp_path / "scans", "--out", tmp_path / "results") == 0
    store = EpicardialStore(tmp_path / "results")
    *accepted_records, unread_record = store.read_records()
    for record in accepted_records:
        store.save_case(replace(record, review=replace(record.review, decision="accepted", time="2024")))
    options = ["--start-from", "shipped", "--contracting-only", "--steps", 2, "--slices", 12, "--pixels", 48]
    assert (
        run_command(
            "train", store.path, "--out", tmp_path / "tuned", "--hold-out", accepted_records[0].case_id, *options
        )
        == 0
    )
    sources = [locate_scan(record, store.path) for record in accepted_records]
    was_trained = [was_trained_on(tmp_path / "tuned", "", source.compute_content_hash()) for source in sources]
    assert was_trained == [False, False, True] and was_trained_on(tmp_path / "tuned", "ca01", "")
    assert "20240103" not in (tmp_path / "tuned/model.json").read_text()
    rows = read_table(tmp_path / "tuned/left-out/metrics.csv")
    assert list(rows) == [record.case_id for record in accepted_records[:2]] and unread_record.case_id not in rows
    assert all(float(row["before_dice"]) == 1 and float(row["dice"]) > 0.9 for row in rows.values())
    initial_weights, tuned_weights = (
        load_file(directory / "segmenter.safetensors") for directory in (DEFAULT_MODEL_DIRECTORY, tmp_path / "tuned")
    )
    assert {
        name.split(".")[0] for name in initial_weights if not torch.equal(initial_weights[name], tuned_weights[name])
    } == {"down", "bottom"}


def test_case_ids_in_a_format_2_model_are_not_inherited(tmp_path, dataset):
    initial_model = shutil.copytree(DEFAULT_MODEL_DIRECTORY, tmp_path / "old")
    description = json.loads((initial_model / "model.json").read_text())
    training_metadata = {"scans": ["4711_20240131_0a1b2c3d"], "seen_earlier": ["4712_20240131_0a1b2c3d"]}
    (initial_model / "model.json").write_text(
        json.dumps(description | {"format_version": 2, "training": training_metadata})
    )
    assert was_trained_on(initial_model, "4712_20240131_0a1b2c3d", "")
    options = ["--start-from", initial_model, "--steps", 1, "--slices", 12, "--pixels", 48]
    assert run_command("train", dataset, "--out", tmp_path / "new", *options) == 0
    assert not any(b"20240131" in file.read_bytes() for file in (tmp_path / "new").iterdir())


def test_batches_do_not_depend_on_the_number_of_threads(small_phantom):
    config = DEFAULT_CONFIGS["segmenter"]
    pericardium_mask = small_phantom.pericardium.to_array(small_phantom.scan.ct.grid.box)
    examples = [
        create_example(
            TrainingTarget(small_phantom.scan.ct, pericardium_mask, np.ones_like(pericardium_mask), bifurcation_mm=147),
            config,
            margin_mm=10,
        )
    ]
    batch_factory = partial(create_batch, examples, config, Recipe(patch=(8, 32, 32), batch=2), 5)

    def collect_images(start_index, thread_count, device="cpu"):
        with prefetch_batches(batch_factory, start_index, thread_count, device) as batches:
            return torch.stack([next(batches).image for _ in range(start_index, 8)])

    expected_images = collect_images(0, 1)
    assert torch.equal(expected_images[2:], collect_images(2, 4)) and not torch.equal(
        expected_images[0], expected_images[1]
    )
    # For a GPU, the batches are also created on the CPU, but during the steps.
    assert torch.equal(expected_images[3:], collect_images(3, 2, "cuda"))


def test_a_corrupt_model_directory_is_rejected_and_named(tmp_path, dataset, capsys):
    (dataset / "bifurcation.csv").write_text("case_id,superior_mm\none,147\n")
    arguments = [*TINY_MODEL_ARGUMENTS, "--steps", 1, "--locator-steps", 1]
    assert run_command("train", dataset, "--out", tmp_path / "model", *arguments) == 0
    shutil.copyfile(DEFAULT_MODEL_DIRECTORY / "segmenter.onnx", tmp_path / "model/segmenter.onnx")
    assert run_command("measure", dataset / "ct", "--model", tmp_path / "model", "--out", tmp_path / "out") == 2
    assert f"{tmp_path / 'model'} is broken: segmenter.onnx" in capsys.readouterr().err


def test_the_target_follows_the_fat_labels_not_the_oversized_mask(data_directory):
    import SimpleITK as sitk

    scan = find_labeled_scans([data_directory / "calcium"])[2]
    pericardium_mask = scan.load_target("pericardium").pericardium_mask
    fat_labels, oversized_labels = (
        sitk.GetArrayFromImage(sitk.ReadImage(scan.label_paths[label_name])) for label_name in ("fat", "sac")
    )
    assert pericardium_mask[fat_labels == 1].all() and not pericardium_mask[fat_labels == 2].any()
    assert 0.88 < pericardium_mask.sum() / (oversized_labels == 1).sum() < 0.97


def test_the_bifurcation_table_is_parsed_in_spreadsheet_formats(tmp_path):
    (tmp_path / "bifurcation.csv").write_text("Levels;\nCase ID;Superior (mm)\na;-12,5\nb;\nTotal;3\n", "utf-8-sig")
    assert read_bifurcations(tmp_path) == {"a": -12.5}
    (tmp_path / "bifurcation.csv").write_text("case_id,superior_mm\na,12,5\n")
    with pytest.raises(InputError, match="Line 2"):
        read_bifurcations(tmp_path)
