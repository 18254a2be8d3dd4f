"""The results directory for epicardial fat."""

from pathlib import Path

from ..images.scan import Scan
from ..results.case import StoredCase
from ..results.preview import draw_preview
from ..results.store import PREVIEW_FILE, CaseStore
from .case import Case
from .record import Record
from .segments import FAT, PERICARDIUM


class EpicardialStore(CaseStore[Record, Case]):
    """Saves and loads epicardial cases, each with a preview image."""

    record_type = Record
    default_directory_name = "EpicardialFat results"

    def _write_extra_files(self, case: Case, case_directory: Path) -> None:
        ct = case.get_denoised_volume()
        pericardium_mask = case.segmentation.pericardium
        preview = draw_preview(
            ct,
            pericardium_mask.box if pericardium_mask else ct.grid.box,
            {FAT: case.segmentation.fat},
            {PERICARDIUM: pericardium_mask},
        )
        preview.save(case_directory / PREVIEW_FILE, compress_level=1)

    def _restore_case(self, stored: StoredCase[Record], scan: Scan) -> Case:
        return Case.from_stored(stored, scan)
