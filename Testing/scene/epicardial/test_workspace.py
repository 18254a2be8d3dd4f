"""Tests that the workspace keeps the case and its MRML nodes consistent."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk
from EpicardialFatSlicer.scene.common.observers import remove_node
from EpicardialFatSlicer.scene.common.segments import read_segment
from EpicardialFatSlicer.scene.common.volumes import (
    add_hardened_copy,
    add_volume_node,
    convert_node_to_scan,
    create_ijk_to_ras_matrix,
)
from support import write_volume
from vtk.util import numpy_support

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.cases.segments import FAT, PERICARDIUM
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.fat.window import HuWindow
from EpicardialFatLib.images.geometry.volume import Grid

MUSCLE_BOX = np.s_[33:35, 95:105, 95:105]
OUTSIDE_FAT_BOX = np.s_[20:23, 55:75, 90:130]
PHANTOM_VOXEL_ML = 0.0025


def read_case_segment(app, segment_type):
    workspace = app.workspace
    return read_segment(workspace.nodes.segmentation, segment_type.id, workspace.case.scan.ct.grid, workspace.volume)


def paint_segment(app, segment_type, box, *, erase=False):
    """Paint or `erase` `box` in `segment_type` through the Segment Editor's logic, in its default overwrite mode."""
    case_nodes = app.workspace.nodes
    editor_node = app.scene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
    app.process_events()
    editor_logic = slicer.vtkSlicerSegmentEditorLogic()
    editor_logic.SetMRMLScene(app.scene)
    editor_logic.SetSegmentEditorNode(editor_node)
    editor_logic.SetSegmentationNode(case_nodes.segmentation)
    editor_logic.SetSourceVolumeNode(case_nodes.volume)
    editor_logic.SetCurrentSegmentID(segment_type.id)
    grid = app.workspace.case.scan.ct.grid
    brush = slicer.vtkOrientedImageData()
    voxels = np.zeros(grid.shape, np.uint8)
    voxels[box] = 1
    brush.SetDimensions(grid.shape[::-1])
    brush.SetImageToWorldMatrix(create_ijk_to_ras_matrix(grid))
    brush.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.ravel(), deep=True))
    mode = editor_logic.ModificationModeRemove if erase else editor_logic.ModificationModeAdd
    editor_logic.ModifySegmentByLabelmap(
        case_nodes.segmentation, segment_type.id, brush, mode, [0, -1] * 3, False, False
    )
    app.process_events()
    editor_logic.SetSegmentationNode(None)
    assert editor_node.GetOverwriteMode() == editor_node.OverwriteAllSegments


def set_threshold(app, low_hu, high_hu, **options):
    app.workspace.apply_edit(lambda case: replace(case.delineation, window=HuWindow(low_hu, high_hu)), **options)


def apply_transform(app, configure_transform):
    """Place the volume under a linear transform, which `configure_transform` receives as a `vtkTransform`."""
    transform = vtk.vtkTransform()
    configure_transform(transform)
    transform_node = app.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform_node.SetMatrixTransformToParent(transform.GetMatrix())
    app.volume_node.SetAndObserveTransformNodeID(transform_node.GetID())
    app.process_events()


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "ASL"])
def test_segments_contain_the_measured_voxels(app, phantom, phantom_case, tmp_path, orientation):
    volume_node = app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    storage_node = app.scene.AddNewNodeByClass("vtkMRMLVolumeArchetypeStorageNode")
    storage_node.SetFileName(str(write_volume(tmp_path / "ct.nrrd", phantom.scan.ct, orientation)))
    assert storage_node.ReadData(volume_node)
    app.workspace.open_case(
        measure_scan(convert_node_to_scan(volume_node), pericardium=phantom.pericardium), volume_node
    )
    assert read_case_segment(app, FAT).count_voxels() == phantom_case.segmentation.fat.count_voxels()
    assert np.array_equal(read_case_segment(app, PERICARDIUM).mask, phantom.pericardium.mask)


def test_slicer_reads_the_saved_segmentation_with_names_and_terminology(measured_app, phantom_case, tmp_path):
    EpicardialStore(tmp_path).save_case(phantom_case)
    segmentation_node = measured_app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage_node = measured_app.scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage_node.SetFileName(str(tmp_path / "phantom/segmentation.seg.nrrd"))
    assert storage_node.ReadData(segmentation_node)
    fat_segment = segmentation_node.GetSegmentation().GetSegment(FAT.id)
    assert fat_segment.GetName() == "Epicardial fat"
    assert "248300009" in fat_segment.GetTerminology()
    assert np.allclose(fat_segment.GetColor(), np.divide(FAT.color, 255), atol=1e-3)
    fat_mask = read_segment(segmentation_node, FAT.id, phantom_case.scan.ct.grid, measured_app.volume_node)
    assert fat_mask.count_voxels() == phantom_case.segmentation.fat.count_voxels()


def test_painted_fat_persists_through_later_edits_and_erases_no_pericardium(measured_app, phantom):
    before_ml = measured_app.get_fat_volume_ml()
    paint_segment(measured_app, FAT, MUSCLE_BOX)
    assert measured_app.get_fat_volume_ml() == pytest.approx(before_ml + 0.5)
    assert read_case_segment(measured_app, PERICARDIUM).count_voxels() == phantom.pericardium.count_voxels()
    set_threshold(measured_app, -120, -70)
    paint_segment(measured_app, PERICARDIUM, OUTSIDE_FAT_BOX)
    assert read_case_segment(measured_app, FAT).to_array(phantom.scan.ct.grid.box)[MUSCLE_BOX].all()


def test_painting_the_pericardium_recomputes_the_fat_and_can_be_undone(measured_app):
    before_ml = measured_app.get_fat_volume_ml()
    paint_segment(measured_app, PERICARDIUM, np.s_[30:38], erase=True)
    reduced_ml = measured_app.get_fat_volume_ml()
    assert reduced_ml < 0.9 * before_ml
    assert read_case_segment(measured_app, FAT).count_voxels() * PHANTOM_VOXEL_ML == pytest.approx(reduced_ml)
    assert not measured_app.workspace.case.delineation.fat_erased
    measured_app.workspace.undo_edit()
    assert measured_app.get_fat_volume_ml() == before_ml
    measured_app.workspace.redo_edit()
    assert measured_app.get_fat_volume_ml() == reduced_ml


def test_a_slider_gesture_is_one_undo_step_and_clears_the_acceptance(measured_app):
    before_ml = measured_app.get_fat_volume_ml()
    measured_app.workspace.record_decision("accepted")
    for high_hu in (-40, -60, -90):
        set_threshold(measured_app, -190, high_hu, gesture_id="slider")
    assert measured_app.get_fat_volume_ml() < before_ml
    assert measured_app.workspace.case.record.review.decision == ""
    measured_app.workspace.undo_edit()
    assert measured_app.get_fat_volume_ml() == before_ml


def test_the_case_is_restored_from_a_saved_scene(measured_app, tmp_path):
    workspace = measured_app.workspace
    paint_segment(measured_app, FAT, MUSCLE_BOX)
    workspace.apply_edit(lambda case: replace(case.delineation, upper_slice=45, window=HuWindow(-150, -50)))
    workspace.set_body_size(BodySize(180, 80))
    workspace.record_decision("rejected", 'a "reason"; with <marks> & umlauts: ä')
    record = workspace.case.record
    assert measured_app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    measured_app.scene.Clear()
    measured_app.process_events()
    assert workspace.case is None
    assert workspace.volume is None
    assert measured_app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    workspace.select_volume(workspace.find_measured_volumes()[0])
    measured_app.process_events()
    assert workspace.case.record == record
    workspace.apply_edit(lambda case: replace(case.delineation, upper_slice=None))
    assert measured_app.get_fat_volume_ml() > record.measurements.eat_volume_ml + 5


def test_each_volume_keeps_its_own_case(measured_app, phantom):
    set_threshold(measured_app, -150, -50)
    first_nodes = measured_app.workspace.nodes
    measured_app.workspace.select_volume(add_volume_node(measured_app.scene, phantom.scan, "other"))
    assert measured_app.workspace.case is None
    assert not first_nodes.segmentation.GetDisplayNode().GetVisibility()
    measured_app.workspace.select_volume(measured_app.volume_node)
    assert measured_app.workspace.case.delineation.window == HuWindow(-150, -50)
    assert first_nodes.segmentation.GetDisplayNode().GetVisibility()


def test_a_sequence_frame_never_shows_the_mask_of_another_frame(measured_app, phantom):
    sequence = measured_app.scene.AddNewNodeByClass("vtkMRMLSequenceNode")
    sequence.SetDataNodeAtValue(measured_app.volume_node, "0")
    second_ct = replace(phantom.scan.ct, voxels=phantom.scan.ct.voxels + 1)
    second_frame = add_volume_node(measured_app.scene, replace(phantom.scan, stored_volume=second_ct), "1")
    sequence.SetDataNodeAtValue(second_frame, "1")
    sequences_logic = slicer.vtkSlicerSequencesLogic()
    sequences_logic.SetMRMLScene(measured_app.scene)
    browser = measured_app.scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.AddProxyNode(measured_app.volume_node, sequence, False)
    before_ml = measured_app.get_fat_volume_ml()
    browser.SetSelectedItemNumber(1)
    measured_app.process_events()
    assert measured_app.workspace.case is None
    browser.SetSelectedItemNumber(0)
    measured_app.process_events()
    assert measured_app.get_fat_volume_ml() == before_ml


def test_a_rigid_transform_moves_the_segments_and_preserves_the_measurement(measured_app):
    before_ml = measured_app.get_fat_volume_ml()
    apply_transform(measured_app, lambda transform: (transform.Translate(30, 5, -9), transform.RotateX(20)))
    assert (
        measured_app.workspace.nodes.segmentation.GetTransformNodeID() == measured_app.volume_node.GetTransformNodeID()
    )
    measured_app.volume_node.HardenTransform()
    measured_app.process_events()
    assert measured_app.get_fat_volume_ml() == pytest.approx(before_ml)
    assert read_case_segment(measured_app, FAT).count_voxels() * PHANTOM_VOXEL_ML == pytest.approx(before_ml)


def test_a_scaling_transform_closes_the_case_and_a_hardened_copy_can_be_measured(measured_app, phantom):
    before_ml = measured_app.get_fat_volume_ml()
    apply_transform(measured_app, lambda transform: transform.Scale(1, 1, 1.2))
    assert measured_app.workspace.case is None
    assert measured_app.workspace.error_message
    case = measure_scan(
        convert_node_to_scan(add_hardened_copy(measured_app.volume_node)), pericardium=phantom.pericardium
    )
    assert case.record.measurements.eat_volume_ml == pytest.approx(1.2 * before_ml)


def test_the_measurement_follows_a_corrected_spacing(measured_app):
    before_ml = measured_app.get_fat_volume_ml()
    measured_app.volume_node.SetSpacing(1, 1, 3)
    measured_app.process_events()
    assert measured_app.get_fat_volume_ml() == pytest.approx(before_ml * 3 / 2.5)
    assert not measured_app.workspace.case.record.review.corrected


def test_a_segment_is_resampled_to_another_grid(measured_app, phantom):
    fine_grid = Grid.create_axial((136, 200, 200), (1.25, 1, 1))
    resampled_mask = read_segment(
        measured_app.workspace.nodes.segmentation, PERICARDIUM.id, fine_grid, measured_app.volume_node
    )
    assert resampled_mask.count_voxels() == pytest.approx(2 * phantom.pericardium.count_voxels(), rel=0.01)


@pytest.mark.parametrize("node_attribute", ["volume", "segmentation", "node"])
def test_deleting_a_node_closes_the_case_and_leaves_no_orphan_nodes(measured_app, node_attribute):
    remove_node(getattr(measured_app.workspace.nodes, node_attribute))
    measured_app.process_events()
    assert measured_app.workspace.case is None
    for class_name in ("vtkMRMLSegmentationNode", "vtkMRMLScriptedModuleNode", "vtkMRMLSegmentationDisplayNode"):
        assert measured_app.scene.GetNumberOfNodesByClass(class_name) == 0


def test_a_deleted_segment_is_restored(measured_app, phantom_case):
    measured_app.workspace.nodes.segmentation.RemoveSegment(FAT.id)
    measured_app.process_events()
    assert read_case_segment(measured_app, FAT).count_voxels() == phantom_case.segmentation.fat.count_voxels()


def test_a_closed_workspace_has_no_observers(measured_app):
    segmentation = measured_app.workspace.nodes.segmentation
    measured_app.workspace.close()
    deferred_callbacks = []
    measured_app.workspace._defer = deferred_callbacks.append
    measured_app.volume_node.SetSpacing(2, 2, 2)
    segmentation.RemoveSegment(FAT.id)
    measured_app.scene.Clear()
    assert deferred_callbacks == []
