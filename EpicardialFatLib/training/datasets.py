"""Discovery of labeled scans, in directories of images and labels or as accepted cases in a results directory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..cases.delineation import Delineation
from ..cases.fat_segmenter import FatSegmenter
from ..cases.segments import FAT
from ..cases.store import EpicardialStore
from ..errors import InputError
from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Volume
from ..images.sources import Source, find_sources
from ..pericardium.prediction.external_mask import find_mask_file
from ..results.scan_lookup import locate_scan
from ..results.status import Status
from ..results.store import OUTLINE_FILE
from ..review.reading_list import is_results_directory
from .bifurcations import read_bifurcations
from .targets import (
    LabelFile,
    TrainingTarget,
    create_case_target,
    create_fat_target,
    create_pericardium_target,
    create_reconciled_target,
)


@dataclass(frozen=True)
class LabeledScan:
    """A scan and the location of its labels."""

    name: str
    source: Source
    # By label directory: "pericardium", "sac" or "fat".
    label_paths: dict[str, Path] = field(default_factory=dict)
    # The directory of a stored case, which is used instead of `label_paths`.
    results_directory: Path | None = None
    bifurcation_mm: float | None = None

    @property
    def patient_key(self) -> str:
        """The patient ID or, for a volume file, the part of its name before a double underscore."""
        return self.source.info.patient_id or self.source.name.partition("__")[0]

    @cached_property
    def content_hash(self) -> str:
        return self.source.compute_content_hash()

    def get_label_mtimes_ns(self) -> list[int]:
        """Return the modification times of the label files, by which a change of the labels is detected."""
        paths = (
            [self.results_directory / self.name / OUTLINE_FILE] if self.results_directory else self.label_paths.values()
        )
        return [path.stat().st_mtime_ns for path in paths]

    def load_target(self, label_type: str) -> TrainingTarget:
        """Read the scan and its labels as a target for `label_type`, which is "pericardium" or "fat"."""
        with self._add_name_to_errors():
            if self.results_directory:
                return create_case_target(
                    EpicardialStore(self.results_directory).open_case(self.name, self.source), label_type
                )
            ct = self.source.read().ct
            label_files = {
                label_name: LabelFile(path, self.source.location) for label_name, path in self.label_paths.items()
            }
            if label_type == "fat":
                return self._create_fat_target(ct, label_files)
            if "pericardium" in label_files:
                return create_pericardium_target(ct, label_files["pericardium"], self.bifurcation_mm)
            return create_reconciled_target(ct, label_files["sac"], label_files["fat"], self.bifurcation_mm)

    def _create_fat_target(self, ct: Volume, label_files: dict[str, LabelFile]) -> TrainingTarget:
        if "fat" in label_files:
            return create_fat_target(ct, *label_files["fat"].read_masks(ct, FAT.name))
        target = create_pericardium_target(ct, label_files["pericardium"], self.bifurcation_mm)
        fat = FatSegmenter(ct).segment_fat(Delineation(CroppedMask.from_mask(target.pericardium_mask))).fat
        return TrainingTarget(ct, target.pericardium_mask, target.labeled_mask, fat_mask=fat.to_array(ct.grid.box))

    @contextmanager
    def _add_name_to_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error


def find_labeled_scans(
    dataset_directories: Sequence[Path],
    label_type: str = "pericardium",
    label_directory: Path | None = None,
    scan_paths: Sequence[Path] = (),
) -> list[LabeledScan]:
    """Find the scans that have labels. Raises `InputError` if a dataset has none, or if two share a name.

    Args:
        dataset_directories: Directories of scans and labels, or results directories.
        label_type: What the network learns: "pericardium" or "fat".
        label_directory: A further directory in which to look for labels.
        scan_paths: Where to look for the scans of stored cases that have moved.
    """
    scans: list[LabeledScan] = []
    for dataset_number, dataset in enumerate(dataset_directories, start=1):
        if not dataset.is_dir():
            raise InputError(f"Dataset {dataset_number} is not a directory.")
        has_results = is_results_directory(dataset)
        dataset_scans = (
            _find_accepted_cases(dataset, scan_paths)
            if has_results
            else list(_iter_directory_scans(dataset, label_type, label_directory))
        )
        if not dataset_scans:
            requirement = "accepted case" if has_results else f"scan with a {label_type} label of the same name"
            raise InputError(f"Dataset {dataset_number} has no {requirement}.")
        scans += dataset_scans
    for name, count in Counter(scan.name for scan in scans).items():
        if count > 1:
            raise InputError(f"The datasets hold {count} scans named {name}; rename all but one.")
    return scans


def _find_accepted_cases(results_directory: Path, scan_paths: Sequence[Path]) -> list[LabeledScan]:
    store = EpicardialStore(results_directory)
    candidates = find_sources(scan_paths)
    scans = []
    for record in store.read_records():
        if record.status == Status.ACCEPTED and record.measurements:
            try:
                scans.append(LabeledScan(record.case_id, locate_scan(record, store.path, candidates), {}, store.path))
            except InputError as error:
                raise InputError(f"{record.case_id}: {error} Specify its location with --scans.") from error
    return scans


def _iter_directory_scans(
    dataset_directory: Path, label_type: str, label_directory: Path | None
) -> Iterator[LabeledScan]:
    root_directories = [dataset_directory] if label_directory is None else [dataset_directory, label_directory]
    bifurcations_mm = {
        name: position_mm for root in root_directories for name, position_mm in read_bifurcations(root).items()
    }
    search_directories = [
        (label_name, root / label_name) for root in root_directories for label_name in ("pericardium", "sac", "fat")
    ]
    # Masks directly in `label_directory` are of `label_type`.
    search_directories += [(label_type, label_directory)] if label_directory else []
    for source in find_sources(
        [dataset_directory / "ct" if (dataset_directory / "ct").is_dir() else dataset_directory]
    ):
        if any(source.location.is_relative_to(directory.absolute()) for _, directory in search_directories):
            continue
        name = source.name.removesuffix("_0000")  # nnU-Net's suffix for the first channel.
        label_paths: dict[str, Path] = {}
        for label_name, directory in reversed(search_directories):
            with suppress(InputError):
                label_paths |= {label_name: find_mask_file(directory, name)} if directory.is_dir() else {}
        if "pericardium" in label_paths or ("fat" in label_paths and (label_type == "fat" or "sac" in label_paths)):
            yield LabeledScan(name, source, label_paths, bifurcation_mm=bifurcations_mm.get(name))
