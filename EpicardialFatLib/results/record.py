"""The fields of `case.json` that all analysis types have."""

import getpass
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Self

from .. import __version__
from ..body.size import BodySize
from ..errors import InputError
from ..flags import Flag
from ..images.scan import SCAN_FLAG_MESSAGES, Scan, ScanInfo
from ..images.sources import Source
from ..messages import Message, MessageCode
from .csv_file import Cell
from .migration import FORMAT_VERSION, migrate_record
from .provenance import Provenance, SeriesReference
from .serialization import from_json_value, to_json_value
from .status import Decision, Status

_COMMON_FLAG_DESCRIPTIONS = SCAN_FLAG_MESSAGES | {
    Flag.NOISE_NOT_REMOVED: "The scan is noisy, and this result was made without removing the noise."
}
_SELECTION_CODES = (MessageCode.SELECTED_SERIES, MessageCode.SELECTED_PHASE)


class AnalysisTypeError(InputError):
    """The case is valid, but belongs to another analysis type."""


@dataclass(frozen=True)
class Review:
    """A reader's work on a case. `ascii(review)` is hashed into file names, so no name here may be changed."""

    decision: Decision = Decision.NONE
    reason: str = ""
    reader: str = ""
    time: str = ""  # The time of the decision or the last edit, in ISO 8601 format.
    corrected: bool = False  # The delineation differs from the automatic one.
    note: str = ""  # The reader's comment.
    come_back: bool = False  # The reader has deferred the case.
    accepted_flags: tuple[str, ...] = ()  # The flags that the case had when it was accepted.


@dataclass(frozen=True)
class BaseRecord(ABC):
    """The metadata, measurements and review of one case."""

    ANALYSIS_TYPE: ClassVar[str]  # The name of the subcommand that creates these cases.
    FLAG_DESCRIPTIONS: ClassVar[Mapping[Flag, str]]  # The message for each flag.

    case_id: str
    scan: ScanInfo = field(default_factory=ScanInfo)
    origin: Provenance = field(default_factory=Provenance)
    other_series: list[SeriesReference] = field(default_factory=list)  # The study's unselected series.
    settings: dict[str, Any] = field(default_factory=dict)  # The settings of the automatic measurement.
    body: BodySize = field(default_factory=BodySize)
    # Only a stored record has these two fields; a case in memory has delineations instead. See `StoredCase`.
    inputs: dict[str, Any] = field(default_factory=dict, compare=False)
    automatic_inputs: dict[str, Any] | None = field(default=None, compare=False)  # Where they differ from `inputs`.
    measurements: Any = None
    noise_hu: float | None = None
    noise_measured: bool = True  # False in a migrated case without `noise_hu`, until its scan is read again.
    # Without denoising, the noise would change the volume by more than a few percent.
    needs_denoising: bool = field(default=False, metadata={"key": "needs_treatment"})
    # The value of the column `noise_treatment`: "none" if the original voxels were measured.
    denoising_description: str = field(default="", metadata={"key": "treatment"})
    findings: list[str] = field(default_factory=list)  # The flags raised by image analysis.
    review: Review = field(default_factory=Review)
    notes: list[Message] = field(default_factory=list)
    error: str = ""
    software_version: str = __version__
    is_size_from_reader: bool = False  # A reader entered the height or weight, so no batch overrides them.

    @classmethod
    def from_scan(cls, scan: Scan, case_id: str, body_size: BodySize | None = None) -> Self:
        """Create a record for `case_id` with the metadata of `scan` and no measurements.

        A height or weight that `body_size` lacks is taken from the scan's header.
        """
        body_size, note = (body_size or BodySize()).fill_missing(scan.info.height_cm, scan.info.weight_kg)
        info = replace(scan.info, slice_thickness_mm=round(scan.slice_thickness_mm, 4))
        return cls(case_id, info, body=body_size, notes=[*info.notes, *([Message.from_text(note)] if note else [])])

    @property
    @abstractmethod
    def primary_volume_ml(self) -> float | None:
        """The volume that a reading list shows for the case."""

    @abstractmethod
    def format_summary(self) -> str:
        """Return the main measurements as a short text."""

    @abstractmethod
    def to_row(self) -> dict[str, Cell]:
        """Return the case's row of `results.csv`, by column name."""

    @property
    def flags(self) -> list[str]:
        flags = [*self.scan.flags, *self.findings]
        if self.needs_denoising and self.denoising_description == "none":
            flags.append(Flag.NOISE_NOT_REMOVED)
        return flags

    @classmethod
    def get_flag_descriptions(cls) -> dict[str, str]:
        """Return the message for each flag that this analysis type can raise."""
        return {flag.value: text for flag, text in (_COMMON_FLAG_DESCRIPTIONS | dict(cls.FLAG_DESCRIPTIONS)).items()}

    @property
    def status_messages(self) -> list[str]:
        return [self.error] if self.error else [self.get_flag_descriptions().get(flag, flag) for flag in self.flags]

    @property
    def status(self) -> Status:
        unreviewed_status = (
            Status.FAILED if self.measurements is None else Status.NEEDS_REVIEW if self.flags else Status.AUTOMATIC
        )
        return Status(self.review.decision) if self.review.decision else unreviewed_status

    @property
    def has_reportable_measurements(self) -> bool:
        """Whether tables show measurements. A rejected case shows none, so that they cannot enter an analysis."""
        return self.measurements is not None and self.status != Status.REJECTED

    @property
    def is_final(self) -> bool:
        """Whether a reader accepted the case with all of its current flags."""
        return self.status == Status.ACCEPTED and set(self.flags) <= set(self.review.accepted_flags)

    @property
    def is_denoised(self) -> bool:
        """Whether the fat was segmented after denoising or kernel correction."""
        return self.denoising_description not in ("", "none")

    @property
    def has_review(self) -> bool:
        return bool(self.review.time)

    def apply_review(
        self,
        decision: Decision = Decision.NONE,
        reason: str = "",
        *,
        reader: str = "",
        is_corrected: bool | None = None,
    ) -> Self:
        """Return the record with the `decision` and `reason` of `reader`, at the current time.

        `reader` defaults to the login name. If `is_corrected` is None, the previous value is kept.
        """
        review = replace(
            self.review,
            decision=decision,
            reason=reason,
            reader=reader or getpass.getuser(),
            time=datetime.now().astimezone().isoformat(timespec="milliseconds"),
            corrected=self.review.corrected if is_corrected is None else is_corrected,
            come_back=self.review.come_back and not decision,
            accepted_flags=tuple(self.flags) if decision == Decision.ACCEPTED else (),
        )
        return replace(self, review=review)

    def copy_provenance_and_note(self, known_record: "BaseRecord") -> Self:
        """Return the record with the provenance and note of `known_record`, for remeasuring an open case."""
        record = replace(self, origin=known_record.origin, other_series=known_record.other_series)
        return record.apply_note(known_record.review.note, known_record.review.come_back, known_record.review.reader)

    def ensure_review(self, reader: str = "") -> Self:
        """Return the record with a review by `reader`, so that no batch replaces it. An existing review is kept."""
        return self if self.has_review else self.apply_review(reader=reader)

    def apply_note(self, note: str, is_deferred: bool, reader: str = "") -> Self:
        """Return the record with `note` and `is_deferred`.

        A change marks an unreviewed record as reviewed by `reader`.
        """
        if (note, is_deferred) == (self.review.note, self.review.come_back):
            return self
        record = self.ensure_review(reader)
        return replace(record, review=replace(record.review, note=note, come_back=is_deferred))

    def get_identity_cells(self) -> dict[str, Cell]:
        scan_cells = {name: getattr(self.scan, name) for name in ("patient_id", "study_date", "series_uid")}
        return {"case_id": self.case_id, **scan_cells, "status": self.status.value, "flags": " ".join(self.flags)}

    def get_acquisition_cells(self) -> dict[str, Cell]:
        return {name: getattr(self.scan, name) for name in ("kvp", "kernel", "slice_thickness_mm", "series_number")}

    def get_review_cells(self) -> dict[str, Cell]:
        return {
            "corrected": self.review.corrected,
            "reader": self.review.reader,
            "review_time": self.review.time,
            "reject_reason": self.review.reason,
            "message": " ".join([*self.status_messages, *map(str, self.notes)]),
        }

    def get_appended_cells(self) -> dict[str, Cell]:
        """Return the cells that follow each table's older columns, for scripts that address columns by index."""
        return {
            "noise_hu": self.noise_hu,
            "noise_treatment": self.denoising_description,
            **{name: getattr(self.scan, name) for name in ("phase", "age_years", "sex")},
            "reader_note": self.review.note,
        }

    def set_source(self, source: Source, origin: Provenance, other_series: list[SeriesReference]) -> Self:
        """Return the record updated with the latest search result: its `source`, `origin` and `other_series`."""
        notes = [note for note in self.notes if note not in self.scan.notes and note.code not in _SELECTION_CODES]
        if other_series:
            code = MessageCode.SELECTED_SERIES if source.is_dicom else MessageCode.SELECTED_PHASE
            notes.append(Message(code, (len(other_series) + 1, source.summary)))
        scan_info = replace(source.info, slice_thickness_mm=self.scan.slice_thickness_mm)
        return replace(self, scan=scan_info, origin=origin, other_series=other_series, notes=[*scan_info.notes, *notes])

    def to_json(self) -> str:
        """Return the content of `case.json`."""
        derived_fields = {
            "format_version": FORMAT_VERSION,
            "kind": self.ANALYSIS_TYPE,
            "status": self.status,
            "flags": self.flags,
        }
        return json.dumps(derived_fields | to_json_value(self), indent=1)

    @classmethod
    def from_json(cls, text: str | bytes, results_directory: Path | None = None) -> Self:
        """Parse `text`, the content of a `case.json` of any format in `results_directory`.

        Raises `AnalysisTypeError` for another analysis type, and `InputError` if the content is damaged.
        """
        try:
            fields = migrate_record(json.loads(text), results_directory)
            if (analysis_type := fields.pop("kind")) != cls.ANALYSIS_TYPE:
                raise AnalysisTypeError(
                    f"The directory contains results of {analysis_type}, not of {cls.ANALYSIS_TYPE}; choose another."
                )
            del fields["format_version"], fields["status"], fields["flags"]
            record: Self = from_json_value(cls, fields)
            return record
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError("The case's case.json is damaged.") from error
