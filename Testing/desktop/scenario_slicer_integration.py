"""Integration with Slicer: manual contours, imported segments, the DICOM database, node deletion and module reload."""

import numpy as np
import slicer
import vtk
from DICOMLib import DICOMUtils
from driver import (
    DATA_DIRECTORY,
    WORK_DIRECTORY,
    click_widget,
    create_directory_selector,
    get_displayed_volume_ml,
    get_panel,
    get_session,
    get_slice_node,
    get_workspace,
    handle_next_dialog,
    move_mouse_to,
    press_keys,
    run_event_loop,
    run_scenario,
    run_segmentation,
    run_xdotool,
    save_screenshot,
    wait_until,
)


def check_manual_contour():
    volume = slicer.util.loadVolume(str(DATA_DIRECTORY / "calcium/ct/ca03.nii.gz"))
    run_event_loop(0.5)
    for height_mm in (30, 90):
        get_slice_node().SetSliceOffset(height_mm)
        press_keys("d")
        for angle in np.arange(6) * np.pi / 3:
            move_mouse_to((-76 + 45 * np.cos(angle), -76 + 45 * np.sin(angle), height_mm))
            run_xdotool("click", 1)
        save_screenshot("draw")
        press_keys("d")
        wait_until(lambda: get_panel().context.active_tool == "spline")
    cylinder_ml = np.pi * 45**2 * 63 / 1000
    assert abs(get_workspace().case.record.measurements.pericardium_volume_ml / cylinder_ml - 1) < 0.05
    return volume


def check_segment_import(volume):
    external_segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Other tool")
    sphere = vtk.vtkSphereSource(center=(-76, -76, 60), radius=40, phi_resolution=60, theta_resolution=60)
    sphere.Update()
    external_segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    segment_id = external_segmentation.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "pericardium")
    options_ui = get_panel().options_section.ui
    get_panel().advanced_ui.section.collapsed = False
    get_panel().advanced_ui.tabs.currentIndex = 1
    options_ui.existing.setCurrentNode(external_segmentation)
    options_ui.existing.setCurrentSegmentID(segment_id)
    click_widget(options_ui.useExisting)
    assert abs(get_workspace().case.record.measurements.pericardium_volume_ml / 268.1 - 1) < 0.02
    get_panel().advanced_ui.section.collapsed = True
    slicer.mrmlScene.RemoveNode(external_segmentation)


def check_dicom_database():
    with DICOMUtils.TemporaryDICOMDatabase(str(WORK_DIRECTORY / "database")) as database:
        DICOMUtils.importDicom(str(WORK_DIRECTORY / "dicom"), database)
        measurements_by_patient = {}
        for patient in database.patients():
            if database.nameForPatient(patient) == "with-a-gap":
                continue
            (node_id,) = DICOMUtils.loadPatientByUID(patient)
            get_panel().segment_section.ui.volume.setCurrentNodeID(node_id)
            run_event_loop()
            assert get_workspace().case is None
            assert not get_panel().results_section.ui.heightCm.text
            run_segmentation()
            record = get_workspace().case.record
            assert record.body.bsa_m2 == 2
            assert record.case_id.startswith(record.scan.patient_id + "_20240131_")
            measurements_by_patient[record.scan.patient_id] = record.measurements
            if record.scan.patient_id == "straight":  # Every export also works without a reading list.
                get_panel().results_section.export_menu.export_format("dicom", WORK_DIRECTORY / "single")
                wait_until(lambda: not get_panel().context.worker.activity)
                assert len(list(WORK_DIRECTORY.glob("single/straight*.dcm"))) == 2, get_panel().context.error_message
        print(
            {
                name: (result.eat_volume_ml, result.pericardium_volume_ml)
                for name, result in measurements_by_patient.items()
            }
        )
        assert (
            abs(measurements_by_patient["tilted"].eat_volume_ml / measurements_by_patient["straight"].eat_volume_ml - 1)
            < 0.05
        )

        def select_all_series(dialog):
            save_screenshot("database")
            handle_next_dialog(create_directory_selector(WORK_DIRECTORY / "from database"))
            dialog.accept()

        (WORK_DIRECTORY / "from database").mkdir()
        handle_next_dialog(select_all_series)
        click_widget(get_panel().list_section.ui.openDatabase)
        wait_until(lambda: get_session() and get_workspace().case)
        assert abs(get_displayed_volume_ml() - measurements_by_patient["straight"].eat_volume_ml) < 0.051
        wait_until(lambda: all(entry.record for entry in get_session().reading_list.entries.values()))
        get_panel().results_section.export_menu.export_format("dicom", WORK_DIRECTORY / "export")
        wait_until(lambda: not get_panel().context.worker.activity)
        assert len(list(WORK_DIRECTORY.glob("export/straight*.dcm"))) == 2
        press_keys("n")
        wait_until(lambda: get_workspace().case and get_workspace().case.record.scan.patient_id == "tilted")
        assert abs(get_displayed_volume_ml() / measurements_by_patient["straight"].eat_volume_ml - 1) < 0.05
        press_keys("n")
        wait_until(lambda: "missing slices" in get_panel().results_section.ui.flags.text)
        assert not slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode().GetBackgroundVolumeID()
        save_screenshot("failed")
        click_widget(get_panel().list_section.ui.closeList)


def check_reload_and_cleanup(volume):
    get_panel().segment_section.ui.volume.setCurrentNode(volume)
    wait_until(lambda: get_workspace().volume is volume)
    before_ml = get_displayed_volume_ml()
    press_keys("s")
    click_widget(get_panel().threshold_section.ui.plot)
    previous_panel = get_panel()
    slicer.util.reloadScriptedModule("EpicardialFat")
    run_event_loop(0.5)
    assert get_panel() is not previous_panel
    assert get_displayed_volume_ml() == before_ml
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
    assert not slicer.util.getNodesByClass("vtkMRMLPlotChartNode")
    move_mouse_to((-76, -76, 60))
    press_keys("e")
    assert get_panel().context.active_tool == "paint"
    assert previous_panel.context.active_tool == ""
    slicer.mrmlScene.RemoveNode(volume)
    wait_until(lambda: get_workspace().volume is not volume)
    assert previous_panel.context.workspace.volume is None
    slicer.util.selectModule("Data")
    press_keys("s")
    assert get_panel().context.active_tool == ""
    slicer.util.selectModule("EpicardialFat")
    slicer.mrmlScene.Clear()
    run_event_loop()
    assert get_panel().results_section.ui.volume.text == "\u2013"
    assert not get_panel().segment_section.ui.segment.enabled


def run_steps():
    volume = check_manual_contour()
    check_segment_import(volume)
    check_dicom_database()
    check_reload_and_cleanup(volume)


run_scenario(run_steps)
