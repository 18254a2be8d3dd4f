"""Which height and weight a case has after a rerun."""

from collections.abc import Collection

from ..body.size import BodySize
from ..images.sources import Source
from ..results.record import BaseRecord


def merge_size_of_same_scan(
    given_size: BodySize, blank_quantities: Collection[str], record: BaseRecord, source: Source
) -> BodySize:
    """Let `given_size` override the stored size. A blank quantity, or one from the header, follows the header."""
    dropped = set(blank_quantities)
    if source.info.height_cm and record.body.height_cm == record.scan.height_cm:
        dropped.add("height")
    if source.info.weight_kg and record.body.weight_kg == record.scan.weight_kg:
        dropped.add("weight")
    body = given_size.fill_missing(*_get_retained_size(record.body, dropped))[0]
    for header in (source.pet, source):
        body = body.fill_missing(header.info.height_cm, header.info.weight_kg)[0] if header else body
    return body


def merge_size_of_changed_scan(
    given_size: BodySize, blank_quantities: Collection[str], record: BaseRecord, source: Source
) -> BodySize:
    """Retain what a user gave earlier, but no value from a header, since the header may be what was corrected."""
    if record.measurements and not source.is_dicom and not source.pet and record.scan.phase == source.info.phase:
        return given_size  # Another file under the old name may be another patient's.
    if record.scan.patient_id != source.info.patient_id:
        return given_size  # The old values were given for the wrong patient ID.
    dropped = set(blank_quantities)
    pet = source.pet.info if source.pet else None
    if record.body.height_cm == record.scan.height_cm or (pet and pet.height_cm):
        dropped.add("height")
    if record.body.weight_kg == record.scan.weight_kg or (pet and pet.weight_kg):
        dropped.add("weight")
    return given_size.fill_missing(*_get_retained_size(record.body, dropped))[0]


def _get_retained_size(body: BodySize, dropped: Collection[str]) -> tuple[float | None, float | None]:
    return None if "height" in dropped else body.height_cm, None if "weight" in dropped else body.weight_kg
