"""Follow-up: a patient's studies, linked by patient ID and date, and the change in fat between consecutive ones."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import pairwise, product

from ..flags import Flag
from ..images.scan import is_anonymous
from ..results.csv_file import Cell
from ..results.status import Status
from .matched_limits import MatchedVolumes, match_limits
from .record import Record

# These are slightly above the largest change that Testing/benchmarks/repeatability.py finds in an unchanged heart.
REPEATABILITY_PCT = 7
MIN_REPEATABILITY_ML = 5
MAX_KVP_DIFFERENCE = 5
MAX_THICKNESS_RATIO = 1.3
MAX_NOISE_DIFFERENCE_HU = 40
MAX_AGE_DISCREPANCY_YEARS = 2
MIN_MATCHED_FRACTION = 0.7
DAYS_PER_YEAR = 365.25
PAIR_FLAG_DESCRIPTIONS = {
    "contrast": "Only one of the two scans has contrast, which lowers the volume.",
    "kvp": "The tube voltages differ.",
    "thickness": "The slice thicknesses differ.",
    "noise": "The noise levels differ substantially, or a scan has noise that was not removed.",
    "image_type": "Only one of the two scans is a virtual image of a spectral scan.",
    "method": "The scans were measured with different HU thresholds, models or level-set settings.",
    "coverage": "One scan omits a large part of the heart.",
    "patient": "The sex or age suggests that the scans are of different patients.",
}


@dataclass(frozen=True)
class FollowUpPair:
    """Two studies of one patient, compared between matched anatomical limits."""

    earlier: Record
    later: Record

    @cached_property
    def matched_volumes(self) -> MatchedVolumes:
        return match_limits(self.earlier, self.later)

    @property
    def interval_days(self) -> int:
        return (date.fromisoformat(self.later.scan.study_date) - date.fromisoformat(self.earlier.scan.study_date)).days

    @property
    def change_ml(self) -> float:
        # Adding 0.0 turns -0.0 into 0.0.
        return round(self.matched_volumes.later_ml - self.matched_volumes.earlier_ml, 3) + 0.0

    @property
    def change_pct(self) -> float | None:
        return 100 * self.change_ml / self.matched_volumes.earlier_ml if self.matched_volumes.earlier_ml else None

    @property
    def change_ml_per_year(self) -> float:
        return self.change_ml * DAYS_PER_YEAR / self.interval_days

    @property
    def repeatability_ml(self) -> float:
        mean_ml = (self.matched_volumes.earlier_ml + self.matched_volumes.later_ml) / 2
        return max(MIN_REPEATABILITY_ML, mean_ml * REPEATABILITY_PCT / 100)

    @cached_property
    def flags(self) -> list[str]:
        """The keys of `PAIR_FLAG_DESCRIPTIONS` that apply. With any flag, the change may have a technical cause."""
        earlier = self.earlier
        later = self.later
        flags_of_either = {*earlier.flags, *later.flags}
        flags_of_only_one = set(earlier.flags) ^ set(later.flags)
        thin_mm, thick_mm = sorted(record.scan.slice_thickness_mm or 1 for record in (earlier, later))
        matched_and_total_ml = (
            (self.matched_volumes.earlier_ml, earlier.primary_volume_ml),
            (self.matched_volumes.later_ml, later.primary_volume_ml),
        )
        expected_age = earlier.scan.age_years and earlier.scan.age_years + self.interval_days / DAYS_PER_YEAR
        model_versions = {record.automatic.model_version for record in (earlier, later)} - {""}
        conditions = {
            "contrast": earlier.contrast != later.contrast,
            "kvp": _compute_absolute_difference(earlier.scan.kvp, later.scan.kvp) > MAX_KVP_DIFFERENCE,
            "thickness": thick_mm > MAX_THICKNESS_RATIO * thin_mm,
            "noise": _compute_absolute_difference(earlier.noise_hu, later.noise_hu) > MAX_NOISE_DIFFERENCE_HU
            or bool(flags_of_either & {Flag.TOO_NOISY, Flag.NOISE_NOT_REMOVED}),
            "image_type": bool(flags_of_only_one & {Flag.MONOENERGETIC, Flag.VIRTUAL_NON_CONTRAST}),
            "method": _get_threshold_settings(earlier) != _get_threshold_settings(later) or len(model_versions) > 1,
            "coverage": Flag.CUT_OFF_SIDE in flags_of_either
            or any(
                matched_ml < MIN_MATCHED_FRACTION * (total_ml or 0) for matched_ml, total_ml in matched_and_total_ml
            ),
            "patient": {earlier.scan.sex, later.scan.sex} == {"F", "M"}
            or _compute_absolute_difference(expected_age, later.scan.age_years) > MAX_AGE_DISCREPANCY_YEARS,
        }
        return [flag for flag, is_raised in conditions.items() if is_raised]

    @property
    def exceeds_repeatability(self) -> bool | None:
        """Whether the change is larger than the repeatability, or None if the studies are not comparable."""
        return None if self.flags else abs(self.change_ml) > self.repeatability_ml

    @property
    def warnings(self) -> list[str]:
        warnings = [PAIR_FLAG_DESCRIPTIONS[flag] for flag in self.flags]
        if self.matched_volumes.is_cropped_above or self.matched_volumes.is_cropped_below:
            warnings.append("Only the levels that both studies cover are compared.")
        if self.earlier.contrast and self.later.contrast:
            warnings.append("Both scans have contrast. Its timing affects the volume, and is unknown.")
        return warnings

    def to_row(self) -> dict[str, Cell]:
        """Return the pair's CSV cells, in the order of `PAIR_COLUMNS`."""
        earlier = self.earlier
        later = self.later
        matched = self.matched_volumes
        cells: list[Cell] = [
            *(later.case_id, later.scan.patient_id, later.scan.study_date, earlier.case_id, earlier.scan.study_date),
            *(self.interval_days, self.change_ml, self.change_pct, self.change_ml_per_year),
            *(self.repeatability_ml, self.exceeds_repeatability, not self.flags, " ".join(self.flags)),
            *(matched.later_ml, matched.earlier_ml, later.primary_volume_ml, earlier.primary_volume_ml),
            *(later.status, earlier.status, " ".join(self.warnings)),
        ]
        return dict(zip(PAIR_COLUMNS, cells, strict=True))


PAIR_COLUMNS = (
    *("case_id", "patient_id", "study_date", "earlier_case_id", "earlier_study_date"),
    *("interval_days", "eat_change_ml", "eat_change_pct", "eat_change_ml_per_year"),
    *("repeatability_ml", "exceeds_repeatability", "comparable", "flags"),
    *("eat_matched_ml", "earlier_eat_matched_ml", "eat_volume_ml", "earlier_eat_volume_ml"),
    *("status", "earlier_status", "message"),
)


def find_follow_up_pairs(records: Iterable[Record]) -> list[FollowUpPair]:
    """Pair each study in `records` with the same patient's preceding study.

    If a date has several cases, the most comparable pair is selected.
    """
    records_by_patient: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in filter(_can_be_linked, records):
        records_by_patient[record.scan.patient_id][record.scan.study_date].append(record)
    return [
        min(
            (
                FollowUpPair(*pair_records)
                for pair_records in product(records_by_date[earlier_date], records_by_date[later_date])
            ),
            key=_compute_pair_sort_key,
        )
        for _, records_by_date in sorted(records_by_patient.items())
        for earlier_date, later_date in pairwise(sorted(records_by_date))
    ]


def find_pair_with_prior(record: Record, records: Iterable[Record]) -> FollowUpPair | None:
    """Pair `record` with the same patient's preceding study in `records`, or return None if there is none."""
    patient_id = record.scan.patient_id
    study_date = record.scan.study_date
    prior_records = [
        candidate
        for candidate in records
        if candidate.scan.patient_id == patient_id and candidate.scan.study_date < study_date
    ]
    return next((pair for pair in find_follow_up_pairs([*prior_records, record]) if pair.later is record), None)


def _can_be_linked(record: Record) -> bool:
    try:
        date.fromisoformat(record.scan.study_date)
    except ValueError:
        return False
    return record.has_reportable_measurements and not is_anonymous(record.scan.patient_id)


def _compute_pair_sort_key(pair: FollowUpPair) -> tuple[int, bool, int, bool]:
    earlier = pair.earlier
    later = pair.later
    unaccepted_count = sum(record.status != Status.ACCEPTED for record in (earlier, later))
    return (
        len(pair.flags),
        earlier.scan.phase != later.scan.phase,
        unaccepted_count,
        earlier.scan.kernel != later.scan.kernel,
    )


def _compute_absolute_difference(first: float | None, second: float | None) -> float:
    """Return the absolute difference, or 0 if either value is unknown."""
    return 0 if first is None or second is None else abs(first - second)


def _get_threshold_settings(record: Record) -> tuple[int, int, bool]:
    measurements = record.measurements
    assert measurements is not None
    return measurements.hu_low, measurements.hu_high, measurements.eat_volume_subvoxel_ml is None
