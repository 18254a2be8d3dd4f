"""The base class of all cases: a scan, its delineation, and the record derived from them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Grid
from ..images.io.segmentation_file import SegmentType
from ..images.scan import Scan
from .delineation import BaseDelineation
from .record import BaseRecord
from .status import Decision

AUTOMATIC_PREFIX = "Automatic: "  # Prefix of the stored name of an automatic mask that a reader has edited.


@dataclass(frozen=True)
class BaseCase[DelineationT: BaseDelineation, RecordT: BaseRecord](ABC):
    """An immutable case. Methods return a new case, so that another thread can save the previous one."""

    scan: Scan
    delineation: DelineationT
    record: RecordT
    # The unedited result. None if a reader drew the delineation, or if a migrated case did not store it.
    automatic_delineation: DelineationT | None

    @abstractmethod
    def get_segments(self) -> dict[SegmentType, CroppedMask]:
        """Return the mask of each measured segment."""

    @abstractmethod
    def measure_delineation(self, delineation: DelineationT) -> Self:
        """Return the case with `delineation` and the measurements derived from it. The review is unchanged."""

    def preview_delineation(self, delineation: DelineationT) -> Self:
        """Return the case with `delineation` during an edit gesture.

        Unlike `measure_delineation`, this may defer more work to `complete_measurements`, which must be called before
        saving.
        """
        return self.measure_delineation(delineation)

    def complete_measurements(self) -> Self:
        """Return the case with the measurements that are too slow to compute after every edit."""
        return self

    def apply_edit(self, delineation: DelineationT, reader: str = "", *, is_preview: bool = False) -> Self:
        """Return the case after `reader` edited it to `delineation`, which clears any decision.

        `is_preview` selects `preview_delineation` instead of `measure_delineation`.
        """
        if self.automatic_delineation is None:
            is_corrected = self.record.review.corrected or delineation.is_correction_of(self.delineation)
        else:
            is_corrected = delineation.is_correction_of(self.automatic_delineation)
        case = self.preview_delineation(delineation) if is_preview else self.measure_delineation(delineation)
        return replace(case, record=case.record.apply_review(reader=reader, is_corrected=is_corrected))

    def apply_review(self, decision: Decision = Decision.NONE, reason: str = "", *, reader: str = "") -> Self:
        """Return the case with the `decision` of `reader`, and the `reason` for a rejection."""
        return replace(self, record=self.record.apply_review(decision, reason, reader=reader))

    def to_stored(self) -> "StoredCase[RecordT]":
        """Return the case in its stored form, without the scan."""
        grid = self.scan.ct.grid
        masks = self.delineation.get_masks()
        inputs = self.delineation.serialize_inputs(grid)
        automatic_inputs = None
        if self.automatic_delineation is not None:
            automatic_inputs = {
                key: value
                for key, value in self.automatic_delineation.serialize_inputs(grid).items()
                if value != inputs[key]
            }
            changed_masks = {
                segment_type: mask
                for segment_type, mask in self.automatic_delineation.get_masks().items()
                if not mask.is_equal_to(masks[segment_type])
            }
            masks |= {
                replace(segment_type, name=AUTOMATIC_PREFIX + segment_type.name): mask
                for segment_type, mask in changed_masks.items()
            }
        return StoredCase(replace(self.record, inputs=inputs, automatic_inputs=automatic_inputs), masks, grid)


@dataclass(frozen=True)
class StoredCase[RecordT: BaseRecord]:
    """A case without its scan, as stored in both a results directory and a saved scene.

    Of the automatic delineation, it contains only the fields that differ from the current delineation.
    """

    record: RecordT
    masks: Mapping[SegmentType, CroppedMask]  # After reading, only the names of the segment types are meaningful.
    grid: Grid

    def restore_delineations[DelineationT: BaseDelineation](
        self, delineation_type: type[DelineationT]
    ) -> tuple[DelineationT, DelineationT | None]:
        """Return the current and the automatic delineation, as instances of `delineation_type`."""
        record = self.record
        masks = {segment_type.name: mask for segment_type, mask in self.masks.items()}
        delineation = delineation_type.from_stored(record.inputs, masks, self.grid)
        if record.automatic_inputs is None:
            return delineation, None
        masks |= {
            name.removeprefix(AUTOMATIC_PREFIX): mask
            for name, mask in masks.items()
            if name.startswith(AUTOMATIC_PREFIX)
        }
        return delineation, delineation_type.from_stored(record.inputs | record.automatic_inputs, masks, self.grid)


AnyCase = BaseCase[Any, Any]
