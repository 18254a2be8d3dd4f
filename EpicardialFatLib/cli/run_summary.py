"""The console output of a batch: one line per scan, and the counts at the end."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..batch.job import JobOutcome
from ..images.discovery.skipped_inputs import SkippedInput
from ..results.csv_file import write_csv
from ..results.status import Status
from ..results.store import SKIPPED_COLUMNS, SKIPPED_FILE, TABLE_FILE

_NUMBER_PATTERN = re.compile(r"\b\d+(\.\d+)?\b")
_COPY_REASON = "It is a copy of another scan."


class RunSummary:
    """Prints and counts the outcomes of a run. `show_paths` prints skipped inputs without redaction."""

    def __init__(self, *, show_paths: bool) -> None:
        self._show_paths = show_paths
        self._status_counts: Counter[str] = Counter()
        self._skipped_inputs: list[SkippedInput] = []
        self._skip_reason_counts: Counter[str] = Counter()

    @property
    def is_complete(self) -> bool:
        """Whether no case failed, and no skipped input may be a scan."""
        return not self._status_counts[Status.FAILED] and not any(
            skipped.may_be_scan for skipped in self._skipped_inputs
        )

    def add_skipped(self, skipped_inputs: Sequence[SkippedInput], copies: Sequence[SkippedInput]) -> None:
        """Print and count the `skipped_inputs` of the search, and the `copies` of scans that the plan skips.

        `copies` are counted together, because each one's reason names a different case.
        """
        self._skip_reason_counts += _count_reasons(skipped.reason for skipped in skipped_inputs)
        self._skip_reason_counts += Counter({_COPY_REASON: len(copies)})
        skipped_inputs = [*skipped_inputs, *copies]
        self._skipped_inputs += skipped_inputs
        for skipped in skipped_inputs:
            print_warning(f"Skipped {skipped.path if self._show_paths else skipped.redacted_path}: {skipped.reason}")
        if not self._show_paths and any("#" in skipped.redacted_path for skipped in skipped_inputs):
            print_warning(
                "#N is a directory's Nth entry in alphabetical order, as names may identify patients; see --show-paths."
            )

    def add_outcomes(self, outcomes: Iterable[JobOutcome], case_count: int) -> None:
        """Print and count `outcomes`. On a terminal, show a progress bar that ends at `case_count`."""
        from tqdm import tqdm

        for outcome in tqdm(outcomes, total=case_count, unit="case", leave=False, disable=None):
            self._status_counts[Status.FAILED if outcome.has_failed else outcome.record.status] += 1
            tqdm.write(_format_outcome(outcome), sys.stderr if outcome.has_failed else sys.stdout)
            if outcome.warning:
                tqdm.write(f"{outcome.record.case_id}: {outcome.warning}", sys.stderr)
            outcome.write_log()

    def write_skipped_table(self, results_directory: Path) -> None:
        """Write `skipped.csv` in `results_directory`, or delete it if nothing was skipped."""
        if self._skipped_inputs:
            write_csv(
                results_directory / SKIPPED_FILE,
                SKIPPED_COLUMNS,
                ([skipped.redacted_path, skipped.reason] for skipped in self._skipped_inputs),
            )
        else:
            (results_directory / SKIPPED_FILE).unlink(missing_ok=True)

    def print_counts(self, absent_count: int = 0) -> None:
        """Print the totals. `absent_count` is the number of stored cases whose scans were not in this run's inputs."""
        counts = self._status_counts
        skipped_count = len(self._skipped_inputs)
        measured_count = counts.total() - counts[Status.FAILED]
        statuses = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()) if status != Status.FAILED)
        print(
            f"{counts.total() + skipped_count} found: {measured_count} measured, "
            f"{counts['needs_review']} of them flagged; "
            f"{counts['failed']} failed; {skipped_count} skipped."
        )
        for reason, count in self._skip_reason_counts.most_common():
            print(f"  {count} skipped: {reason}")
        if absent_count:
            print(f"  Cases in the table from earlier runs, whose scans were not among these: {absent_count}.")
        if counts:
            print(f"{statuses or 'None measured'}. See {TABLE_FILE} in the results directory.")


def print_warning(message: str) -> None:
    """Print `message` to standard error, replacing any characters that cannot be encoded."""
    print(message.encode(errors="replace").decode(), file=sys.stderr)


def _count_reasons(reasons: Iterable[str]) -> Counter[str]:
    """Count `reasons`. Those that differ only in their numbers are counted together, with "N" for each number."""
    groups = defaultdict(list)
    for reason in reasons:
        groups[_NUMBER_PATTERN.sub("N", reason)].append(reason)
    return Counter({group[0] if len(set(group)) == 1 else masked: len(group) for masked, group in groups.items()})


def _format_outcome(outcome: JobOutcome) -> str:
    record = outcome.record
    measurements = record.format_summary() if record.measurements else "no measurement"
    status = f"{record.status} (kept)" if outcome.is_kept else record.status
    replacement_notes = [f"It replaces {case_id}, of the same study." for case_id in outcome.superseded_ids]
    errors = [outcome.error] if outcome.error and record.has_review else []
    return " ".join(
        [
            f"{record.case_id}: {measurements}, {status}.",
            *errors,
            *record.status_messages,
            *map(str, record.notes),
            *replacement_notes,
        ]
    )
