"""The batch task that measures epicardial fat."""

import os
from dataclasses import astuple, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import SimpleITK as sitk

from ..batch.task import Task
from ..body.size import BodySize
from ..errors import InputError
from ..fat.planes_file import read_planes
from ..fat.regions import CardiacPlanes
from ..fat.window import STANDARD_WINDOW, HuWindow
from ..images.geometry.itk import from_itk
from ..images.geometry.volume import Array, Box, Volume
from ..images.io.hashing import compute_checksum
from ..images.scan import Scan
from ..images.sources import Source, compute_short_hash
from ..messages import Message, MessageCode
from ..networks.model import Model, read_model_metadata
from ..pericardium.prediction.external_mask import find_mask_file, read_pericardium_mask, resample_mask_to_scan
from ..resources import DEFAULT_MODEL_DIRECTORY
from ..results.case import StoredCase
from .case import Case
from .measure import Options, measure_scan
from .record import Record
from .store import EpicardialStore


@dataclass(frozen=True)
class EpicardialTask(Task):
    """The settings that a batch applies to every scan."""

    store_type = EpicardialStore

    options: Options = field(default_factory=Options)
    model: Path = DEFAULT_MODEL_DIRECTORY
    device: str = "auto"
    pericardium: Path | Volume | None = None  # A mask, a mask file, or a directory of files named by case ID.
    pericardium_label: int | None = None
    planes: tuple[Path, Path] | None = None  # The paths of the atrioventricular and the interventricular plane.

    @classmethod
    def from_arguments(
        cls,
        hu: tuple[int, int] = (STANDARD_WINDOW.low, STANDARD_WINDOW.high),
        upper_limit: bool | None = None,
        level_set: bool = False,
        model: str | os.PathLike[str] | None = None,
        device: str = "auto",
        pericardium: str | os.PathLike[str] | sitk.Image | None = None,
    ) -> Self:
        """Create the task from the arguments of `EpicardialFatLib.measure`.

        That function documents `hu`, `upper_limit`, `level_set`, `model`, `device` and `pericardium`.
        """
        mask: Path | Volume | None = None
        if isinstance(pericardium, sitk.Image):
            mask = from_itk(pericardium)
        elif pericardium is not None and not (mask := Path(pericardium).expanduser().absolute()).exists():
            raise InputError("The mask file or directory given as `pericardium` does not exist.")
        options = Options(
            window=HuWindow(*hu),
            upper_limit=None if upper_limit is None else bool(upper_limit),
            level_set=bool(level_set),
        )
        return cls(
            options=options, model=Path(model or DEFAULT_MODEL_DIRECTORY).absolute(), device=device, pericardium=mask
        )

    def get_settings(self, case_id: str, source: Source | None) -> dict[str, Any]:
        """Return the settings that determine the result for `case_id`, whose scan is read from `source`."""
        mask_hash = None
        if isinstance(self.pericardium, Path):
            mask_hash = compute_short_hash(
                compute_checksum(find_mask_file(self.pericardium, case_id, source.location if source else None)), 16
            )
        elif self.pericardium:
            mask_hash = "image"
        planes = self._read_planes(case_id)
        return {
            "hu": [self.options.window.low, self.options.window.high],
            "upper_limit": "auto" if self.options.has_upper_limit(has_external_mask=bool(mask_hash)) else "none",
            "model_version": read_model_metadata(self.model)[0],
            "pericardium": mask_hash and [mask_hash, self.pericardium_label],
            "level_set": self.options.level_set,
            "planes": planes and [list(vector) for vector in astuple(planes)],
        }

    def load_resources(self) -> None:
        """Load the networks in advance, unless an external mask replaces them."""
        if self.pericardium is None:
            self.load_model().preload_networks()

    def measure_case(self, case_id: str, source: Source | None, scan: Scan, body_size: BodySize) -> Case:
        """Measure `scan` as the case `case_id`, indexed by `body_size`. `source` selects its external mask, if any."""
        mask = None
        planes = self._read_planes(case_id)
        if isinstance(self.pericardium, Path):
            scan_file = source.location if source else None
            path = find_mask_file(self.pericardium, case_id, scan_file)
            phase = source.phase_index if source else None
            mask = read_pericardium_mask(path, scan.ct.grid, self.pericardium_label, scan_file=scan_file, phase=phase)
        elif self.pericardium:
            mask = resample_mask_to_scan(self.pericardium, scan.ct.grid)
        case = measure_scan(
            scan,
            case_id=case_id,
            model=self.load_model(),
            pericardium=mask,
            planes=planes,
            body=body_size,
            options=self.options,
            threads=self.thread_count,
        )
        if self.planes and not planes:
            case.record.notes.append(Message(MessageCode.NO_PLANES))
        return case

    def measure_volume(self, volume: Volume, known_record: Record) -> tuple[StoredCase[Record], tuple[Box, Array]]:
        """Measure an in-memory `volume` in a worker process, and return the inputs of `Case.from_stored`.

        `known_record` provides the case ID, scan information, body size and provenance.
        """
        case = self.measure_case(known_record.case_id, None, Scan(volume, known_record.scan), known_record.body)
        record = replace(
            case.record.copy_provenance_and_note(known_record), settings=self.get_settings(known_record.case_id, None)
        )
        denoised_image = case.segmenter.get_denoised_image(case.delineation.denoising)
        return replace(case, record=record).to_stored(), denoised_image.get_denoised_patch()

    def load_model(self) -> Model:
        """Return the task's model, which is cached per process."""
        return _load_cached_model(self.model, self.device, self.thread_count, read_model_metadata(self.model)[0])

    def _read_planes(self, case_id: str) -> CardiacPlanes | None:
        return read_planes(*self.planes, case_id) if self.planes else None


@lru_cache(maxsize=2)
def _load_cached_model(model_directory: Path, device: str, thread_count: int, _version: str) -> Model:
    """Load a model once per process. `_version` is part of the cache key, so a retrained model is reloaded."""
    return Model(model_directory, device=device, threads=thread_count)
