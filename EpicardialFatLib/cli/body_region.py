"""Validation of the options that select a body region."""

import math
from argparse import Namespace
from typing import Any

from ..body_fat.landmarks.weights import find_weights
from ..errors import InputError
from ..images.sources import Source


def parse_region_options(arguments: Namespace) -> dict[str, Any]:
    """Convert the body region options in `arguments` to keyword arguments of a task."""
    positions_mm = [*(arguments.limits or ()), getattr(arguments, "slice", None) or 0]
    if not all(math.isfinite(position_mm) for position_mm in positions_mm):
        raise InputError("A slice position must be a finite number.")
    return {
        "limits_mm": arguments.limits and tuple(arguments.limits),
        "whole_scan": arguments.whole_scan,
        "weights_path": find_weights(arguments.weights, arguments.download_weights),
    }


def check_single_scan_options(sources: list[Source], arguments: Namespace, *option_names: str) -> list[Source]:
    """Return `sources`, or raise `InputError` if there are several and `arguments` sets one of `option_names`.

    The values of these options, such as slice positions, are valid for only one scan.
    """
    for option in option_names:
        if getattr(arguments, option) is not None and len(sources) > 1:
            raise InputError(f"--{option} is for one scan at a time.")
    return sources
