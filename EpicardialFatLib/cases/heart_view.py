"""The data needed to render axial images of a case's heart, small enough to pass between processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Volume
from ..images.sources import Source
from ..results.preview import draw_tile
from ..results.scan_lookup import locate_scan
from .case import Case
from .record import Record
from .segments import FAT, PERICARDIUM
from .store import EpicardialStore


@dataclass(frozen=True)
class HeartView:
    """The denoised CT and the masks of a case, cropped to its display box."""

    ct: Volume
    pericardium: CroppedMask
    fat: CroppedMask

    @classmethod
    def from_case(cls, case: Case) -> "HeartView":
        """Crop the view from `case`."""
        box = case.get_display_box()
        segmentation = case.segmentation
        masks = (CroppedMask.from_mask(mask.to_array(box)) for mask in (segmentation.pericardium, segmentation.fat))
        return cls(case.get_denoised_volume().crop_to_box(box), *masks)

    @classmethod
    def from_record(
        cls, results_directory: Path, record: Record, relocated_sources: Sequence[Source] = ()
    ) -> "HeartView":
        """Open the case of `record` in `results_directory`. A moved scan is searched for in `relocated_sources`."""
        store = EpicardialStore(results_directory)
        return cls.from_case(store.open_case(record.case_id, locate_scan(record, store.path, relocated_sources)))

    @property
    def width_mm(self) -> float:
        return float(np.max((self.ct.grid.spacing_mm * self.ct.grid.shape)[1:]))

    def render_slice(self, position_mm: float, pixels_per_mm: float) -> Image.Image | None:
        """Render the slice at `position_mm` with `pixels_per_mm`, or return None if it is outside the view."""
        grid = self.ct.grid
        slice_index = round((position_mm - grid.get_slice_position_mm(0)) / grid.spacing_mm[0])
        if not 0 <= slice_index < grid.shape[0]:
            return None
        box = (slice(slice_index, slice_index + 1), *grid.box[1:])
        size_px = round(self.width_mm * pixels_per_mm)
        return draw_tile(self.ct, box, 0, {FAT: self.fat}, {PERICARDIUM: self.pericardium}, size_px=size_px)
