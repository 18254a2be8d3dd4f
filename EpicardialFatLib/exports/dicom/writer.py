"""Writing a DICOM SEG and a TID 1500 structured report.

Both contain the patient attributes of the source images, which a PACS needs to file them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ... import __version__
from ...body_fat.brown.case import REJECTED_UPTAKE
from ...cases.record import Record
from ...cases.segments import PERICARDIUM, REGIONAL_FAT
from ...errors import InputError
from ...images.dicom.stack import SliceStack
from ...images.dicom.warning_filter import suppress_warnings
from ...images.io.segmentation_file import SegmentType
from ...results.atomic import replace_atomically
from ...results.case import AnyCase
from ...results.record import BaseRecord
from .measurements import get_segment_measurements
from .source_images import SourceImages

SOFTWARE_NAME = "EpicardialFat"


def write_dicom(output_directory: Path, title: str, case: AnyCase, source_images: SourceImages) -> None:
    """Write the SEG and SR of `case`, which refer to `source_images`, to `output_directory`.

    `title` names the analysis, such as "Epicardial fat".
    """
    segment_types = [segment_type for segment_type in case.get_segments() if segment_type is not REJECTED_UPTAKE]
    with suppress_warnings():
        try:
            segmentation = _create_segmentation(
                title, case, segment_types, source_images.to_single_frame_datasets(), source_images.stack
            )
            source_images.restore_frame_references(segmentation)
            datasets = {
                "seg": segmentation,
                "sr": _create_structured_report(
                    title, case, segment_types, source_images.list_datasets(), segmentation
                ),
            }
        except (AttributeError, ValueError) as error:
            raise InputError("The scan's DICOM header lacks fields that a DICOM segmentation must refer to.") from error
        for suffix, dataset in datasets.items():
            dataset.SpecificCharacterSet = "ISO_IR 192"
            with replace_atomically(output_directory / f"{case.record.case_id}-{suffix}.dcm") as temporary_path:
                dataset.save_as(temporary_path)


def _create_snomed_code(code: tuple[str, str]) -> Code:
    return Code(code[0], "SCT", code[1])


def _create_series_attributes(title: str, series_number: int) -> dict[str, Any]:
    return {
        "series_instance_uid": hd.UID(),
        "series_number": series_number,
        "series_description": f"{title} (research use)",
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": SOFTWARE_NAME,
    }


def _create_segmentation(
    title: str,
    case: AnyCase,
    segment_types: Sequence[SegmentType],
    images: Sequence[pydicom.Dataset],
    stack: SliceStack,
) -> hd.seg.Segmentation:
    record = case.record
    segments = case.get_segments()
    layers = np.empty((len(segment_types), len(images), *stack.slices[0].shape), np.uint8)
    is_automatic = not record.review.corrected and not record.settings.get("pericardium")
    algorithm_family = (
        codes.DCM.ArtificialIntelligence if isinstance(record, Record) else codes.DCM.MorphologicalOperations
    )
    algorithm = hd.AlgorithmIdentificationSequence(SOFTWARE_NAME, algorithm_family, __version__)
    descriptions = []
    for layer_index, segment_type in enumerate(segment_types):
        mask = segments[segment_type].to_array(case.scan.ct.grid.box)
        layers[layer_index] = stack.to_slices(case.scan.orientation.to_stored(mask))
        descriptions.append(
            hd.seg.SegmentDescription(
                layer_index + 1,
                segment_type.name,
                _create_snomed_code(segment_type.category_code),
                _create_snomed_code(segment_type.type_code),
                "AUTOMATIC" if is_automatic and segment_type not in REGIONAL_FAT else "SEMIAUTOMATIC",
                algorithm,
                tracking_uid=hd.UID(),
                tracking_id=segment_type.name,
                anatomic_regions=[_create_snomed_code(segment_type.anatomic_region_code)]
                if segment_type.anatomic_region_code
                else None,
                display_color=hd.color.CIELabColor.from_rgb(*segment_type.color),
            )
        )
    return hd.seg.Segmentation(
        images,
        np.moveaxis(layers, 0, -1),  # highdicom sums the layers, which is slow if they are interleaved in memory.
        "BINARY",
        descriptions,
        **_create_series_attributes(title, series_number=9001),
        manufacturer_model_name=SOFTWARE_NAME,
        software_versions=__version__,
        device_serial_number=(isinstance(record, Record) and record.automatic.model_version) or "none",
        content_label=title.upper().replace(" ", "_"),
    )


def _create_structured_report(
    title: str,
    case: AnyCase,
    segment_types: Sequence[SegmentType],
    images: Sequence[pydicom.Dataset],
    segmentation: hd.seg.Segmentation,
) -> pydicom.Dataset:
    groups = [
        hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(description.TrackingUID, description.TrackingID),
            referenced_segment=hd.sr.ReferencedSegment(
                segmentation.SOPClassUID,
                segmentation.SOPInstanceUID,
                description.SegmentNumber,
                source_series=hd.sr.SourceSeriesForSegmentation(images[0].SeriesInstanceUID),
            ),
            finding_type=description.segmented_property_type,
            finding_sites=[hd.sr.FindingSite(_create_snomed_code(segment_type.anatomic_region_code))]
            if segment_type.anatomic_region_code
            else None,
            measurements=[
                hd.sr.Measurement(name, round(float(value), 3), unit, derivation=derivation)
                for (name, unit, derivation), value in get_segment_measurements(case, segment_type)
            ],
        )
        for segment_type, description in zip(segment_types, segmentation.SegmentSequence, strict=True)
    ]
    main_group = next(
        group for segment_type, group in zip(segment_types, groups, strict=True) if segment_type is not PERICARDIUM
    )
    main_group[0].ContentSequence.append(
        hd.sr.TextContentItem(codes.DCM.Comment, _format_comment(case.record), "CONTAINS")
    )
    observer = hd.sr.ObserverContext(
        codes.DCM.Device, hd.sr.DeviceObserverIdentifyingAttributes(hd.UID(), name=SOFTWARE_NAME)
    )
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=observer),
        Code("25045-6", "LN", "CT unspecified body region"),
        imaging_measurements=groups,
    )
    return hd.sr.ComprehensiveSR(
        [*images, segmentation],
        content,
        **_create_series_attributes(title, series_number=9002),
        is_complete=True,
        is_final=case.record.is_final,
    )


def _format_comment(record: BaseRecord) -> str:
    review = record.review
    sentences = [f"Status: {record.status}.", *record.status_messages]
    if getattr(record, "contrast", None):
        sentences.append("With contrast.")
    if suv_kind := record.to_row().get("suv_kind"):
        sentences.append(f"SUV by {suv_kind}.")
    if record.is_final:
        sentences.append(f"Accepted by {review.reader}, {review.time[:10]}.")
    return " ".join([*sentences, review.note]).strip()
