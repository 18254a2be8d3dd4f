"""Reading the DICOM fields that are needed to group, validate, describe and decode a series."""

import io
import os
import re
import struct
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian

from ...errors import InputError
from ..io.archives import FileReader
from ..io.hashing import compute_short_hash
from ..scan import SCAN_FLAG_MESSAGES, ScanInfo
from .description import find_comment_hints, find_hints, parse_phase_percent, redact_description
from .fields import DicomFields
from .image_categories import UNSUPPORTED_CATEGORY_MESSAGES, classify_image
from .protocol_terms import filter_description, filter_kernel, filter_modality, filter_series_number, filter_unit
from .scan_info import parse_scan_info
from .warning_filter import suppress_warnings

UNDEFINED_LENGTH = 0xFFFFFFFF  # The length field of encapsulated (compressed) pixel data.
MAX_INFLATED_BYTES = 500_000_000
_INFLATE_CHUNK_BYTES = 1 << 15
_PIXEL_DATA_TAG = 0x7FE00010
_PATIENT_GROUP = 0x0010
_LARGE_NON_IMAGE_GROUPS = (0x0062, 0x3006)  # The groups of segmentations and of radiotherapy contours.
_DICOMDIR_SOP_CLASS = "1.2.840.10008.1.3.10"
_CT_OR_PET_SOP_CLASS_PATTERN = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(2(\.[12])?|128)")
_SEQUENCE_DELIMITER = b"\xfe\xff\xdd\xe0"


class DamagedFileError(InputError):
    """The file has a DICOM preamble, but its header cannot be read."""


class PixelEncoding(NamedTuple):
    """How a file stores its pixels."""

    transfer_syntax: str
    length_bytes: int  # The length of the pixel data, or `UNDEFINED_LENGTH`.
    frame_count: int
    samples_per_pixel: int
    bits_allocated: int
    bits_stored: int
    is_signed: bool
    padding_values: tuple[float, ...]  # The stored value outside the field of view, or the two ends of a range.


class SliceHeader(NamedTuple):
    """The header of one slice: a single-frame file, or one frame of a multi-frame file."""

    path: str
    frame_index: int
    info: ScanInfo
    study_uid: str
    frame_of_reference_uid: str
    instance_uid: str
    instance_number: float | None
    modality: str
    image_type: tuple[str, ...]
    image_category: str  # See `classify_image`.
    description: str  # Only its protocol terms.
    label_checksum: str  # 16 bits of `read_series_label`: enough to distinguish series, too few to recover the text.
    hints: tuple[str, ...]  # From the unfiltered description; see `find_hints`.
    has_contrast_agent: bool  # Many scanners name the contrast agent in a study's unenhanced series, too.
    shape: tuple[int, ...]  # Rows and columns.
    pixel_spacing_mm: tuple[float, ...]
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    phase_percent: float | None
    time_point: float | None
    trigger_ms: float | None
    acquisition: float | None
    is_attenuation_corrected: bool
    slope: float
    intercept: float
    encoding: PixelEncoding
    pixel_data_offset: int  # In bytes from the start of the file.
    is_complete: bool  # Whether the file is long enough for its pixel data.


def read_header(path: Path) -> SliceHeader | None:
    """Return the header of the first slice in the file at `path`, or None unless it is readable DICOM."""
    try:
        with FileReader() as file_reader:
            return next(iter(read_headers(str(path), file_reader) or ()), None)
    except (InputError, OSError):
        return None


def read_headers(
    path: str, file_reader: FileReader, datasets: dict[str, Dataset] | None = None
) -> list[SliceHeader] | None:
    """Return one header per slice of the file at `path`, or None if it is not DICOM.

    The file is opened with `file_reader`. `datasets`, if given, receives the complete header under `path`.
    """
    signature = file_reader.get_signature(path)
    memoized_headers = _get_memoized_headers(path, signature)
    if memoized_headers and datasets is None:
        return memoized_headers
    with file_reader.open_file(path) as file, suppress_warnings():
        first_bytes = file.read(132)
        has_preamble = first_bytes[128:] == b"DICM"
        if not has_preamble and first_bytes[:2] not in (b"\x08\x00", b"\x02\x00"):
            return None
        if has_preamble:
            _check_inflated_size(file)
        file.seek(0)
        try:
            dataset, headers = _parse_file(path, file, signature[0])
        except Exception as error:  # pydicom raises many exception types on a damaged file.
            if not has_preamble:
                return None
            raise DamagedFileError("A DICOM file is truncated or damaged.") from error
    if datasets is not None:
        datasets[path] = dataset
    if len(headers) == 1:
        memoized_headers[:] = headers
    return headers


def _check_inflated_size(file: IO[bytes]) -> None:
    """Raise `DamagedFileError` if a deflated `file` exceeds `MAX_INFLATED_BYTES`; pydicom would inflate all of it.

    `file` must be positioned at the file meta information.
    """
    file_meta = file.read(min(int.from_bytes(file.read(12)[8:], "little"), _INFLATE_CHUNK_BYTES))
    decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
    inflated_bytes = 0
    with suppress(zlib.error):  # `_parse_file` reports a corrupt stream.
        while DeflatedExplicitVRLittleEndian.encode() in file_meta and (chunk := file.read(_INFLATE_CHUNK_BYTES)):
            inflated_bytes += len(decompressor.decompress(chunk))
            if inflated_bytes > MAX_INFLATED_BYTES:
                raise DamagedFileError(f"A deflated DICOM file exceeds the limit of {MAX_INFLATED_BYTES // 10**6} MB.")


@lru_cache(maxsize=4000)
def _get_memoized_headers(path: str, signature: tuple[int, ...]) -> list[SliceHeader]:
    """Return the list that holds a file's header once parsed. A study is usually read right after it is found."""
    return []


def read_series_label(header: SliceHeader, file_reader: FileReader) -> tuple[str, ...]:
    """Read the modality, series number, description and kernel of the slice `header` with `file_reader`.

    The values are free text, and must never be stored.
    """
    datasets: dict[str, Dataset] = {}
    if not read_headers(header.path, file_reader, datasets):
        raise DamagedFileError("A DICOM file is truncated or damaged.")
    with suppress_warnings():
        return _get_series_label(_get_frames(DicomFields(datasets[header.path]))[header.frame_index])


def read_demographics(path: str, file_reader: FileReader) -> tuple[str, ...]:
    """Read the patient name, birth date, sex and study date of the file at `path` with `file_reader`.

    The values are only for comparing files, and must never be stored.
    """
    with file_reader.open_file(path) as file, suppress_warnings():
        try:
            fields = DicomFields(read_partial(file, lambda tag, *_: tag >> 16 > _PATIENT_GROUP, force=True))  # type: ignore[arg-type]
            texts = map(fields.get_text, ("PatientName", "PatientBirthDate", "PatientSex", "StudyDate"))
            return tuple(re.sub(r"[\W_]", "", text.casefold()) for text in texts)
        except Exception as error:  # pydicom raises many exception types on a damaged file.
            raise DamagedFileError("A DICOM file is truncated or damaged.") from error


def _parse_file(path: str, file: IO[bytes], file_bytes: int) -> tuple[Dataset, list[SliceHeader]]:
    pixel_data_range: list[int] = []

    def should_stop(tag: int, _vr: str | None, length: int) -> bool:
        if int(tag) == _PIXEL_DATA_TAG:
            pixel_data_range[:] = file.tell(), length
        return bool(pixel_data_range) or tag >> 16 in _LARGE_NON_IMAGE_GROUPS

    dataset = read_partial(file, should_stop, force=True)  # type: ignore[arg-type]
    fields = DicomFields(dataset)
    meta_fields = DicomFields(dataset.file_meta)
    sop_class = fields.get_text("SOPClassUID") or meta_fields.get_text("MediaStorageSOPClassUID")
    if sop_class == _DICOMDIR_SOP_CLASS:
        return dataset, []
    if not pixel_data_range and (_CT_OR_PET_SOP_CLASS_PATTERN.fullmatch(sop_class) or not fields.get_text("Modality")):
        raise ValueError("The file ends before its pixel data.")
    offset, length = pixel_data_range or (0, 0)
    transfer_syntax = meta_fields.get_text("TransferSyntaxUID") or (
        "" if dataset.original_encoding[1] else ExplicitVRBigEndian
    )
    if length == UNDEFINED_LENGTH:
        is_complete = _has_all_fragments(file, offset)
    else:
        is_complete = transfer_syntax == DeflatedExplicitVRLittleEndian or offset + length <= file_bytes
    encoding = _parse_encoding(fields, str(transfer_syntax), length)
    return dataset, [
        _create_header(path, frame_index, frame_fields, encoding, offset, is_complete=is_complete)
        for frame_index, frame_fields in enumerate(_get_frames(fields))
    ]


def _get_frames(fields: DicomFields) -> list[DicomFields]:
    return (list(fields.iter_frames()) if fields.get_text("Modality") == "CT" else []) or [fields]


def _get_patient_names(fields: DicomFields) -> str:
    return " ".join(map(fields.get_text, ("PatientName", "OtherPatientNames", "PatientBirthName")))


def _get_series_label(fields: DicomFields) -> tuple[str, ...]:
    description = redact_description(fields.get_text("SeriesDescription"), _get_patient_names(fields))
    return (
        fields.get_text("Modality"),
        fields.get_text("SeriesNumber"),
        description,
        fields.get_text("ConvolutionKernel"),
    )


def _has_all_fragments(file: IO[bytes], offset: int) -> bool:
    # Seeking in an archive member decompresses it, so its truncation is detected during decoding instead.
    if not isinstance(file, io.BufferedReader):
        return True
    file.seek(offset)
    while len(item := file.read(8)) == 8 and item[:4] != _SEQUENCE_DELIMITER:
        file.seek(struct.unpack("<I", item[4:])[0], os.SEEK_CUR)
    return item[:4] == _SEQUENCE_DELIMITER


def _parse_encoding(fields: DicomFields, transfer_syntax: str, length_bytes: int) -> PixelEncoding:
    bits_allocated = int(fields.get_number("BitsAllocated") or 16)
    return PixelEncoding(
        transfer_syntax=transfer_syntax,
        length_bytes=length_bytes,
        frame_count=int(fields.get_number("NumberOfFrames") or 1),
        samples_per_pixel=int(fields.get_number("SamplesPerPixel") or 1),
        bits_allocated=bits_allocated,
        bits_stored=min(bits_allocated, int(fields.get_number("BitsStored") or bits_allocated)),
        is_signed=bool(fields.get_number("PixelRepresentation")),
        padding_values=fields.get_numbers("PixelPaddingValue") + fields.get_numbers("PixelPaddingRangeLimit"),
    )


def _create_header(
    path: str,
    frame_index: int,
    fields: DicomFields,
    encoding: PixelEncoding,
    pixel_data_offset: int,
    *,
    is_complete: bool,
) -> SliceHeader:
    def get_first_number(*keywords: str) -> float | None:
        return next((value for keyword in keywords for value in fields.get_numbers(keyword)), None)

    modality = filter_modality(fields.get_text("Modality"))
    description = fields.get_text("SeriesDescription")
    image_category = classify_image(fields) if modality == "CT" else ""
    if image_category not in ("", *UNSUPPORTED_CATEGORY_MESSAGES, *SCAN_FLAG_MESSAGES):
        image_category = filter_unit(image_category)
    info = parse_scan_info(fields, (image_category,) if image_category in SCAN_FLAG_MESSAGES else ())
    names_contrast_agent = fields.get_text("ContrastBolusAgent").upper() not in ("", "NONE", "NO")
    return SliceHeader(
        path=path,
        frame_index=frame_index,
        info=replace(info, kernel=filter_kernel(info.kernel), series_number=filter_series_number(info.series_number)),
        study_uid=fields.get_text("StudyInstanceUID"),
        frame_of_reference_uid=fields.get_text("FrameOfReferenceUID"),
        instance_uid=fields.get_text("SOPInstanceUID"),
        instance_number=fields.get_number("InstanceNumber"),
        modality=modality,
        image_type=tuple(fields.get_texts("FrameType") or fields.get_texts("ImageType")),
        image_category=image_category,
        description=filter_description(description, _get_patient_names(fields)),
        label_checksum=compute_short_hash(ascii(_get_series_label(fields)), length=4),
        hints=find_hints(description) + find_comment_hints(fields.get_text("ImageComments")),
        has_contrast_agent=names_contrast_agent or fields.get_text("ContrastBolusAgentAdministered") == "YES",
        shape=tuple(map(int, fields.get_numbers("Rows") + fields.get_numbers("Columns"))),
        pixel_spacing_mm=fields.get_numbers("PixelSpacing"),
        position_mm=fields.get_numbers("ImagePositionPatient"),
        orientation=fields.get_numbers("ImageOrientationPatient"),
        phase_percent=parse_phase_percent(fields) if modality == "CT" else None,
        time_point=get_first_number("TemporalPositionIdentifier", "TemporalPositionIndex"),
        trigger_ms=get_first_number("TriggerTime", "NominalCardiacTriggerDelayTime"),
        acquisition=get_first_number("FrameAcquisitionNumber", "AcquisitionNumber"),
        is_attenuation_corrected="ATTN" in fields.get_texts("CorrectedImage"),
        slope=fields.get_number("RescaleSlope") or 1,
        intercept=fields.get_number("RescaleIntercept") or 0,
        encoding=encoding,
        pixel_data_offset=pixel_data_offset,
        is_complete=is_complete,
    )
