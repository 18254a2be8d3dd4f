"""The command's entry point. Each subcommand's module is imported only when it runs."""

import gc
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from ..diagnostics import ErrorReport, configure_logging
from ..errors import InputError
from ..images.io.temporary_files import SignalInterrupt, interrupt_on_signals, remove_abandoned_directories
from ..threads import disable_blas_spinning
from .options.parser import build_parser

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130
_LOG_LEVELS = (logging.WARNING, logging.INFO, logging.DEBUG)  # Indexed by the count of --verbose.


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand in `argv`, which defaults to the process's arguments, and return the exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A redirected stream on Windows uses a legacy code page.
            stream.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    disable_blas_spinning()
    configure_logging(_LOG_LEVELS[min(arguments.verbose, 2)])
    try:
        with interrupt_on_signals():
            remove_abandoned_directories()
            succeeded = _import_command(arguments.command).run_command(arguments)
    except InputError as error:
        ErrorReport.from_exception(error).log_traceback()
        print(f"epicardial-fat: {error}", file=sys.stderr)
        return EXIT_USAGE_ERROR
    except OSError as error:
        ErrorReport.from_exception(error).log_traceback()
        print(f"epicardial-fat: Stopped: {error.strerror or error}.", file=sys.stderr)
        return EXIT_FAILURE
    except KeyboardInterrupt as interrupt:
        remove_abandoned_directories()  # The signal may have arrived during a removal.
        print("epicardial-fat: Interrupted. Run the same command again to resume.", file=sys.stderr)
        return interrupt.exit_status if isinstance(interrupt, SignalInterrupt) else EXIT_INTERRUPTED
    except Exception as error:  # Python's own traceback would print paths and header values.
        ErrorReport.from_exception(error).log_traceback()
        print(f"epicardial-fat: Stopped unexpectedly ({type(error).__name__}).", file=sys.stderr)
        return EXIT_FAILURE
    return EXIT_SUCCESS if succeeded else EXIT_FAILURE


def _import_command(name: str) -> ModuleType:
    """Import the module of the subcommand `name`, and exclude the imported objects from garbage collection.

    They live until exit, and traversing them would take a tenth of a short run.
    """
    gc.disable()
    try:
        return import_module(f".{name.replace('-', '_')}", __package__)
    finally:
        gc.freeze()
        gc.enable()
