"""Argument types that several subcommands use."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any


def create_bounded_parser(
    number_type: type, minimum: float, exclusive_maximum: float = float("inf")
) -> Callable[[str], Any]:
    """Return an argparse type that parses a `number_type` from `minimum` up to, but excluding, `exclusive_maximum`."""

    def parse_number(text: str) -> Any:
        if not minimum <= (value := number_type(text)) < exclusive_maximum:
            upper_bound_text = f" and below {exclusive_maximum:g}" if exclusive_maximum < float("inf") else ""
            raise ArgumentTypeError(f"must be at least {minimum:g}{upper_bound_text}")
        return value

    return parse_number


COUNT_ARGUMENT: dict[str, Any] = {"type": create_bounded_parser(int, 1), "metavar": "N"}
DIRECTORY_ARGUMENT: dict[str, Any] = {"type": Path, "metavar": "DIR"}
SCANS_ARGUMENT: dict[str, Any] = {"nargs": "+", "type": Path, "default": [], "metavar": "INPUT"}
