"""The subcommand `epicardial-fat export`."""

import sys
from argparse import Namespace

from ..errors import InputError
from ..exports.export import export_results
from ..images.sources import find_sources
from ..review.second_read import load_second_reads


def run_command(arguments: Namespace) -> bool:
    """Export the formats in `arguments`, print any errors, and return whether there were none."""
    error_messages = export_results(
        arguments.results, arguments.out, arguments.format, arguments.scans, arguments.accepted_only
    )
    if "agreement" in arguments.format:
        error_messages += _write_agreements(arguments)
    for error_message in error_messages:
        print(error_message, file=sys.stderr)
    return not error_messages


def _write_agreements(arguments: Namespace) -> list[str]:
    """Write the reader agreement report of each second read, and return the error messages."""
    from ..evaluation.reader_agreement import write_agreement

    second_reads = load_second_reads(arguments.results)
    sources = find_sources(arguments.scans)
    error_messages = (
        [] if second_reads else ["There is no agreement to export: no second read was started in the panel."]
    )
    for second_read in second_reads:
        try:
            write_agreement(arguments.results, second_read, arguments.out / f"agreement-{second_read.name}", sources)
        except InputError as error:
            error_messages.append(f"{second_read.name}: {error}")
    return error_messages
