"""A validated CT volume and its metadata."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..errors import InputError
from ..flags import Flag
from ..messages import Message
from .geometry.cropped_mask import CroppedMask
from .geometry.volume import Array, Box, Grid, Orientation, Volume, compute_bounding_box

AIR_HU = -400  # Lower values are irrelevant to fat, and the training scans were clipped at this value.
OUTSIDE_FIELD_HU = -1024  # The value of voxels outside the field of view.
MAX_VOXELS = 1_000_000_000  # 512 x 512 x 3,800
SINGLE_SLICE_MESSAGE = (
    "The image is 2D; a 3D CT volume is needed. If it is one file of a DICOM series, give its directory."
)
# The warnings that reading a scan can raise about the reliability of its measurements.
SCAN_FLAG_MESSAGES = {
    Flag.MONOENERGETIC: "This is a virtual monoenergetic image, whose fat HU can differ from conventional CT.",
    Flag.VIRTUAL_NON_CONTRAST: "This is a virtual non-contrast image, whose fat HU differ from conventional CT.",
    Flag.SUBSTITUTE_SERIES: "A more suitable series of the study is broken, so this one was measured instead.",
    Flag.UNREADABLE_FILES: "Files in the directory of the series cannot be read, and may be slices of it.",
    Flag.MIXED_PHASES: "The slabs of the scan are from different phases of the cardiac cycle.",
    Flag.PHASE_ASSUMED: "The scan has several phases and does not state which is diastole.",
    Flag.MIXED_PATIENTS: "The series of the study may be of several patients or visits, and only one was measured.",
    Flag.SPACING_CONFLICT: "The NIfTI file's qform and sform state different voxel sizes, so volumes may be wrong.",
    Flag.DUPLICATE_SCAN: "Another case has the same scan under another name or ID.",
    Flag.SAME_STUDY: "Another case is of the same study, so the patient would count twice.",
    Flag.RERUN_FAILED: "The last run failed on this case, so this is the result of an earlier one.",
}


@dataclass(frozen=True)
class ScanInfo:
    """Metadata from the DICOM header and findings from reading the scan. It never holds a name or a birth date."""

    patient_id: str = ""
    study_date: str = ""
    series_uid: str = ""
    series_number: str = ""
    kvp: float | None = None
    kernel: str = ""
    slice_thickness_mm: float | None = None
    height_cm: float | None = None
    weight_kg: float | None = None
    age_years: int | None = None
    sex: str = ""  # "F", "M" or empty.
    study_key: str = ""  # A hash that the series of one study share.
    phase: str = ""  # The cardiac phase, such as "75%"; or its 1-based number, if the file states no percentage.
    flags: tuple[str, ...] = ()  # Keys of `SCAN_FLAG_MESSAGES`.
    notes: tuple[Message, ...] = ()
    pixel_key: str = ""  # Identifies a DICOM series by the pixels of one slice, independently of its IDs and UIDs.


@dataclass(frozen=True, eq=False)
class Scan:
    """A CT volume in Hounsfield units, with its metadata."""

    stored_volume: Volume  # As stored in the file or the scene. Segmentations are written on this grid.
    info: ScanInfo = field(default_factory=ScanInfo)
    # If slices were repeated to make the spacing uniform, the index of each slice's original.
    original_slice_indices: Array | None = None

    @classmethod
    def from_volume(cls, volume: Volume, info: ScanInfo | None = None) -> "Scan":
        """Create a scan from `volume` and its metadata `info`.

        Raises `InputError` unless `volume` is a 3D image in Hounsfield units and millimeters.
        """
        if volume.voxels.ndim != 3:
            raise InputError("The image has color or several values per voxel, so it is not a CT volume.")
        check_volume_size(volume.grid.shape)
        if min(volume.grid.shape) == 1 and volume.to_axial().grid.shape[0] != 1:
            raise InputError("The image is one 2D slice, and not an axial one.")
        _check_geometry(volume.grid)
        voxels = _convert_to_int16(volume.voxels)
        _check_hounsfield(voxels)
        return cls(Volume(voxels, volume.grid), info or ScanInfo())

    @cached_property
    def orientation(self) -> Orientation:
        return Orientation.from_grid(self.stored_volume.grid)

    @cached_property
    def ct(self) -> Volume:
        """The volume in axial order."""
        return self.stored_volume.to_axial()

    @cached_property
    def body_box(self) -> Box:
        """The bounding box of the voxels of `ct` that are not air or padding."""
        return compute_bounding_box(self.ct.voxels, AIR_HU) or self.ct.grid.box

    def copy_to_repeated_slices(self, mask: CroppedMask) -> CroppedMask:
        """Return `mask` with each repeated slice set to the mask of its original.

        A repeated slice shows the original's anatomy, so a contour for its own position would miss its fat.
        """
        if self.original_slice_indices is None or not mask:
            return mask
        stored_mask = self.orientation.to_stored(mask.to_array(self.ct.grid.box))
        return CroppedMask.from_mask(self.orientation.to_axial(stored_mask[self.original_slice_indices]))

    @property
    def is_single_slice(self) -> bool:
        return min(self.stored_volume.grid.shape) == 1

    @property
    def slice_thickness_mm(self) -> float:
        return self.info.slice_thickness_mm or float(self.stored_volume.grid.spacing_mm.max())


def is_anonymous(patient_id: str) -> bool:
    """Return whether `patient_id` is a placeholder that many patients may share."""
    pattern = r"anon(?:[yi]m[a-z]*)?|unknown|none|null|na|no|removed|redacted|deidentified"
    pattern += r"|dummy|default|test|patient|id|x{3,}|0+"
    return bool(re.fullmatch(rf"(?:{pattern})*+", re.sub(r"[\W_]", "", patient_id.lower())))


def check_volume_size(shape: tuple[int, ...]) -> None:
    """Raise `InputError` if `shape` has too few dimensions or more than `MAX_VOXELS` voxels."""
    if sum(size > 1 for size in shape[:3]) < 2 or len(shape) < 3:
        raise InputError(SINGLE_SLICE_MESSAGE)
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        size = " x ".join(str(length) for length in shape if length > 1)
        raise InputError(f"The image has {size} voxels, more than the limit of {MAX_VOXELS:,}.")


def _check_geometry(grid: Grid) -> None:
    spacing_mm = np.sort(grid.spacing_mm)
    extent_mm = grid.spacing_mm * grid.shape
    is_plausible = spacing_mm[1] <= 4 and spacing_mm[2] <= 15 and np.median(extent_mm) >= 70
    if not (is_plausible and extent_mm.prod() <= 1e9 and grid.voxel_ml > 0):
        spacing_text = " x ".join(f"{value:.3g}" for value in spacing_mm)
        raise InputError(f"Voxels of {spacing_text} mm are implausible for a CT: the spacing is missing or not in mm.")


def _convert_to_int16(voxels: Array) -> Array:
    if voxels.dtype == np.int16:
        return voxels
    integers = np.empty(voxels.shape, np.int16)
    for source, target in zip(voxels, integers, strict=True):
        plane = source.astype(np.float32)
        if not np.isfinite(plane).all():
            raise InputError("The image contains values that are not numbers (NaN or infinity).")
        target[:] = np.rint(plane.clip(-32768, 32767))
    return integers


def _check_hounsfield(voxels: Array) -> None:
    """Raise `InputError` unless `voxels` include air, and tissue near 0 HU."""
    sample = voxels[tuple(slice(None, None, max(1, size // 48)) for size in voxels.shape)]
    tissue = sample[sample > -300]
    if tissue.size and np.mean((tissue > 850) & (tissue < 1150)) > 0.2:
        raise InputError("The image is not in Hounsfield units: soft tissue lies near 1024, as if offset by that.")
    if sample.min() > -300 or (tissue.size and np.mean(tissue < 300) < 0.4):
        min_value = int(sample.min())
        max_value = int(sample.max())
        raise InputError(f"The image is not in Hounsfield units: its values run from about {min_value} to {max_value}.")
