"""The DICOM images that a segmentation refers to."""

from dataclasses import dataclass

from pydicom import Dataset
from pydicom.uid import CTImageStorage
from pydicom.valuerep import DSfloat

from ...errors import InputError
from ...images.dicom.headers import SliceHeader
from ...images.dicom.series import read_series
from ...images.dicom.stack import SliceStack
from ...images.dicom.warning_filter import suppress_warnings
from ...images.geometry.volume import Grid
from ...images.io.archives import FileReader
from ...images.scan import Scan
from ...images.sources import Source

_TYPE_2_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_MULTI_FRAME_KEYWORDS = ("NumberOfFrames", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_UID_KEYWORDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


@dataclass(frozen=True)
class SourceImages:
    """A scan with the DICOM datasets that it was read from."""

    scan: Scan
    stack: SliceStack
    datasets_by_path: dict[str, Dataset]

    @classmethod
    def from_source(cls, source: Source, grid: Grid | None = None) -> "SourceImages":
        """Read `source`, on `grid` if it is given.

        Each header is parsed once, for both the voxels and the references.
        """
        datasets: dict[str, Dataset] = {}
        with FileReader() as file_reader:
            stack = source.stack_slices(file_reader, grid=grid, datasets=datasets)
            source_images = cls(read_series(stack, source.info, file_reader), stack, datasets)
        with suppress_warnings():
            has_uids = all(
                dataset.get(keyword) for dataset in source_images.list_datasets() for keyword in _UID_KEYWORDS
            )
        if not has_uids:
            raise InputError("The scan's UIDs were emptied, so a DICOM segmentation cannot refer to it.")
        return source_images

    def list_datasets(self) -> list[Dataset]:
        """Return the dataset of each file, in slice order."""
        return [self.datasets_by_path[path] for path in dict.fromkeys(header.path for header in self.stack.slices)]

    def to_single_frame_datasets(self) -> list[Dataset]:
        """Return one dataset per slice, with standard-conformant geometry attributes.

        A frame of a multi-frame file gets a placeholder UID, which `restore_frame_references` replaces.
        """
        first_dataset = self.list_datasets()[0]  # The patient and study attributes are copied from this dataset.
        for keyword in _TYPE_2_KEYWORDS:
            first_dataset.setdefault(keyword, "")
        _remove_invalid_decimals(first_dataset)
        first_dataset.decode()
        return [
            self._create_single_frame_dataset(slice_index, header)
            for slice_index, header in enumerate(self.stack.slices)
        ]

    def restore_frame_references(self, segmentation: Dataset) -> None:
        """Replace the placeholder UIDs in `segmentation` with references to the original frames.

        highdicom supports at most one whole multi-frame file, but a scan may be part of one or span several.
        """
        headers_by_uid = {
            _create_placeholder_uid(slice_index): header
            for slice_index, header in enumerate(self.stack.slices)
            if self._is_multi_frame(header)
        }
        if not headers_by_uid:
            return
        for group in segmentation.PerFrameFunctionalGroupsSequence:
            for reference in group.DerivationImageSequence[0].SourceImageSequence:
                if header := headers_by_uid.get(reference.ReferencedSOPInstanceUID):
                    reference.update(_create_sop_reference(self.datasets_by_path[header.path]))
                    reference.ReferencedFrameNumber = header.frame_index + 1
        segmentation.SourceImageSequence = list(map(_create_sop_reference, self.list_datasets()))
        segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(
            map(_create_sop_reference, self.list_datasets())
        )

    def _is_multi_frame(self, header: SliceHeader) -> bool:
        return "PerFrameFunctionalGroupsSequence" in self.datasets_by_path[header.path]

    def _create_single_frame_dataset(self, slice_index: int, header: SliceHeader) -> Dataset:
        image = Dataset(dict(self.datasets_by_path[header.path].items()))
        image.file_meta = self.datasets_by_path[header.path].file_meta
        if self._is_multi_frame(header):
            for keyword in _MULTI_FRAME_KEYWORDS:
                image.pop(keyword, None)
            image.add_new("SOPClassUID", "UI", CTImageStorage)
            image.add_new("SOPInstanceUID", "UI", _create_placeholder_uid(slice_index))
        first_header = self.stack.slices[0]  # The other slices may differ by rounding, which highdicom rejects.
        for keyword, values in (
            ("ImagePositionPatient", header.position_mm),
            ("ImageOrientationPatient", first_header.orientation),
            ("PixelSpacing", first_header.pixel_spacing_mm),
            ("SliceThickness", [header.info.slice_thickness_mm or self.scan.slice_thickness_mm]),
        ):
            image.add_new(keyword, "DS", [DSfloat(value, auto_format=True) for value in values])
        image.add_new("Rows", "US", header.shape[0])
        image.add_new("Columns", "US", header.shape[1])
        return image


def _remove_invalid_decimals(dataset: Dataset) -> None:
    """Delete the malformed decimal attributes of `dataset` that the export copies. pydicom fails on a decimal comma."""
    for keyword in ("PatientSize", "PatientWeight", "SpacingBetweenSlices"):
        try:
            float(dataset.get(keyword) or 0)
        except (ValueError, TypeError):
            del dataset[keyword]


def _create_placeholder_uid(slice_index: int) -> str:
    return f"2.25.{slice_index + 1}"


def _create_sop_reference(dataset: Dataset) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = dataset.SOPClassUID
    reference.ReferencedSOPInstanceUID = dataset.SOPInstanceUID
    return reference
