"""Progress reporting for long-running operations."""

from collections.abc import Callable

listeners: list[Callable[[str, float], object]] = []


def report_progress(stage: str, fraction: float) -> None:
    """Notify `listeners` that `stage` begins, with `fraction` (0 to 1) of the whole operation completed."""
    for listener in listeners:
        listener(stage, fraction)
