"""The contents of an epicardial case's `case.json`, and its CSV row."""

from dataclasses import dataclass, field, replace

from ..fat.thickness import ThicknessSummary
from ..flags import Flag
from ..messages import Message
from ..pericardium.prediction.locator_surface import LocatorSurface
from ..pericardium.quality.inspection import FLAG_DESCRIPTIONS
from ..results.csv_file import Cell
from ..results.record import BaseRecord
from .fat_segmenter import Measurements

PLAUSIBLE_FAT_RANGE_ML = (8, 450)
UPPER_LIMIT_TOLERANCE_MM = 25  # A superior limit further than this below the pulmonary bifurcation omits much fat.


@dataclass(frozen=True)
class AutomaticResult:
    """The networks' original results, which are kept when a reader corrects the case."""

    model_version: str = ""
    device: str = ""
    eat_volume_ml: float | None = None
    bifurcation_mm: float | None = None
    least_certain_mm: list[float] = field(default_factory=list)
    is_uncertain: bool = field(default=False, metadata={"key": "unsure"})
    locator_surface: LocatorSurface | None = field(default=None, metadata={"key": "second_opinion"})


@dataclass(frozen=True)
class Record(BaseRecord):
    """The stored results of an epicardial case."""

    ANALYSIS_TYPE = "measure"
    FLAG_DESCRIPTIONS = FLAG_DESCRIPTIONS | {
        Flag.TOP_LIMIT_LOW: "The superior limit lies far below the pulmonary bifurcation."
    }

    measurements: Measurements | None = None
    automatic: AutomaticResult = field(default_factory=AutomaticResult)
    contrast: bool | None = None
    thickness: ThicknessSummary | None = None

    @property
    def flags(self) -> list[str]:
        flags = super().flags
        if measurements := self.measurements:
            if not PLAUSIBLE_FAT_RANGE_ML[0] <= measurements.eat_volume_standard_ml <= PLAUSIBLE_FAT_RANGE_ML[1]:
                flags.append(Flag.IMPLAUSIBLE_FAT)
            upper_limit_mm = measurements.upper_limit_mm
            bifurcation_mm = self.automatic.bifurcation_mm
            is_limit_low = (
                upper_limit_mm is not None
                and bifurcation_mm is not None
                and upper_limit_mm < bifurcation_mm - UPPER_LIMIT_TOLERANCE_MM
            )
            if is_limit_low and Flag.CUT_OFF_ABOVE not in flags:
                flags.append(Flag.TOP_LIMIT_LOW)
        if self.automatic.is_uncertain:
            flags.append(Flag.MODEL_UNSURE)
        return flags

    @property
    def primary_volume_ml(self) -> float | None:
        return self.measurements.eat_volume_ml if self.measurements else None

    @property
    def eat_index_ml_m2(self) -> float | None:
        return self.body.normalize_by_bsa(self.primary_volume_ml)

    @property
    def paracardial_warnings(self) -> list[str]:
        """Warnings about the paracardial fat. They do not affect the epicardial fat, so they are not flags."""
        is_truncated = self.has_reportable_measurements and self.measurements and self.measurements.paracardial_cut_off
        return ["The field of view truncates the paracardial fat."] if is_truncated else []

    def format_summary(self) -> str:
        """Return the volume and its index as one line of text."""
        index_text = f", {self.eat_index_ml_m2:.1f} mL/m2" if self.eat_index_ml_m2 else ""
        contrast_text = " (with contrast, which lowers the volume)" if self.contrast else ""
        return f"{self.primary_volume_ml:.1f} mL{index_text}{contrast_text}"

    def to_row(self) -> dict[str, Cell]:
        """Return the case's CSV cells by column name, in column order."""
        body = self.body
        measurements = self.measurements if self.has_reportable_measurements else None
        thickness = self.thickness if self.has_reportable_measurements else None

        def get_measurement_cells(*names: str) -> dict[str, float | None]:
            return {name: getattr(measurements, name, None) for name in names}

        regional_cells = get_measurement_cells(
            "eat_ventricular_ml", "eat_left_ventricular_ml", "eat_right_ventricular_ml"
        )
        ventricular_ml = regional_cells["eat_ventricular_ml"]
        paracardial_ml = measurements.paracardial_volume_ml if measurements else None
        pericardial_fat_ml = (
            None if not measurements or paracardial_ml is None else measurements.eat_volume_ml + paracardial_ml
        )
        return {
            **self.get_identity_cells(),
            **get_measurement_cells("eat_volume_ml", "eat_mean_hu", "eat_sd_hu", "pericardium_volume_ml"),
            "height_cm": body.height_cm,
            "weight_kg": body.weight_kg,
            "bsa_m2": body.bsa_m2,
            "bsa_formula": body.formula if body.bsa_m2 else None,
            "eat_index_ml_m2": self.eat_index_ml_m2 if measurements else None,
            **get_measurement_cells("hu_low", "hu_high", "eat_volume_standard_ml", "lower_limit_mm", "upper_limit_mm"),
            "contrast": self.contrast,
            **self.get_acquisition_cells(),
            "model_version": self.automatic.model_version,
            "eat_volume_automatic_ml": self.automatic.eat_volume_ml if measurements else None,
            **replace(self, notes=[*self.notes, *map(Message.from_text, self.paracardial_warnings)]).get_review_cells(),
            # Append new columns at the end, because scripts may address columns by position.
            **get_measurement_cells("eat_volume_subvoxel_ml", *regional_cells),
            **{
                name.removesuffix("ml") + "index_ml_m2": body.normalize_by_bsa(volume_ml)
                for name, volume_ml in regional_cells.items()
            },
            "eat_atrial_ml": None
            if not measurements or ventricular_ml is None
            else measurements.eat_volume_ml - ventricular_ml,
            "eat_thickness_mean_mm": thickness.mean_mm if thickness else None,
            "eat_thickness_max_mm": thickness.max_mm if thickness else None,
            **self.get_appended_cells(),
            "paracardial_volume_ml": paracardial_ml,
            "paracardial_index_ml_m2": body.normalize_by_bsa(paracardial_ml),
            **get_measurement_cells("paracardial_mean_hu"),
            "pericardial_fat_volume_ml": pericardial_fat_ml,
            "pericardial_fat_index_ml_m2": body.normalize_by_bsa(pericardial_fat_ml),
            "paracardial_flags": Flag.CUT_OFF_SIDE if measurements and measurements.paracardial_cut_off else "",
        }
