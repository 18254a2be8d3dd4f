"""Discovery of PET series, and their pairing with CT series."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import InputError
from ...images.dicom.sampling import SliceSampler
from ...images.dicom.study import Study
from ...images.discovery.series_selection import select_best_series
from ...images.sources import ScanSearch, Source, select_volume_phases


def find_pet_source(directory: Path, series_uids: Sequence[str] = ()) -> Source:
    """Return the PET series in `directory` that is suitable for an SUV, or the one in `series_uids`.

    Raises `InputError` unless there is exactly one.
    """
    sources = ScanSearch([directory]).collect_sources(
        lambda study, _: [series.source for series in _select_pet_series(study, series_uids)]
    )[1]
    if not sources or (series_uids and sources[0].info.series_uid not in series_uids):
        raise InputError(
            f"The directory contains no DICOM PET series{' with the requested UID' if series_uids else ''}."
        )
    if len(sources) > 1:
        uids = ", ".join(source.info.series_uid for source in sources)
        raise InputError(f"The directory contains several PET series; choose one with --series: {uids}.")
    return sources[0]


def find_pet_ct_pairs(inputs: Iterable[Path] | ScanSearch, series_uids: Sequence[str] = ()) -> list[Source]:
    """Return one CT source per study in `inputs`, with its `pet` set, preferring the series in `series_uids`.

    A CT volume file is paired only if the inputs contain nothing but that file and one PET series.
    """
    unpaired_pets: list[Source] = []

    def select_sources(study: Study, sampler: SliceSampler) -> list[Source]:
        pet_series = _select_pet_series(study, series_uids)
        if not pet_series:
            # The study is returned so that its missing PET is reported.
            return select_best_series(study, sampler, body_region="abdomen")
        pet = max(pet_series, key=lambda series: len(series.slices))
        # Only a CT in the PET's frame of reference is known to be aligned with it.
        ct_series = [
            series
            for series in study
            if (series.middle_header.modality, series.middle_header.frame_of_reference_uid)
            == ("CT", pet.middle_header.frame_of_reference_uid)
        ]
        if not ct_series:
            unpaired_pets.append(pet.source)
            return [pet.source]
        ct = select_best_series(ct_series, sampler, body_region="abdomen", series_uids=series_uids)[0]
        ct = ct.copy_with_flags(pet.source.info.flags, pet.source.info.notes)
        return [replace(ct, pet=pet.source, alternatives=())]

    files, dicom_sources = ScanSearch.from_inputs(inputs).collect_sources(select_sources)
    volumes = select_volume_phases(files)
    if len(volumes) == len(dicom_sources) == 1 and (pet := dicom_sources[0]) in unpaired_pets:
        return [replace(volumes[0].copy_with_flags(pet.info.flags, pet.info.notes), pet=pet)]
    return volumes + dicom_sources


def _select_pet_series(study: Study, series_uids: Sequence[str]) -> Study:
    """Return the requested PET series, or else the attenuation-corrected volumes, or else the first PET series."""
    pet_series = [series for series in study if series.middle_header.modality == "PT"]
    requested_series = [series for series in pet_series if series.source.info.series_uid in series_uids]
    return (
        requested_series
        or [series for series in pet_series if series.middle_header.is_attenuation_corrected and len(series.slices) > 1]
        or pet_series[:1]
    )
