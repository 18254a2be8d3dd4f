"""A complete analysis type defined outside the library: the volume of bone. It needs no network."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from EpicardialFatLib.batch.task import Task
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.io.segmentation_file import SegmentType
from EpicardialFatLib.results.case import BaseCase
from EpicardialFatLib.results.delineation import BaseDelineation, create_position_metadata, create_segment_metadata
from EpicardialFatLib.results.record import BaseRecord
from EpicardialFatLib.results.store import CaseStore

BONE = SegmentType("Bone", (240, 240, 200))


@dataclass(frozen=True)
class BoneDelineation(BaseDelineation):
    bone: CroppedMask = field(default_factory=CroppedMask, metadata=create_segment_metadata(BONE))
    upper_slice: int | None = field(default=None, metadata=create_position_metadata("top_mm"))


@dataclass(frozen=True)
class BoneRecord(BaseRecord):
    ANALYSIS_TYPE = "bone"
    FLAG_DESCRIPTIONS: ClassVar[dict[str, str]] = {}
    measurements: float | None = None

    @property
    def primary_volume_ml(self):
        return self.measurements

    def format_summary(self):
        return f"{self.measurements} mL"

    def to_row(self):
        return (
            self.get_identity_cells()
            | {"bone_ml": self.measurements, "weight_kg": self.body.weight_kg}
            | self.get_review_cells()
        )


class BoneCase(BaseCase):
    def get_segments(self):
        return {BONE: self.delineation.bone.select_slices(None, self.delineation.upper_slice)}

    def measure_delineation(self, delineation):
        case = replace(self, delineation=delineation)
        volume_ml = case.get_segments()[BONE].count_voxels() * self.scan.ct.grid.voxel_ml
        return replace(case, record=replace(self.record, measurements=volume_ml or None))


class BoneStore(CaseStore):
    record_type = BoneRecord

    def _write_extra_files(self, case, directory):
        pass

    def _restore_case(self, stored, scan):
        delineation, automatic = stored.restore_delineations(BoneDelineation)
        return BoneCase(scan, delineation, stored.record, automatic)


@dataclass(frozen=True)
class BoneTask(Task):
    store_type = BoneStore

    def get_settings(self, case_id, source):
        return {}

    def measure_case(self, case_id, source, scan, body_size):
        delineation = BoneDelineation(CroppedMask.from_mask(scan.ct.voxels > 200))
        return BoneCase(
            scan, delineation, BoneRecord.from_scan(scan, case_id, body_size), delineation
        ).measure_delineation(delineation)
