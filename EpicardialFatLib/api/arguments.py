"""Validation of API arguments, and conversion of pandas and NumPy scalars to the built-in types that a case stores."""

import math
from collections.abc import Iterable

from ..body.size import BodySize
from ..errors import InputError


def parse_optional_number(value: float | None, parameter_name: str) -> float | None:
    """Convert `value` to a float. None and NaN, a table's empty cell, give None. Errors name `parameter_name`."""
    try:
        return None if value is None or math.isnan(number := float(value)) else number
    except (TypeError, ValueError) as error:
        raise InputError(f"{parameter_name} must be a number or None.") from error


def parse_number_pair(values: Iterable[float], parameter_name: str) -> tuple[float, float]:
    """Convert `values` to two finite floats. Errors name `parameter_name`."""
    try:
        low, high = map(float, values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{parameter_name} must be two numbers.") from error
    if not math.isfinite(low + high):
        raise InputError(f"{parameter_name} must be two numbers.")
    return low, high


def parse_hu_range(hu: Iterable[float]) -> tuple[int, int]:
    """Round the thresholds `hu` inward. Voxel values are integers, so -190.5 selects the same voxels as -190."""
    low, high = parse_number_pair(hu, "hu")
    return math.ceil(low), math.floor(high)


def parse_body_size(height_cm: float | None, weight_kg: float | None, formula: str = "mosteller") -> BodySize:
    """Validate `height_cm` and `weight_kg`, and combine them with the body surface area `formula`."""
    return BodySize(
        parse_optional_number(height_cm, "height_cm"), parse_optional_number(weight_kg, "weight_kg"), formula
    )
