"""The section that selects a volume and segments its pericardium."""

from dataclasses import replace
from typing import Any

import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.record import Record
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.results.case import StoredCase

from ...scene.common.views import get_displayed_volume, is_only_displayed_volume, show_volume
from ...scene.common.volumes import compute_content_hash, convert_node_to_scan, get_rigid_lps_to_world
from ...scene.epicardial import logic
from ..common.context import load_ui, translate_message
from .context import EpicardialContext


class SegmentSection:
    def __init__(self, context: EpicardialContext, layout: Any) -> None:
        self._context = context
        self._workspace = context.workspace
        ui = load_ui("Segment", layout)
        self.ui = ui
        self._was_list_open = False
        ui.volume.setMRMLScene(slicer.mrmlScene)
        ui.volume.connect(
            "currentNodeChanged(vtkMRMLNode*)", lambda _node: context.defer_call(self._on_volume_selected)
        )
        context.bind_button(ui.segment, self.start_segmentation, "Ctrl+Return")
        context.bind_button(ui.cancel, context.worker.stop_process)
        context.changed.connect(self._update_widgets)
        self._workspace.case_switched.connect(self._update_volume_selector)
        context.view_guard.changed.connect(self._on_views_changed)

    def select_default_volume(self) -> None:
        """Select the displayed volume, which in a newly opened scene is the one that was being read."""
        displayed_volume = get_displayed_volume(slicer.mrmlScene)
        if displayed_volume and displayed_volume.GetClassName() == "vtkMRMLScalarVolumeNode":
            self.ui.volume.setCurrentNode(displayed_volume)
        self._on_volume_selected()

    def start_segmentation(self) -> None:
        self._context.about_to_leave_case.emit()
        if not self._confirm_replacement():
            return
        self._context.ensure_dependencies()
        scan, record = self._prepare_scan()
        volume = self._workspace.volume
        content_hash = compute_content_hash(volume)
        initial_case = self._workspace.case

        def on_finished(result: tuple[StoredCase[Record], Any] | None, error: str) -> None:
            if result is None:
                raise InputError(error)
            if (
                volume is not self._workspace.volume
                or compute_content_hash(volume) != content_hash
                or get_rigid_lps_to_world(volume) is None
            ):
                raise InputError(_("The volume changed during segmentation. Segment it again."))
            (stored_case, denoised_patch) = result
            current_case = self._workspace.case
            case = Case.from_stored(stored_case, convert_node_to_scan(volume, record.scan), denoised_patch)
            # The reader changed the case during segmentation.
            if current_case and (initial_case is None or current_case.record != initial_case.record):
                if not self._confirm_replacement():
                    return
                case = replace(
                    case,
                    record=replace(case.record, body=current_case.record.body).copy_provenance_and_note(
                        current_case.record
                    ),
                )
            self._workspace.open_case(case)
            self._workspace.center_views()

        measure_volume = self._context.task.measure_volume
        self._context.worker.submit_call(
            measure_volume,
            (scan.stored_volume, record),
            self._context.wrap_action(on_finished),
            _("Segmenting the pericardium"),
        )

    def import_pericardium_segment(self, segmentation: Any, segment_id: str) -> None:
        """Use the segment `segment_id` of the node `segmentation` as the selected volume's pericardium."""
        if segmentation is None or not segment_id or self._workspace.volume is None:
            raise InputError(_("Choose a volume and a segment first."))
        logic.import_pericardium_segment(self._workspace, *self._prepare_scan(), segmentation, segment_id)
        self._workspace.center_views()

    def open_empty_case(self) -> None:
        """Open an empty case for the reader to draw, or restore the case whose segmentation was deleted."""
        if case := self._workspace.last_known_case:
            self._workspace.open_case(case)
        else:
            logic.open_empty_case(self._workspace, *self._prepare_scan())

    def _prepare_scan(self) -> tuple[Scan, Record]:
        return logic.prepare_scan(self._workspace, slicer.dicomDatabase, self._context.task.bsa_formula or "mosteller")

    def _confirm_replacement(self) -> bool:
        if logic.has_reader_changes(self._workspace):
            question = _("This replaces your corrections and your decision on this case.")
            return bool(slicer.util.confirmOkCancelDisplay(question, _("Segment again?")))
        return True

    def _on_views_changed(self) -> None:
        """Select a volume that has just been loaded or shown in the views."""
        context = self._context
        displayed_volume = get_displayed_volume(slicer.mrmlScene)
        if (
            context.is_active
            and not context.reading_session
            and displayed_volume
            and is_only_displayed_volume(slicer.mrmlScene, displayed_volume)
        ):
            self.select_default_volume()

    def _on_volume_selected(self) -> None:
        volume = self.ui.volume.currentNode()
        if volume is not self._workspace.volume and not self._context.reading_session:
            self._context.error_message = ""
            self._workspace.select_volume(volume)
            if volume is not None and self._context.is_active:
                show_volume(self._workspace.scene, volume)
                self._workspace.center_views()

    def _update_volume_selector(self) -> None:
        if self._workspace.volume is not None or self._context.reading_session:
            self.ui.volume.setCurrentNode(self._workspace.volume)

    def _update_widgets(self) -> None:
        ui = self.ui
        worker = self._context.worker
        is_list_open = self._context.reading_session is not None
        ui.volumeBox.visible = not worker.activity
        ui.busyBox.visible = bool(worker.activity)
        ui.busyText.text = translate_message(worker.stage) or worker.activity
        # The bar is not animated, because with software rendering an animation starves the worker of CPU time.
        ui.busy.value = (
            max(ui.busy.value, round(100 * worker.progress_fraction))
            if worker.progress_fraction and worker.activity
            else 0
        )
        ui.volume.enabled = not is_list_open
        ui.segment.enabled = self._workspace.volume is not None and self._workspace.is_in_view and not worker.activity
        if self._was_list_open and not is_list_open:  # The selector was ignored while the list was open.
            self._context.defer_call(self.select_default_volume)
        self._was_list_open = is_list_open
