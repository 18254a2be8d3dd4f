"""Epicardial, abdominal and brown fat on CT. Research software, not a medical device.

    import EpicardialFatLib as ef

    result = ef.measure("ct.nii.gz", height_cm=175, weight_kg=80)
    result.row()["eat_volume_ml"]
    result.masks["Epicardial fat"]
    result.save("results")

`measure_abdomen` and `measure_brown_fat` have the same interface. An invalid input raises `InputError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .api.measuring import measure, measure_abdomen, measure_brown_fat
    from .api.result import Result

__version__ = "0.4.0"
__all__ = ["InputError", "Result", "measure", "measure_abdomen", "measure_brown_fat"]


def __getattr__(name: str) -> Any:
    """Import the API member `name` on first use, so that importing the package and `--help` stay fast."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".api.result" if name == "Result" else ".api.measuring", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
