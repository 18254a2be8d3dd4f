"""Tests of the view guard and the window/level controller."""

from dataclasses import replace

import pytest
from EpicardialFatSlicer.scene.common.view_guard import ViewGuard
from EpicardialFatSlicer.scene.common.volumes import add_volume_node
from EpicardialFatSlicer.scene.common.window_level import DEFAULT_DISPLAY_RANGES_HU, WindowLevelController

from EpicardialFatLib.errors import InputError


@pytest.mark.parametrize("layer", ["Background", "Foreground"])
def test_another_volume_in_one_view_hides_the_case_and_blocks_edits_and_decisions(measured_app, phantom, layer):
    workspace = measured_app.workspace
    composite_nodes = [measured_app.scene.AddNewNodeByClass("vtkMRMLSliceCompositeNode") for _ in range(2)]
    workspace.center_views()
    guard = ViewGuard(workspace, measured_app.defer)
    display_node = workspace.nodes.segmentation.GetDisplayNode()
    other_volume_node = add_volume_node(measured_app.scene, phantom.scan, "other")
    getattr(composite_nodes[1], f"Set{layer}VolumeID")(other_volume_node.GetID())
    composite_nodes[1].SetForegroundOpacity(1)
    measured_app.process_events()
    assert not workspace.is_in_view
    assert not display_node.GetVisibility()
    with pytest.raises(InputError, match="views"):
        workspace.record_decision("accepted")
    with pytest.raises(InputError, match="views"):
        workspace.apply_edit(lambda case: replace(case.delineation, upper_slice=40))
    workspace.center_views()
    measured_app.process_events()
    assert workspace.is_in_view
    assert display_node.GetVisibility()
    assert not workspace.can_undo
    guard.close()


def test_window_level_is_stored_separately_for_contrast_and_noncontrast_scans(measured_app, phantom_case):
    settings = {}
    display_node = measured_app.volume_node.GetDisplayNode()
    controller = WindowLevelController(measured_app.workspace, settings.get, settings.__setitem__)

    def open_case_and_get_range(contrast):
        measured_app.workspace.open_case(replace(phantom_case, record=replace(phantom_case.record, contrast=contrast)))
        return display_node.GetWindowLevelMin(), display_node.GetWindowLevelMax()

    assert open_case_and_get_range(contrast=False) == DEFAULT_DISPLAY_RANGES_HU["plain"]
    display_node.SetWindowLevelMinMax(-180, 60)
    assert open_case_and_get_range(contrast=True) == DEFAULT_DISPLAY_RANGES_HU["contrast"]
    assert open_case_and_get_range(contrast=False) == (-180, 60)
    controller.reset_window_level()
    assert open_case_and_get_range(contrast=False) == DEFAULT_DISPLAY_RANGES_HU["plain"]
    controller.close()
