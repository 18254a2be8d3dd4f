"""The store and the batch task of abdominal fat."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...body.size import BodySize
from ...denoising.denoised_image import DenoisedImage
from ...errors import InputError
from ...fat.window import STANDARD_WINDOW, HuWindow
from ...images.scan import Scan
from ...images.sources import ScanSearch, Source, find_sources
from ...messages import Message, MessageCode
from ...results.case import StoredCase
from ..case import assess_noise
from ..store import BodyFatStore
from ..task import BodyTask, get_slice_range
from .case import AbdomenCase, AbdomenDelineation
from .compartments import find_compartments
from .orientation import is_rotated
from .quality_flags import compute_quality_flags
from .record import WITHIN_CAVITY, AbdomenRecord


class AbdomenStore(BodyFatStore[AbdomenRecord, AbdomenCase]):
    """A results directory of abdominal cases."""

    record_type = AbdomenRecord
    default_directory_name = "Abdominal fat results"

    @staticmethod
    def find_scans(inputs: Iterable[Path] | ScanSearch, series_uids: Sequence[str] = ()) -> list[Source]:
        """Find the scans in `inputs`, preferring the series in `series_uids` and otherwise abdominal ones."""
        return find_sources(inputs, series_uids=series_uids, body_region="abdomen")

    def _restore_case(self, stored: StoredCase[AbdomenRecord], scan: Scan) -> AbdomenCase:
        if stored.record.measurements is None:
            raise InputError(stored.record.error)
        return AbdomenCase.from_stored(stored, scan)


@dataclass(frozen=True, kw_only=True)
class AbdomenTask(BodyTask):
    """The abdominal measurement, with the HU range of fat and an optional slice position for the areas."""

    store_type = AbdomenStore

    window: HuWindow = STANDARD_WINDOW
    area_slice_mm: float | None = None

    def get_settings(self, case_id: str, source: Source | None) -> dict[str, Any]:
        """Return the settings that determine the result for `case_id` and `source`."""
        abdomen_settings = {
            "hu": [self.window.low, self.window.high],
            "slice": self.area_slice_mm,
            "visceral": WITHIN_CAVITY,
        }
        return super().get_settings(case_id, source) | abdomen_settings

    def measure_case(self, case_id: str, source: Source | None, scan: Scan, body_size: BodySize) -> AbdomenCase:
        """Segment and measure `scan` as the case `case_id`. `body_size` gives the muscle index; `source` is unused."""
        if scan.is_single_slice and is_rotated(scan.ct):
            raise InputError("The spine is not posterior in this slice, so its orientation is probably wrong.")
        record, limits = self.resolve_limits(AbdomenRecord.from_scan(scan, case_id, body_size), scan, "abdomen")
        grid = scan.ct.grid
        area_slice = None
        if self.area_slice_mm is not None:
            area_slice = grid.get_slice_index(self.area_slice_mm)
            if not scan.body_box[0].start <= area_slice < scan.body_box[0].stop:
                raise InputError(f"The area slice at {self.area_slice_mm:g} mm lies outside the scan.")
            positions_mm = [*record.outlined_mm, grid.get_slice_position_mm(area_slice)]
            record = replace(record, outlined_mm=[min(positions_mm), max(positions_mm)])
        segmented_slices = get_slice_range(scan, record.outlined_mm)
        l3_mm = record.landmarks_mm.get("l3")
        record, denoising = assess_noise(record, scan, limits)
        denoised_image = DenoisedImage(scan.ct, denoising, thread_count=self.thread_count).ensure_denoised(
            (segmented_slices, *scan.body_box[1:])
        )
        compartments = find_compartments(denoised_image, segmented_slices, self.window, l3_mm, self.thread_count)
        below_l3_mm = 0 if l3_mm is None else l3_mm - grid.get_slice_position_mm(limits.start)
        delineation = AbdomenDelineation(
            lower_slice=limits.start,
            upper_slice=limits.stop - 1,
            window=self.window,
            denoising=denoising,
            area_slice=area_slice,
            visceral=compartments.visceral,
            subcutaneous=compartments.subcutaneous,
            intermuscular=compartments.intermuscular,
            muscle=compartments.muscle,
            thoracic=compartments.thoracic,
        )
        quality_flags = compute_quality_flags(compartments, limits, below_l3_mm, scan.is_single_slice)
        record = replace(record, vat_definition=WITHIN_CAVITY)
        case = AbdomenCase.from_automatic_result(
            scan, delineation, record, quality_flags, denoised_image=denoised_image
        )
        if case.get_area_slice() is None:
            case.record.notes.append(Message(MessageCode.NO_L3))
        return case
