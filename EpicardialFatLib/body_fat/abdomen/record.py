"""The measurements of an abdominal case, and the record stored in its `case.json`."""

from dataclasses import dataclass, replace

from ...messages import Message
from ...results.csv_file import Cell
from ..record import BodyRecord

# The definitions of visceral fat. A stored case that names none has the first, and no muscle segment.
WITHIN_OUTER_WALL = "within outer wall"
WITHIN_CAVITY = "within cavity"
LEGACY_DEFINITION_NOTE = (
    "Visceral fat was measured by the earlier definition, which includes intermuscular and thoracic fat."
)


@dataclass(frozen=True)
class AbdomenMeasurements:
    """Volumes are None for a single slice, as are all values of a compartment outside the field of view."""

    vat_volume_ml: float | None
    sat_volume_ml: float | None
    vat_sat_ratio: float | None
    vat_mean_hu: float | None
    sat_mean_hu: float | None
    hu_low: int
    hu_high: int
    lower_limit_mm: float
    upper_limit_mm: float
    slices: list[list[float | None]]  # The rows of `slices.csv`, from inferior to superior.
    vat_area_cm2: float | None = None  # Areas exist if L3 was found or a slice was selected.
    sat_area_cm2: float | None = None
    area_slice_mm: float | None = None
    area_slice_source: str | None = None  # "estimated L3", "chosen" or "only slice".
    imat_volume_ml: float | None = None
    imat_mean_hu: float | None = None
    imat_area_cm2: float | None = None
    muscle_volume_ml: float | None = None
    muscle_area_cm2: float | None = None
    muscle_mean_hu: float | None = None  # In the area slice.
    thoracic_fat_volume_ml: float | None = None


@dataclass(frozen=True)
class AbdomenRecord(BodyRecord):
    """The record of an abdominal case."""

    ANALYSIS_TYPE = "abdomen"
    COLUMNS = (
        *("vat_volume_ml", "sat_volume_ml", "vat_sat_ratio", "vat_mean_hu", "sat_mean_hu"),
        *("vat_area_cm2", "sat_area_cm2", "area_slice_mm", "area_slice_source", "hu_low", "hu_high"),
    )
    DETAILS_FILE = "slices.csv"
    DETAILS_COLUMNS = ("slice_position_mm", "vat_area_cm2", "sat_area_cm2", "imat_area_cm2", "muscle_area_cm2")

    measurements: AbdomenMeasurements | None = None
    vat_definition: str = WITHIN_OUTER_WALL

    @property
    def muscle_index_cm2_m2(self) -> float | None:
        area_cm2 = self.measurements.muscle_area_cm2 if self.measurements else None
        height_cm = self.body.height_cm
        return None if area_cm2 is None or height_cm is None else area_cm2 / (height_cm / 100) ** 2

    @property
    def internal_fat_volume_ml(self) -> float | None:
        """The volume of all fat inside the outer surface of the muscle wall, which the paper calls visceral."""
        if (measurements := self.measurements) is None or self.vat_definition == WITHIN_OUTER_WALL:
            return self.primary_volume_ml
        volumes_ml = measurements.vat_volume_ml, measurements.imat_volume_ml, measurements.thoracic_fat_volume_ml
        return None if None in volumes_ml else sum(volume_ml or 0 for volume_ml in volumes_ml)

    def format_summary(self) -> str:
        measurements = self.measurements
        assert measurements is not None
        unit = "mL"
        amounts = {"visceral": measurements.vat_volume_ml, "subcutaneous": measurements.sat_volume_ml}
        if measurements.vat_volume_ml is None:
            unit = "cm2"
            amounts = {"visceral": measurements.vat_area_cm2, "subcutaneous": measurements.sat_area_cm2}
        phrases = [f"{name} {value:.0f} {unit}" for name, value in amounts.items() if value is not None]
        if measurements.muscle_area_cm2 is not None:
            phrases.append(f"muscle {measurements.muscle_area_cm2:.0f} cm2")
        return ", ".join(phrases)

    def get_detail_rows(self) -> list[list[Cell]]:
        rows = self.measurements.slices if self.measurements else []
        return [[*row, *(None for _ in self.DETAILS_COLUMNS[len(row) :])] for row in rows]

    def to_row(self) -> dict[str, Cell]:
        measurements = self.measurements if self.has_reportable_measurements else None
        is_outer_wall_definition = measurements and self.vat_definition == WITHIN_OUTER_WALL
        annotated_record = (
            replace(self, notes=[*self.notes, Message.from_text(LEGACY_DEFINITION_NOTE)])
            if is_outer_wall_definition
            else self
        )

        def get_cells(owner: object, *names: str) -> dict[str, Cell]:
            return {name: getattr(owner, name) if measurements else None for name in names}

        return {
            **BodyRecord.to_row(annotated_record),
            **get_cells(self, "vat_definition"),
            **get_cells(measurements, "muscle_area_cm2", "muscle_mean_hu"),
            **get_cells(self, "muscle_index_cm2_m2"),
            **get_cells(measurements, "muscle_volume_ml", "imat_area_cm2", "imat_volume_ml", "imat_mean_hu"),
            **get_cells(measurements, "thoracic_fat_volume_ml"),
            **get_cells(self, "internal_fat_volume_ml"),
        }
