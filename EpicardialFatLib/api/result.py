"""A measured scan, as the Python API returns it."""

import hashlib
import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..batch.job import attach_source
from ..batch.plan import PlannedCase
from ..batch.planning import plan_single_case, retry_on_conflict
from ..batch.rules import Action
from ..errors import InputError
from ..images.geometry.itk import to_itk
from ..images.geometry.volume import Volume
from ..images.io.volume_file import write_volume
from ..images.sources import Source, find_sources
from ..results.atomic import replace_atomically
from ..results.case import AnyCase
from ..results.csv_file import Cell
from ..results.provenance import Provenance, get_stat_hash, hash_slices
from ..results.scan_lookup import locate_scan
from ..results.store import AnyStore

SCANS_DIRECTORY = "scans"


class Result:
    """The measurements and masks of one scan. Check `flags` before using a measurement."""

    def __init__(
        self, case: AnyCase, store_type: type[AnyStore], source: Source | None = None, stat_hash: str = ""
    ) -> None:
        self._case = case
        self._store_type = store_type
        self._source = source
        self._stat_hash = stat_hash  # The hash of `source` from before it was read.

    def __repr__(self) -> str:
        record = self._case.record
        summary = f"{record.case_id}: {record.format_summary()}, {record.status}."
        return f"<Result {' '.join([summary, *record.status_messages])}>"

    def row(self) -> dict[str, Cell]:
        """Return the case's row of `results.csv`, by column name and unrounded. An unknown value is None."""
        return {name: None if value == "" else value for name, value in self._case.record.to_row().items()}

    @property
    def flags(self) -> dict[str, str]:
        """The message of each quality flag that calls for a reader's review, by flag. Empty if there are none."""
        return dict(zip(self._case.record.flags, self._case.record.status_messages, strict=True))

    @cached_property
    def masks(self) -> dict[str, sitk.Image]:
        """Each segment by its name, such as "Epicardial fat", as a binary image on the scan's grid."""
        scan = self._case.scan
        masks = {}
        for segment_type, mask in self._case.get_segments().items():
            voxels = np.zeros(scan.stored_volume.grid.shape, np.uint8)
            scan.orientation.to_axial(voxels)[mask.box] = mask.mask
            masks[segment_type.name] = to_itk(Volume(voxels, scan.stored_volume.grid))
        return masks

    def save(self, results: str | os.PathLike[str]) -> Path:
        """Add the case to the directory `results`, which is created if necessary, and return the case's directory.

        The panel opens `results` for review, and `epicardial-fat export` reads it. A scan that was given as an image is
        written there too. Raises `InputError` instead of replacing a reader's work on this scan.
        """
        store = self._store_type(Path(results))
        store.prepare_directory()
        source = self._source or self._write_scan(store.path)
        is_file_modified = self._source and get_stat_hash(source) != self._stat_hash
        if is_file_modified and not Provenance(slice_hashes=hash_slices(self._case.scan)).matches_source(source):
            raise InputError("The scan has changed or moved since it was measured. Measure it again.")
        case_id = retry_on_conflict(lambda: self._save_planned_case(plan_single_case(source, store), store))
        store.rebuild_tables()
        return store.path / case_id

    def _save_planned_case(self, planned_case: PlannedCase, store: AnyStore) -> str | None:
        """Save the case as `planned_case`, and return its ID, or None if a concurrent writer changed the store.

        The result for a copy of a scan replaces the result for the original.
        """
        existing_record = planned_case.record
        origin = planned_case.origin.add_content(planned_case.source, self._case.scan)
        record = attach_source(self._case.record, planned_case, origin, store.path)
        if existing_record and existing_record.has_review:
            raise InputError(f"A reader has reviewed {planned_case.case_id}, so it was not replaced.")
        case = self._case
        if existing_record and planned_case.action is Action.SKIP:
            if existing_record.origin.slice_hashes != origin.slice_hashes:
                raise InputError(f"The scan is an incomplete copy of the scan of {planned_case.case_id}.")
            record = replace(
                record,
                origin=existing_record.origin,
                scan=existing_record.scan,
                other_series=existing_record.other_series,
            )
            # The original's axis order may differ.
            case = replace(case, scan=locate_scan(existing_record, store.path).read())
        is_saved = store.save_case(
            replace(case, record=record), lambda current_record: current_record == existing_record
        )
        return planned_case.case_id if is_saved else None

    def _write_scan(self, results_directory: Path) -> Source:
        """Write the scan to a directory named by its content hash, so that it cannot replace another case's scan."""
        volume = self._case.scan.stored_volume
        digest = hashlib.sha256(np.ascontiguousarray(volume.voxels).data)
        digest.update(np.r_[volume.grid.steps_mm.ravel(), volume.grid.origin_mm].tobytes())
        path = results_directory / SCANS_DIRECTORY / digest.hexdigest()[:16] / f"{self._case.record.case_id}.nrrd"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replace_atomically(path) as temporary_path:
                write_volume(temporary_path, volume)
        return find_sources([path])[0]
