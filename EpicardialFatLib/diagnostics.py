"""Logging of failures. Exception messages and paths can name a patient, so they appear only at the DEBUG level."""

import logging
import platform
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from . import __version__
from .errors import InputError

_LOGGED_PACKAGES = ("numpy", "scipy", "SimpleITK", "pydicom", "onnxruntime", "torch")

logger = logging.getLogger("EpicardialFatLib")
if logger.level == logging.NOTSET:  # Otherwise a host's root logger at DEBUG, as in Slicer, would enable that level.
    logger.setLevel(logging.WARNING)


@dataclass(frozen=True)
class ErrorReport:
    """The traceback of an exception as text, which a worker process can return to the process that logs."""

    level: int
    redacted_traceback: str  # Exception types, source file names, line numbers and function names only.
    full_traceback: str

    @classmethod
    def from_exception(cls, error: BaseException) -> Self:
        """Describe `error` and its causes. Input and file errors are logged at INFO, and any other at ERROR."""
        lines: list[str] = []
        cause: BaseException | None = error
        while cause:
            lines.append(("Caused by " if lines else "") + type(cause).__name__)
            for frame in traceback.extract_tb(cause.__traceback__):
                path = Path(frame.filename)
                lines.append(f"  {path.parent.name}/{path.name}:{frame.lineno} in {frame.name}")
            cause = cause.__cause__ or cause.__context__
        level = logging.INFO if isinstance(error, InputError | OSError) else logging.ERROR
        return cls(level, "\n".join(lines), "".join(traceback.format_exception(error)))

    def log_traceback(self) -> None:
        """Write the redacted traceback to the package's logger, or the full one if its level is DEBUG."""
        logger.log(self.level, "%s", self.full_traceback if logger.level == logging.DEBUG else self.redacted_traceback)


def configure_logging(level: int) -> None:
    """Write the package's records of at least `level` to standard error. For this project's own processes only."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger.handlers = [handler]
    logger.setLevel(level)
    if logger.isEnabledFor(logging.INFO):
        from importlib import metadata

        versions = ", ".join(
            f"{each.name} {each.version}" for name in _LOGGED_PACKAGES for each in metadata.distributions(name=name)
        )
        logger.info(
            "EpicardialFat %s, Python %s on %s; %s", __version__, platform.python_version(), sys.platform, versions
        )
