"""The store and the batch task of brown fat."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...body.size import BodySize
from ...errors import InputError
from ...flags import Flag
from ...images.geometry.itk import from_itk
from ...images.geometry.volume import Grid, Volume
from ...images.io.volume_file import read_image, write_volume
from ...images.scan import SINGLE_SLICE_MESSAGE, Scan
from ...images.sources import ScanSearch, Source
from ...results.case import StoredCase
from ..case import assess_noise
from ..pet.pairing import find_pet_ct_pairs
from ..pet.registration import compute_body_dice, compute_uptake_correlation, register_pet
from ..pet.suv import read_pet
from ..pet.tracer import check_fdg
from ..store import BodyFatStore
from ..task import BodyTask, get_slice_range
from .case import BrownFatCase, BrownFatDelineation
from .depots import RULES, find_depots
from .record import BrownFatRecord

SUV_FILE = "suv.nrrd"
# Thresholds on the Dice coefficient of the body masks in PET and CT.
MIN_PAIR_DICE = 0.6
MIN_ALIGNED_DICE = 0.85
MIN_UPTAKE_CORRELATION = 0.56


class BrownFatStore(BodyFatStore[BrownFatRecord, BrownFatCase]):
    """A results directory of brown fat cases."""

    record_type = BrownFatRecord
    default_directory_name = "Brown fat results"
    extra_file_names = (SUV_FILE,)

    @staticmethod
    def find_scans(inputs: Iterable[Path] | ScanSearch, series_uids: Sequence[str] = ()) -> list[Source]:
        """Find the PET/CT pairs in `inputs`, preferring the series in `series_uids`."""
        return find_pet_ct_pairs(inputs, series_uids)

    def _write_extra_files(self, case: BrownFatCase, directory: Path) -> None:
        super()._write_extra_files(case, directory)
        # With the SUV stored, reopening the case needs neither the PET series nor another registration.
        write_volume(directory / SUV_FILE, case.suv)

    def _restore_case(self, stored: StoredCase[BrownFatRecord], scan: Scan) -> BrownFatCase:
        if stored.record.measurements is None:
            raise InputError(stored.record.error)
        suv = from_itk(read_image(self.path / stored.record.case_id / SUV_FILE))
        return BrownFatCase.from_stored(stored, scan, suv=suv)


@dataclass(frozen=True, kw_only=True)
class BrownFatTask(BodyTask):
    """The brown fat measurement, with its detection rule, optional PET registration and an override of the sex."""

    store_type = BrownFatStore
    needs_body_size = True

    rule: str = "co-segmentation"
    register: bool = False
    sex: str | None = None

    def get_settings(self, case_id: str, source: Source | None) -> dict[str, Any]:
        """Return the settings that determine the result for `case_id`. Raises `InputError` if `source` has no PET."""
        if source is None or (pet := source.pet) is None:
            raise InputError(
                "Brown fat measurement needs a CT and a PET of the same study and frame of reference, "
                "or one CT file and one PET."
            )
        window = RULES[self.rule].window
        return super().get_settings(case_id, source) | {
            "hu": [window.low, window.high],
            **{name: getattr(self, name) for name in ("rule", "register", "sex")},
            "pet_series_uid": pet.info.series_uid,
            "pet": pet.compute_content_hash(),
        }

    def get_auxiliary_scan_key(self, settings: dict[str, Any]) -> object:
        """Return the content hash of the PET in `settings`."""
        return settings.get("pet")

    def measure_case(self, case_id: str, source: Source | None, scan: Scan, body_size: BodySize) -> BrownFatCase:
        """Detect and measure brown fat in the CT `scan` and the PET of `source`, as the case `case_id`.

        `body_size` overrides the height and weight in the PET header.
        """
        assert source is not None and source.pet is not None
        if scan.is_single_slice:
            raise InputError(SINGLE_SLICE_MESSAGE)
        pet = read_pet(source.pet, body_size, self.sex)
        rule = RULES[self.rule]
        pet_info = source.pet.info
        check_fdg(pet.patient.dataset)
        suv = pet.suv
        body_size = body_size.fill_missing(pet_info.height_cm, pet_info.weight_kg)[0]
        if (body_dice := compute_body_dice(suv, scan.ct)) < MIN_PAIR_DICE:
            raise InputError(
                f"The CT and the PET are not a pair: the Dice coefficient of their body masks is {body_dice:.2f}, "
                f"below {MIN_PAIR_DICE}."
            )
        patient_ids = {scan.info.patient_id, pet_info.patient_id} - {""}
        # The correlation is computed before registration deforms the PET.
        is_other_patient = len(patient_ids) > 1 or compute_uptake_correlation(suv, scan.ct) < MIN_UPTAKE_CORRELATION
        if self.register:
            suv = register_pet(suv, scan.ct)
            body_dice = compute_body_dice(suv, scan.ct)
        record, limits = self.resolve_limits(BrownFatRecord.from_scan(scan, case_id, body_size), scan, "neck-thorax")
        settings = {"rule": self.rule, "register": self.register, "pet_series_uid": pet_info.series_uid}
        record = replace(record, settings=settings)  # The measurements copy these settings.
        quality_flags = {
            Flag.OTHER_PATIENT: is_other_patient,
            Flag.PET_MISALIGNED: body_dice < MIN_ALIGNED_DICE,
            Flag.REGION_PARTIAL: not _covers_slices(suv, scan.ct.grid, limits),
        }
        suv = replace(pet, suv=suv).to_lean_mass_suv() if rule.is_lean_mass_suv else suv
        record, denoising = assess_noise(record, scan, limits)
        masks = find_depots(scan.ct, suv, get_slice_range(scan, record.outlined_mm), rule, denoising)
        delineation = BrownFatDelineation(limits.start, limits.stop - 1, rule.window, *masks, denoising=denoising)
        return BrownFatCase.from_automatic_result(scan, delineation, record, quality_flags, suv=suv)


def _covers_slices(suv: Volume, grid: Grid, slices: slice) -> bool:
    """Return whether the volume `suv` covers the first and the last of the `slices` of `grid`."""
    ends_mm = grid.to_lps([[index, grid.shape[1] / 2, grid.shape[2] / 2] for index in (slices.start, slices.stop - 1)])
    indices = suv.grid.to_index(ends_mm)
    return bool(((indices > -3) & (indices < np.array(suv.grid.shape) + 2)).all())
