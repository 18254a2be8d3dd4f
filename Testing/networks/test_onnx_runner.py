"""Error messages for a missing, outdated or broken ONNX Runtime."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.networks.model import Model


@pytest.mark.parametrize(
    ("installed_module", "expected_message"),
    [(None, "not installed"), (SimpleNamespace(__version__="1.9.0"), "too old.*1.9.0"), ("broken", "cannot be loaded")],
)
def test_an_unusable_onnx_runtime_is_reported_with_the_install_command(
    tmp_path, monkeypatch, installed_module, expected_message
):
    monkeypatch.setitem(sys.modules, "onnxruntime", installed_module)
    if installed_module == "broken":
        (tmp_path / "onnxruntime.py").write_text("raise ImportError('DLL load failed')")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, "onnxruntime")
    with pytest.raises(InputError, match=f"onnxruntime is .*{expected_message}.*pip install --upgrade"):
        Model(device="cpu").run_network("locator", np.ones((16, 16, 16)))
