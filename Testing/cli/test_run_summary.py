"""The counts that a batch prints at its end."""

from pathlib import Path

from EpicardialFatLib.cli.run_summary import RunSummary
from EpicardialFatLib.images.discovery.skipped_inputs import SkippedInput


def create_skipped_inputs(*reasons):
    return [SkippedInput(Path("scan"), "Input 1", reason) for reason in reasons]


def test_skipped_inputs_are_counted_by_reason_and_copies_together(capsys):
    summary = RunSummary(show_paths=False)
    summary.add_skipped(
        create_skipped_inputs("Only 2 slices.", "Only 13 slices.", "Only 2 slices.", "Unreadable: error 5."),
        copies=create_skipped_inputs("A copy of a.", "An incomplete copy of b."),
    )
    summary.print_counts()
    assert capsys.readouterr().out.splitlines() == [
        "6 found: 0 measured, 0 of them flagged; 0 failed; 6 skipped.",
        "  3 skipped: Only N slices.",
        "  2 skipped: It is a copy of another scan.",
        "  1 skipped: Unreadable: error 5.",
    ]


def test_no_reason_is_printed_if_nothing_was_skipped(capsys):
    summary = RunSummary(show_paths=False)
    summary.add_skipped([], copies=[])
    summary.print_counts()
    assert capsys.readouterr().out == "0 found: 0 measured, 0 of them flagged; 0 failed; 0 skipped.\n"
