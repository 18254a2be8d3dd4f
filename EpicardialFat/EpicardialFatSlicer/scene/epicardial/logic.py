"""Creation of a case for a volume node, shared by the panel and the Python console."""

from dataclasses import replace
from typing import Any

from EpicardialFatLib.api.execution import run_task
from EpicardialFatLib.api.result import Result
from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.delineation import Delineation
from EpicardialFatLib.cases.record import Record
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.cases.task import EpicardialTask
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.scan import Scan

from ..common.segments import read_segment
from ..common.views import show_volume
from ..common.volume_identity import identify_volume
from ..common.volumes import add_hardened_copy, convert_node_to_scan, get_rigid_lps_to_world
from .workspace import EpicardialWorkspace


def prepare_scan(
    workspace: EpicardialWorkspace, dicom_database: Any, bsa_formula: str = "mosteller"
) -> tuple[Scan, Record]:
    """Return the scan of the volume in `workspace`, and a record with its identity and provenance.

    A volume without a case is identified through `dicom_database`, and its record gets `bsa_formula`. A volume under a
    non-rigid transform is replaced by a hardened copy.
    """
    if case := workspace.last_known_case:
        record = case.record
    else:
        record = replace(identify_volume(workspace.volume, dicom_database), body=BodySize(formula=bsa_formula))
    if get_rigid_lps_to_world(workspace.volume) is None:
        convert_node_to_scan(workspace.volume)  # Reject a volume that is not a CT before copying it.
        workspace.select_volume(add_hardened_copy(workspace.volume))
        show_volume(workspace.scene, workspace.volume)
    return convert_node_to_scan(workspace.volume, record.scan), record


def has_reader_changes(workspace: EpicardialWorkspace) -> bool:
    """Return whether a new case in `workspace` would replace corrections or a decision."""
    workspace.flush_edits()
    case = workspace.last_known_case
    return bool(case and (case.record.review.corrected or case.record.review.decision))


def open_empty_case(workspace: EpicardialWorkspace, scan: Scan, existing_record: Record) -> None:
    """Open a case for `scan` in `workspace` without a pericardium, so that a reader can draw one.

    The case ID, body size, provenance and note are taken from `existing_record`.
    """
    record = Record.from_scan(scan, existing_record.case_id, existing_record.body)
    workspace.open_case(Case.from_delineation(scan, Delineation(), record.copy_provenance_and_note(existing_record)))


def import_pericardium_segment(
    workspace: EpicardialWorkspace, scan: Scan, existing_record: Record, segmentation: Any, segment_id: str
) -> None:
    """Use the segment `segment_id` of `segmentation` as the pericardium, as a recorded and undoable edit.

    If `workspace` has no case, one is created from `scan` and `existing_record`.
    """
    pericardium_mask = read_segment(segmentation, segment_id, scan.ct.grid, workspace.volume)
    if not pericardium_mask:
        raise InputError("The segment is empty, or lies outside this volume.")
    if workspace.last_known_case is None:
        open_empty_case(workspace, scan, existing_record)
    elif workspace.case is None:
        workspace.open_case(workspace.last_known_case)
    workspace.apply_edit(lambda case: case.create_delineation_from_mask(pericardium_mask))
    workspace.flush_edits()


def measure_selected_volume(
    workspace: EpicardialWorkspace, dicom_database: Any, task: EpicardialTask, body_size: BodySize, *, overwrite: bool
) -> Result:
    """Measure the selected volume in this process, and add its segments to the scene.

    Args:
        workspace: The workspace whose volume is measured.
        dicom_database: Slicer's DICOM database, or None.
        task: The model and measurement options.
        body_size: The patient's size. Missing values are taken from the existing case.
        overwrite: Whether to replace a case that a reader has corrected or decided.
    """
    if has_reader_changes(workspace) and not overwrite:
        raise InputError("A reader has corrected or decided this volume's case. Pass overwrite=True to replace it.")
    scan, existing_record = prepare_scan(workspace, dicom_database)
    case = run_task(
        task,
        existing_record.case_id,
        None,
        scan,
        body_size.fill_missing(existing_record.body.height_cm, existing_record.body.weight_kg)[0],
    )
    case = replace(case, record=case.record.copy_provenance_and_note(existing_record))
    assert isinstance(case, Case)
    workspace.open_case(case)
    # Copy the voxels, because the scan shares them with the node and the result may outlive it.
    copied_scan = replace(scan, stored_volume=replace(scan.stored_volume, voxels=scan.stored_volume.voxels.copy()))
    return Result(replace(case, scan=copied_scan), EpicardialStore)
