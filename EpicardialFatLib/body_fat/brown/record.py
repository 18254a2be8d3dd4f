"""The measurements of a brown fat case, and the record stored in its `case.json`."""

from dataclasses import astuple, dataclass

from ...results.csv_file import Cell
from ..record import BodyRecord


@dataclass(frozen=True)
class DepotMeasurements:
    """One row of `depots.csv`."""

    number: int
    counted: bool
    region: str | None  # "head-neck" or "thorax"; None if the lung apex was not found.
    volume_ml: float
    suv_max: float | None
    suv_mean: float | None
    activity_suv_ml: float
    mean_hu: float | None
    peak_mm: tuple[float, ...]  # LPS.


@dataclass(frozen=True)
class BrownFatMeasurements:
    """The totals over the included depots, and the settings that produced them."""

    bat_volume_ml: float
    suv_max: float | None
    suv_mean: float | None
    activity_suv_ml: float
    bat_mean_hu: float | None
    depots: int  # The number of included depots.
    suv_kind: str  # "body weight" or "lean mass".
    rule: str
    registered: bool
    pet_series_uid: str
    lower_limit_mm: float
    upper_limit_mm: float
    all_depots: tuple[DepotMeasurements, ...]  # Both included and rejected depots.


@dataclass(frozen=True)
class BrownFatRecord(BodyRecord):
    """The record of a brown fat case."""

    ANALYSIS_TYPE = "brown-fat"
    COLUMNS = (
        *("bat_volume_ml", "suv_max", "suv_mean", "activity_suv_ml", "bat_mean_hu", "depots"),
        *("suv_kind", "rule", "registered", "pet_series_uid"),
    )
    DETAILS_FILE = "depots.csv"
    DETAILS_COLUMNS = (
        *("depot", "counted", "region", "volume_ml", "suv_max", "suv_mean", "activity_suv_ml", "mean_hu"),
        *("left_mm", "posterior_mm", "superior_mm"),
    )

    measurements: BrownFatMeasurements | None = None

    def format_summary(self) -> str:
        assert self.measurements is not None
        return f"{self.measurements.bat_volume_ml:.1f} mL in {self.measurements.depots} depots"

    def get_detail_rows(self) -> list[list[Cell]]:
        depots = self.measurements.all_depots if self.measurements else ()
        return [[*astuple(depot)[:-1], *depot.peak_mm] for depot in depots]
