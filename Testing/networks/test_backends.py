"""Device selection, the fallback to the CPU, and agreement between ONNX Runtime and torch."""

import json
import shutil
import sys
from dataclasses import asdict

import numpy as np
import pytest
from support import read_scan

from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.networks.config import SEGMENTER_CONFIGS
from EpicardialFatLib.networks.model import Model
from EpicardialFatLib.resources import DEFAULT_MODEL_DIRECTORY

torch_runner = pytest.importorskip("EpicardialFatLib.networks.torch_runner", reason="needs torch")


def create_torch_model(device):
    model = Model(device="cpu")
    for name, config in model.configs.items():
        model._runners[name] = torch_runner.load_torch_runner(
            DEFAULT_MODEL_DIRECTORY / f"{name}.safetensors", config, device
        )
    return model


@pytest.mark.parametrize("device", ["cpu", *torch_runner.get_available_gpus()])
@pytest.mark.parametrize("is_real", [False, True], ids=["phantom", "real scan"])
def test_torch_and_onnx_give_the_same_volume(request, phantom, model, is_real, device):
    scan = (
        read_scan(request.getfixturevalue("data_directory") / "chest/ct/lctsc-s1-101.nii.gz")
        if is_real
        else phantom.scan
    )
    onnx_ml, torch_ml = (
        measure_scan(scan, model=backend_model).record.measurements.eat_volume_ml
        for backend_model in (model, create_torch_model(device))
    )
    assert torch_ml == pytest.approx(onnx_ml, rel=0.002)


def test_a_failing_gpu_falls_back_to_the_cpu_with_a_reason(model):
    def raise_out_of_memory(_image):
        raise RuntimeError("CUDA out of memory\nmore text")

    failing_model = Model()
    image = np.ones((16, 16, 16))
    failing_model.device = "cuda"
    failing_model._runners["locator"] = raise_out_of_memory
    assert np.array_equal(failing_model.run_network("locator", image), model.run_network("locator", image))
    assert failing_model.device == "cpu" and "out of memory" in failing_model.fallback_reason


def test_auto_selects_a_gpu_only_for_a_large_network_or_a_persistent_process(tmp_path, monkeypatch):
    monkeypatch.setattr("EpicardialFatLib.networks.model._has_gpu_torch", lambda: True)
    monkeypatch.setattr(torch_runner, "get_available_gpus", lambda: ["cuda"])
    large_model_directory = shutil.copytree(DEFAULT_MODEL_DIRECTORY, tmp_path / "large")
    metadata = json.loads((large_model_directory / "model.json").read_text())
    metadata["networks"]["segmenter"] = asdict(SEGMENTER_CONFIGS["dau-net"])
    (large_model_directory / "model.json").write_text(json.dumps(metadata))
    assert [Model().device, Model(device="cuda").device, Model(large_model_directory).device] == ["cpu", "cuda", "cuda"]
    monkeypatch.setattr(Model, "is_persistent_process", True)
    assert Model().device == "cuda"


def test_a_broken_torch_installation_falls_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(Model, "is_persistent_process", True)
    monkeypatch.setattr("EpicardialFatLib.networks.model._has_gpu_torch", lambda: True)
    monkeypatch.setitem(sys.modules, torch_runner.__name__, None)
    assert (Model().device, "broken" in Model().fallback_reason) == ("cpu", True)
    with pytest.raises(InputError, match="broken"):
        Model(device="cuda")


def test_the_error_for_a_damaged_network_names_its_file(tmp_path):
    shutil.copytree(DEFAULT_MODEL_DIRECTORY, tmp_path / "model")
    (tmp_path / "model/locator.onnx").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"locator\.onnx"):
        Model(tmp_path / "model", device="cpu").run_network("locator", np.ones((16, 16, 16)))
