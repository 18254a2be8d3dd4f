"""Conversion of a PET series to body-weight SUV."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydicom import Dataset

from ...body.size import BodySize
from ...errors import InputError
from ...images.dicom.pixels import read_rescaled_values
from ...images.dicom.protocol_terms import filter_unit
from ...images.dicom.warning_filter import suppress_warnings
from ...images.geometry.volume import Volume
from ...images.io.archives import FileReader
from ...images.sources import Source
from .decay import compute_decayed_doses_bq
from .patient import Patient
from .tags import get_private_text, get_required_value

PHILIPS_SUV_FACTOR_TAG = 0x70531000
PHILIPS_ACTIVITY_FACTOR_TAG = 0x70531009


@dataclass(frozen=True)
class PetScan:
    """A body-weight SUV volume, and the patient data needed for other normalizations."""

    suv: Volume
    patient: Patient

    def to_lean_mass_suv(self) -> Volume:
        return Volume(self.suv.voxels * self.patient.compute_lean_mass_fraction(), self.suv.grid)


def read_pet(source: Source, body: BodySize | None = None, sex: str | None = None) -> PetScan:
    """Read the PET series `source` as body-weight SUV. `body` and `sex` override the values in its header.

    Raises `InputError`, naming the tag, if the header does not allow the SUV to be computed.
    """
    datasets: dict[str, Dataset] = {}
    with FileReader() as reader:
        stack = source.stack_slices(reader, modality="PT", datasets=datasets)
        values = read_rescaled_values(stack.slices, reader)
    if not all(header.is_attenuation_corrected for header in stack.slices):
        raise InputError("Cannot compute the SUV: CorrectedImage (0028,0051) lacks ATTN (attenuation correction).")
    with suppress_warnings():
        slices = [datasets[header.path] for header in stack.slices]
        patient = Patient(slices[0], body or BodySize(), sex)
        factors = np.array(_compute_suv_factors(slices, patient), np.float32)
    values *= factors[:, None, None]
    return PetScan(Volume(stack.to_grid(values).clip(min=0), stack.grid), patient)


def _compute_suv_factors(slices: Sequence[Dataset], patient: Patient) -> list[float]:
    """Return the factor that converts the rescaled values of each of `slices` to SUV."""
    first_slice = slices[0]
    if any(float(dataset.get("RescaleIntercept") or 0) for dataset in slices):
        raise InputError("Cannot compute the SUV: RescaleIntercept (0028,1052) must be zero in a PET series.")
    units = get_required_value(first_slice, "Units")
    scales = [1.0] * len(slices)
    # Values that are already SUV were normalized with the header's patient data, which the user may override.
    header_patient = replace(patient, size_override=BodySize(), sex=None)
    if units == "CNTS" and all(suv_factors := _read_philips_factors(slices, PHILIPS_SUV_FACTOR_TAG)):
        units = "GML"
        scales = suv_factors
    elif units == "CNTS" and all(activity_factors := _read_philips_factors(slices, PHILIPS_ACTIVITY_FACTOR_TAG)):
        units = "BQML"
        scales = activity_factors
    if units == "BQML":
        return [
            scale * patient.compute_suv_normalizer("BW") / dose_bq
            for scale, dose_bq in zip(scales, compute_decayed_doses_bq(slices), strict=True)
        ]
    if units in ("GML", "CM2ML"):
        suv_type = "BSA" if units == "CM2ML" else first_slice.get("SUVType") or "BW"
        is_unchanged = suv_type == "BW" and patient.size_override.weight_kg is None
        return [
            scale
            * (
                1
                if is_unchanged
                else patient.compute_suv_normalizer("BW") / header_patient.compute_suv_normalizer(suv_type)
            )
            for scale in scales
        ]
    detail = " without a Philips scale factor, (7053,1000) or (7053,1009)" if units == "CNTS" else ""
    raise InputError(f"Cannot compute the SUV from Units (0054,1001) of {filter_unit(units)}{detail}.")


def _read_philips_factors(slices: Sequence[Dataset], tag: int) -> list[float]:
    try:
        return [float(get_private_text(dataset, tag)) for dataset in slices]
    except ValueError:
        return [0]
