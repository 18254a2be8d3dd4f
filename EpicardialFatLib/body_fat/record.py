"""The fields of `case.json` that abdominal and brown fat have in common."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from ..flags import Flag
from ..results.csv_file import Cell
from ..results.record import BaseRecord

_FLAG_DESCRIPTIONS = {
    Flag.REGION_PARTIAL: "The scan covers only a part of the region.",
    Flag.REGION_NOT_FOUND: "The region was not found, so the whole scan was measured.",
    Flag.CUT_OFF_SIDE: "The field of view cuts through the subcutaneous fat.",
    Flag.WALL_UNSURE: "The muscle wall was detected with low confidence.",
    Flag.OUTLINE_MISSED: "The field of view misses the body's outline, so subcutaneous fat is not measured.",
    Flag.CUT_OFF_WALL: "The field of view cuts through the muscle wall: muscle is unmeasured, visceral fat partial.",
    Flag.SPINE_UNSURE: "The spine and the back muscles were detected with low confidence.",
    Flag.PELVIS_INCLUDED: "The region extends into the pelvis, whose inner muscles are only partly segmented.",
    Flag.SLICE_NOT_LUMBAR: "The slice shows lung, ribs or hip bones, so it does not seem to lie at L3.",
    Flag.OTHER_PATIENT: "The CT and the PET do not seem to be of the same patient and visit.",
    Flag.PET_MISALIGNED: "The PET is misaligned with the CT.",
}


@dataclass(frozen=True)
class BodyRecord(BaseRecord):
    """The base record of abdominal and brown fat cases."""

    FLAG_DESCRIPTIONS = _FLAG_DESCRIPTIONS
    # The fields of `measurements` that the table shows. The first is the primary measurement.
    COLUMNS: ClassVar[tuple[str, ...]]
    DETAILS_FILE: ClassVar[str]  # The file name of the details table, which has several rows per case.
    DETAILS_COLUMNS: ClassVar[tuple[str, ...]]

    # The segmented range, within which the limits can be moved.
    outlined_mm: list[float] = field(default_factory=list)
    landmarks_mm: dict[str, float] = field(default_factory=dict)
    region_source: str = ""  # The source of the automatic limits: "cnn", "tissue", "given" or "whole scan".
    limits_moved: bool = False  # Whether a reader changed the limits.
    automatic_ml: float | None = None

    @abstractmethod
    def get_detail_rows(self) -> list[list[Cell]]:
        """Return the rows of this case in the details table."""

    @property
    def primary_volume_ml(self) -> float | None:
        volume_ml: float | None = getattr(self.measurements, self.COLUMNS[0], None)
        return volume_ml

    def to_row(self) -> dict[str, Cell]:
        measurements = self.measurements if self.has_reportable_measurements else None
        return {
            **self.get_identity_cells(),
            **{name: getattr(measurements, name, None) for name in (*self.COLUMNS, "lower_limit_mm", "upper_limit_mm")},
            "region_source": "reader" if self.limits_moved else self.region_source,
            "height_cm": self.body.height_cm,
            "weight_kg": self.body.weight_kg,
            **self.get_acquisition_cells(),
            self.COLUMNS[0].replace("_ml", "_automatic_ml"): self.automatic_ml if measurements else None,
            **self.get_review_cells(),
            **self.get_appended_cells(),
        }
