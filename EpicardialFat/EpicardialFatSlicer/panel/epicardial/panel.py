"""The Epicardial Fat panel, which assembles its sections in workflow order."""

from typing import Any

import qt
import slicer

from EpicardialFatLib.cases.task import EpicardialTask

from ...scene.common.observers import ObserverGroup
from ...scene.epicardial.workspace import EpicardialWorkspace
from ..common.context import load_ui
from ..common.packages import ensure_packages
from ..reading_list.base_panel import BasePanel
from .analysis_section import AnalysisSection
from .context import EpicardialContext
from .contour_section import ContourSection
from .options_section import OptionsSection
from .results_section import ResultsSection
from .segment_section import SegmentSection
from .study.section import StudySection
from .threshold_section import ThresholdSection
from .view_section import ViewSection


class EpicardialPanel(BasePanel[EpicardialWorkspace, EpicardialTask]):
    def __init__(self, layout: Any) -> None:
        context = EpicardialContext(EpicardialWorkspace, EpicardialTask(), lambda: ensure_packages("onnxruntime"))
        super().__init__("EpicardialFat", context, layout)
        self.segment_section = SegmentSection(context, self.section_layout)
        self.contour_section = ContourSection(context, self.section_layout, self.segment_section.open_empty_case)
        self.view_section = ViewSection(context, self.contour_section.ui, self.contour_section.spline_tool)
        self.threshold_section = ThresholdSection(context, self.section_layout)
        advanced_ui = load_ui("More", self.section_layout)
        self.advanced_ui = advanced_ui
        self.analysis_section = AnalysisSection(
            context, advanced_ui.analysis.layout(), self._expand_analysis_section, self.view_section.request_3d_view
        )
        self.options_section = OptionsSection(
            context,
            advanced_ui.options.layout(),
            self.segment_section.import_pericardium_segment,
            self.threshold_section.probe_options,
        )
        advanced_ui.tabs.connect("currentChanged(int)", self._resize_tabs)
        self._resize_tabs(0)
        self.results_section = ResultsSection(context, layout)
        context.bind_button(self.results_section.ui.deriveAgain, self.threshold_section.apply_required_denoising)
        self.study_section = StudySection(context, self.list_section)
        # While this timer runs, the section is still expanding and the panel scrolls to follow it.
        self._expansion_timer = qt.QTimer()
        self._expansion_timer.setSingleShot(True)
        range_changed = self.scroll_area.verticalScrollBar().rangeChanged
        range_changed.connect(lambda *_range: self._scroll_to_bottom() if self._expansion_timer.active else None)
        self._observers = ObserverGroup()
        scene = slicer.mrmlScene
        self._observers.add_observer(
            scene, scene.EndImportEvent, lambda: context.defer_call(self._select_default_volume)
        )
        self._observers.add_observer(scene, scene.StartCloseEvent, lambda: context.select_tool(""))
        self.finish_setup()

    def exit(self) -> None:
        super().exit()
        self.threshold_section.denoised_overlay.remove_nodes()

    def cleanup(self) -> None:
        self._observers.remove_observers()
        self.threshold_section.close()
        self.analysis_section.close()
        self.study_section.close()
        super().cleanup()
        self.view_section.close()
        for widget in (self.segment_section.ui.volume, self.options_section.ui.existing):
            widget.setMRMLScene(None)

    def _expand_analysis_section(self) -> None:
        self.advanced_ui.section.collapsed = False
        self.advanced_ui.tabs.currentIndex = 0
        self._scroll_to_bottom()
        self.context.defer_call(lambda: self._expansion_timer.start(500))

    def _scroll_to_bottom(self) -> None:
        scroll_bar = self.scroll_area.verticalScrollBar()
        scroll_bar.setValue(scroll_bar.maximum)

    def _resize_tabs(self, current_index: int) -> None:
        """Fit the tab widget to the page `current_index`. By default it is as tall as its tallest page."""
        for tab_index in range(self.advanced_ui.tabs.count):
            height_policy = qt.QSizePolicy.Preferred if tab_index == current_index else qt.QSizePolicy.Ignored
            self.advanced_ui.tabs.widget(tab_index).setSizePolicy(qt.QSizePolicy.Preferred, height_policy)

    def _select_default_volume(self) -> None:
        if self.context.reading_session is None:
            self.segment_section.select_default_volume()
