"""The part of `panel.py` that runs inside Slicer. Each latency ends when the slice views have been rendered."""

import os
import time
from functools import partial

import numpy as np
import qt
import SegmentStatistics
import slicer
import vtk
from driver import (
    DATA_DIRECTORY,
    MODULE_UNDER_TEST,
    WORK_DIRECTORY,
    get_displayed_volume_ml,
    get_panel,
    get_slice_node,
    get_workspace,
    run_event_loop,
    run_scenario,
    wait_until,
)


class PaintEventRecorder(qt.QObject):
    """An event filter that records the times at which its widget is painted."""

    paint_times_s = ()

    def eventFilter(self, _widget, event):
        if event.type() == qt.QEvent.Paint:
            self.paint_times_s += (time.perf_counter(),)
        return False


def measure_latency_ms(action):
    """Call `action`, and return the times until the slice views are rendered and until the volume label is painted.

    The second time is NaN if the label does not change.
    """
    volume_label = get_panel().results_section.ui.volume
    recorder = PaintEventRecorder()
    volume_label.installEventFilter(recorder)
    previous_text = volume_label.text
    start_s = time.perf_counter()
    action()
    slicer.app.processEvents()
    for view_name in ("Red", "Green", "Yellow"):
        slicer.app.layoutManager().sliceWidget(view_name).sliceView().forceRender()
    rendered_s = time.perf_counter()
    volume_label.removeEventFilter(recorder)
    painted_s = recorder.paint_times_s[0] if recorder.paint_times_s and volume_label.text != previous_text else np.nan
    return 1000 * (np.array([rendered_s, painted_s]) - start_s)


def print_latency(title, latencies_ms):
    """Print under `title` the medians of `latencies_ms`, which are single times or results of `measure_latency_ms`."""
    columns = [column[np.isfinite(column)] for column in np.reshape(latencies_ms, (len(latencies_ms), -1)).T]
    medians = [f"{np.median(column):.0f} ms" for column in columns if column.size]
    print(f"  {title}:", "; volume label ".join(medians), flush=True)


def measure_latency_after_idle_ms(action):
    """Wait for deferred updates and background I/O, then return `measure_latency_ms` of `action`."""
    run_event_loop(0.6)
    wait_until(lambda: not (session := get_panel().context.reading_session) or not session.background_store.is_busy)
    return measure_latency_ms(action)


def measure_control_point_drag(index):
    """Return the latencies of releasing the axial control point `index`, moved 10% of the way to the center."""
    node = get_panel().contour_section.spline_tool.curves["Red"].node
    points = slicer.util.arrayFromMarkupsControlPoints(node)
    node.SetNthControlPointPositionWorld(index, *(points[index] + 0.1 * (points.mean(axis=0) - points[index])))
    previous_case = get_workspace().case
    latencies_ms = measure_latency_after_idle_ms(lambda: node.InvokeEvent(node.PointEndInteractionEvent))
    assert get_workspace().case.delineation is not previous_case.delineation
    return latencies_ms


def measure_threshold_change(high_hu):
    """Return the latencies of setting the upper HU threshold to `high_hu`."""
    latencies_ms = measure_latency_after_idle_ms(
        lambda: get_panel().threshold_section.ui.range.setValues(-190, high_hu)
    )
    assert get_workspace().case.delineation.window.high == high_hu
    assert get_displayed_volume_ml() > 0
    return latencies_ms


def measure_stroke(arc_index):
    """Return the latencies of releasing a stroke 2.5 to 5.5 mm inside arc `arc_index` of the contour's five."""
    curve = get_panel().contour_section.spline_tool.curves["Red"]
    curve_points = slicer.util.arrayFromMarkupsCurvePoints(curve.node, world=True)
    arc_points = np.array_split(curve_points, 5)[arc_index]
    center = curve_points.mean(axis=0)
    depths_mm = 2.5 + 3 * np.sin(np.linspace(0, np.pi, len(arc_points)))[:, None]
    inward_offsets = center - arc_points
    arc_points = arc_points + depths_mm * inward_offsets / np.linalg.norm(inward_offsets, axis=1, keepdims=True)
    assert curve.begin_gesture(arc_points[0], 1)
    for point in arc_points[1:]:
        curve.extend_gesture(point)
    previous_case = get_workspace().case
    latencies_ms = measure_latency_after_idle_ms(curve.end_gesture)
    assert get_workspace().case.delineation is not previous_case.delineation
    return latencies_ms


def measure_flush_after_edit():
    """Return the latencies of the updates that an edit defers: the flags, thickness, mosaic and map."""
    measure_control_point_drag(3)
    return measure_latency_ms(get_workspace().flush_edits)


def measure_report_export():
    """Return the milliseconds until the report of the open case is ready to open."""
    export_menu = get_panel().results_section.export_menu
    opened_paths = []
    start_s = time.perf_counter()
    export_menu.open_report = opened_paths.append
    export_menu.show_report()
    wait_until(lambda: opened_paths)
    return 1000 * (time.perf_counter() - start_s)


def measure_segment_editor_baseline(volume_node, segmentation_node):
    """Return the latencies of Slicer's Threshold effect followed by Segment Statistics on the resulting segment.

    The effect is applied to `volume_node`, within the pericardium of `segmentation_node`.
    """
    baseline_node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    baseline_node.CreateDefaultDisplayNodes()
    baseline_node.SetReferenceImageGeometryParameterFromVolumeNode(volume_node)
    baseline_node.GetSegmentation().CopySegmentFromSegmentation(segmentation_node.GetSegmentation(), "Pericardium")
    baseline_node.GetDisplayNode().SetSegmentVisibility("Pericardium", False)
    fat_segment_id = baseline_node.GetSegmentation().AddEmptySegment("fat")
    editor_node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
    editor = slicer.qMRMLSegmentEditorWidget()
    editor.setMRMLScene(slicer.mrmlScene)
    editor.setMRMLSegmentEditorNode(editor_node)
    editor.setSegmentationNode(baseline_node)
    editor.setSourceVolumeNode(volume_node)
    editor.setCurrentSegmentID(fat_segment_id)
    editor_node.SetMaskSegmentID("Pericardium")
    editor_node.SetMaskMode(baseline_node.EditAllowedInsideSingleSegment)
    editor_node.SetOverwriteMode(editor_node.OverwriteNone)
    statistics = SegmentStatistics.SegmentStatisticsLogic()
    for name, value in (
        ("Segmentation", baseline_node.GetID()),
        ("ScalarVolume", volume_node.GetID()),
        ("ClosedSurfaceSegmentStatisticsPlugin.enabled", "False"),
    ):
        statistics.getParameterNode().SetParameter(name, value)

    def threshold_and_measure(high_hu):
        editor.setActiveEffectByName("Threshold")
        editor.activeEffect().setParameter("MinimumThreshold", -190)
        editor.activeEffect().setParameter("MaximumThreshold", high_hu)
        editor.activeEffect().self().onApply()
        statistics.computeStatistics()

    times_ms = [measure_latency_ms(partial(threshold_and_measure, high_hu)) for high_hu in (-35, -40, -45)]
    assert statistics.getStatistics()[fat_segment_id, "ScalarVolumeSegmentStatisticsPlugin.volume_cm3"] > 10
    editor.setSegmentationNode(None)
    editor.setMRMLScene(None)
    slicer.mrmlScene.RemoveNode(baseline_node)
    return times_ms


def run_analysis_benchmark():
    """Time the analysis buttons, and editing with the planes and the level set enabled."""
    ui = get_panel().analysis_section.ui
    for title, button in (
        ("showing the planes", ui.planes),
        ("confirming the planes", ui.confirm),
        ("reslicing the views", ui.reslice),
    ):
        print_latency(title, [measure_latency_after_idle_ms(button.click)])
    ui.reslice.click()
    for title, button in (("area plot", ui.areas), ("thickness in 3D", ui.thickness), ("level set", ui.levelSet)):
        print_latency(title, [measure_latency_after_idle_ms(button.click)])
    ui.areas.click()
    ui.thickness.click()
    get_panel().context.select_tool("spline")
    print_latency(
        "control point, with planes and level set", [measure_control_point_drag(index) for index in range(1, 12)]
    )
    print_latency(
        "slider, with planes and level set", [measure_threshold_change(high_hu) for high_hu in (-35, -40, -30)]
    )
    get_panel().context.select_tool("")
    ui.levelSet.click()
    ui.removePlanes.click()


def run_body_fat_benchmark(size_name):
    """Time the Body Fat module on the abdominal case of `size_name`, which is "small" or "large"."""
    MODULE_UNDER_TEST[0] = "BodyFat"
    slicer.util.selectModule("BodyFat")
    print_latency("opening an abdominal case", [measure_list_opening(WORK_DIRECTORY / f"{size_name}-abdomen")])
    print_latency(
        "moving a limit",
        [
            measure_latency_after_idle_ms(get_panel().edit_section.ui.setUpper.click),
            measure_latency_after_idle_ms(get_panel().edit_section.ui.undo.click),
        ],
    )
    get_panel().list_section.close()
    MODULE_UNDER_TEST[0] = "EpicardialFat"
    slicer.util.selectModule("EpicardialFat")


def scroll_axial_view():
    """Move the axial view by 3 mm."""
    slice_node = get_slice_node()
    slice_node.SetSliceOffset(slice_node.GetSliceOffset() + 3)


def run_editing_benchmark(scan_path):
    """Time segmenting and editing the scan at `scan_path`."""
    volume_node = slicer.util.loadVolume(str(scan_path))
    run_event_loop()
    for title in ("Segment, first time", "Segment, again"):
        previous_case = get_workspace().case
        start_s = time.perf_counter()
        get_panel().segment_section.start_segmentation()
        wait_until(lambda previous_case=previous_case: get_workspace().case is not previous_case, timeout_s=120)
        print_latency(title, [1000 * (time.perf_counter() - start_s)])
    print_latency(
        "rendering the views only", [measure_latency_after_idle_ms(get_slice_node().Modified) for _ in range(3)]
    )
    print_latency("slider", [measure_threshold_change(high_hu) for high_hu in (-35, -40, -45, -50, -30)])
    get_panel().context.select_tool("spline")
    print_latency("control point", [measure_control_point_drag(index) for index in range(0, 10, 2)])
    print_latency("stroke", [measure_stroke(arc_index) for arc_index in range(5)])
    print_latency("flags, mosaic and map, deferred after an edit", [measure_flush_after_edit() for _ in range(3)])
    for title, shortcut in (
        ("undo", "Ctrl+Z"),
        ("next review point", "U"),
        ("outline only", "O"),
        ("hiding the overlays", "H"),
    ):
        print_latency(
            title, [measure_latency_after_idle_ms(get_panel().context.shortcut_actions[shortcut]) for _ in range(4)]
        )
    print_latency("report of the case", [measure_report_export() for _ in range(3)])
    print_latency("scrolling with the spline", [measure_latency_after_idle_ms(scroll_axial_view) for _ in range(3)])
    get_panel().context.select_tool("")
    run_analysis_benchmark()
    print_latency(
        "Threshold and Segment Statistics",
        measure_segment_editor_baseline(volume_node, get_workspace().nodes.segmentation),
    )
    slicer.mrmlScene.Clear()
    get_panel().context.worker.stop_process()


def measure_list_opening(results_directory):
    """Return the milliseconds until the reading list in `results_directory` displays a case."""
    start_s = time.perf_counter()
    get_panel().list_section.open_list(results_directory)
    wait_until(lambda: get_panel().context.reading_session and get_workspace().case, timeout_s=120)
    return 1000 * (time.perf_counter() - start_s)


def measure_case_switch(shortcut):
    """Return the milliseconds until the views show the case to which `shortcut` navigates."""
    wait_until(lambda: get_panel().results_section.decision_controller.has_min_display_time_elapsed)
    previous_id = get_workspace().case.record.case_id
    render_latency_ms, _ = measure_latency_after_idle_ms(get_panel().context.shortcut_actions[shortcut])
    assert get_workspace().case.record.case_id != previous_id
    return render_latency_ms


def run_navigation_benchmark(results_directory, scan_paths):
    """Time navigating the list in `results_directory`, and for comparison Slicer loading its `scan_paths`."""
    print_latency(
        "Slicer loading the scan only",
        [measure_latency_ms(partial(slicer.util.loadVolume, str(path))) for path in scan_paths[1:]],
    )
    slicer.mrmlScene.Clear()
    measure_list_opening(results_directory)
    print_latency("Accept and next", [measure_case_switch("A") for _ in scan_paths[1:]])
    print_latency("Previous, which is not prefetched", [measure_case_switch("Shift+N") for _ in scan_paths[1:]])
    get_panel().list_section.close()


def run_large_list_benchmark():
    """Extend the six small cases to 10,000 with hard links, and time the reading list."""
    results_directory = WORK_DIRECTORY / "small-results"
    for index in range(10_000 - 6):
        case_directory = results_directory / f"copy{index:04}"
        case_directory.mkdir()
        for path in (results_directory / "ca06").iterdir():
            os.link(path, case_directory / path.name)
    print_latency("opening", [measure_list_opening(results_directory)])
    print_latency("Accept and next", [measure_case_switch("A") for _ in range(5)])
    ui = get_panel().list_section.ui
    print_latency(
        "sorting",
        [measure_latency_after_idle_ms(partial(ui.cases.header().setSortIndicator, column, 0)) for column in (2, 3, 0)],
    )
    print_latency(
        "searching",
        [measure_latency_after_idle_ms(partial(ui.search.setText, text)) for text in ("copy1", "copy12", "")],
    )
    scrollbar = get_panel().list_section.ui.cases.verticalScrollBar()
    print_latency("scrolling", [measure_latency_ms(partial(scrollbar.setValue, row)) for row in np.arange(1, 6) * 1500])
    get_panel().list_section.close()


def run_all_benchmarks():
    """Run the benchmarks on the small scans, the large scans and the large list."""
    print("VTK threading:", vtk.vtkSMPTools.GetBackend())
    for size_name, scan_paths in (
        ("small", sorted(DATA_DIRECTORY.glob("calcium/ct/*"))[:6]),
        ("large", sorted(WORK_DIRECTORY.glob("large/*"))),
    ):
        print(size_name, flush=True)
        run_editing_benchmark(scan_paths[0])
        run_navigation_benchmark(WORK_DIRECTORY / f"{size_name}-results", scan_paths)
        run_body_fat_benchmark(size_name)
    print("10,000 cases", flush=True)
    run_large_list_benchmark()


run_scenario(run_all_benchmarks)
