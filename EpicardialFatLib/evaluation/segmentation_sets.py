"""Comparison of directories of segmentations, matched by case ID."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..cases.record import Record
from ..cases.segments import FAT
from ..cases.store import EpicardialStore
from ..errors import InputError
from ..images.geometry.volume import Grid
from ..images.io.label_file import LabelMasks, read_labels
from ..images.io.volume_file import get_volume_name
from ..images.sources import Source
from ..results.record import AnalysisTypeError, BaseRecord
from ..results.scan_lookup import locate_scan
from ..results.status import Status
from ..results.store import SEGMENTATION_FILE
from .comparison import Comparison, compare_segmentations


@dataclass(frozen=True)
class SegmentationSet:
    """A results directory, or a directory of segmentation files that are named after their cases."""

    directory: Path
    role: str  # The name of this set in messages, such as "reference".
    segment_name: str = FAT.name
    label_value: int | None = None
    ignored_values: Collection[int] = ()

    @cached_property
    def records(self) -> dict[str, Record]:
        """The records by case ID, which are empty unless the directory contains epicardial results."""
        try:
            return {record.case_id: record for record in EpicardialStore(self.directory).read_records()}
        except AnalysisTypeError:  # The segmentations of another analysis can still be compared by name.
            return {}

    @cached_property
    def paths(self) -> dict[str, Path]:
        """The path of each segmentation file, by case ID."""
        if not self.directory.is_dir():
            raise InputError(f"The {self.role} directory does not exist.")
        paths = {name: self.directory / name / SEGMENTATION_FILE for name in self.records}
        for path in sorted(self.directory.iterdir()):
            if (path / SEGMENTATION_FILE).is_file():
                name: str | None = path.name
            else:
                name = None if self.records else get_volume_name(path)
            if name and not name.startswith(".") and name not in self.records:
                path = path / SEGMENTATION_FILE if path.is_dir() else path
                if paths.setdefault(name.removesuffix(".seg"), path) != path:
                    raise InputError(f"The {self.role} directory has two files for {name}.")
        return paths

    def read_case_labels(self, case_id: str, scan: Path | Grid | None = None) -> LabelMasks:
        """Read the segmentation of `case_id`. `scan` is the volume file or the grid that it was made for, if known."""
        status = self.records[case_id].status if case_id in self.records else ""
        if case_id not in self.paths or status == Status.FAILED:
            raise InputError(f"There is no {self.role} segmentation.")
        if status == Status.REJECTED and self.role == "reference":
            raise InputError("The reference was rejected by its reader.")
        try:
            return read_labels(self.paths[case_id], self.segment_name, self.label_value, self.ignored_values, scan=scan)
        except InputError as error:
            raise InputError(f"The {self.role} segmentation cannot be used. {error}") from error


def compare_sets(
    predictions: Sequence[SegmentationSet], reference: SegmentationSet, sources: Sequence[Source] = ()
) -> Iterator[list[Comparison]]:
    """Yield, for each case, one comparison with `reference` per set in `predictions`.

    The scans in `sources` are the background of the error images, which are rendered for the first set only.
    """
    for predicted in predictions:
        if not predicted.paths.keys() & reference.paths.keys():
            raise InputError(f"The {predicted.role} and reference directories have no case ID in common.")
    for case_id in sorted(set(reference.paths).union(*(predicted.paths for predicted in predictions))):
        yield [
            _compare_case(case_id, predicted, reference, sources, should_render=predicted is predictions[0])
            for predicted in predictions
        ]


def _compare_case(
    case_id: str, predicted: SegmentationSet, reference: SegmentationSet, sources: Sequence[Source], should_render: bool
) -> Comparison:
    predicted_record = predicted.records.get(case_id)
    reference_record = reference.records.get(case_id)
    try:
        if (
            predicted_record
            and reference_record
            and not _is_same_scan(predicted_record, reference_record, (predicted.directory, reference.directory))
        ):
            raise InputError("The two cases were measured on different scans.")
        has_failed = predicted_record is not None and predicted_record.status == Status.FAILED
        source = _find_source(case_id, (predicted, reference), sources)
        scan_file = source.location if source and get_volume_name(source.location) else None
        predicted_labels = None if has_failed else predicted.read_case_labels(case_id, scan_file)
        reference_labels = reference.read_case_labels(
            case_id, scan_file or (predicted_labels.mask.grid if predicted_labels else None)
        )
        ct = None
        with suppress(InputError, OSError):  # The background of the error image is optional.
            ct = source.read().ct if source and should_render else None
        message = "The measurement failed, and counts as empty." if has_failed else ""
        return compare_segmentations(
            case_id, predicted_labels, reference_labels, ct, message, should_render=should_render
        )
    except InputError as error:
        return Comparison(case_id, message=str(error))


def _is_same_scan(first: BaseRecord, second: BaseRecord, directories: tuple[Path, Path]) -> bool:
    """Return whether two records are of the same scan.

    A record in format 3 or older has no voxel hashes, so it is compared through the other record's scan.
    """
    if bool(first.origin.slice_hashes) == bool(second.origin.slice_hashes):
        return first.origin.content_hash == second.origin.content_hash
    for record, other, directory in zip((first, second), (second, first), directories, strict=True):
        source = record.origin.find_source(directory.absolute(), record.scan.series_uid)
        if source and other.origin.matches_source(source):
            return True
    return first.origin.fingerprint == second.origin.fingerprint


def _find_source(
    case_id: str, segmentation_sets: Sequence[SegmentationSet], sources: Sequence[Source]
) -> Source | None:
    for segmentation_set in segmentation_sets:
        with suppress(InputError, OSError):
            if case_id in segmentation_set.records:
                return locate_scan(segmentation_set.records[case_id], segmentation_set.directory.absolute(), sources)
    return next((source for source in sources if source.name == case_id), None)
