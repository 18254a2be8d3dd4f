"""Fixtures for tests on a real MRML scene, which slicer-core provides without the desktop application."""

from types import SimpleNamespace

import pytest

slicer = pytest.importorskip("slicer", reason="needs slicer-core")


@pytest.fixture
def app(tmp_path):
    """Provide an MRML scene with three slice nodes and a workspace. Any VTK warning or error fails the test.

    `defer` queues a callback, and `process_events` runs the queue in place of Qt's event loop.
    """
    import vtk
    from EpicardialFatSlicer.scene.epicardial.workspace import EpicardialWorkspace

    vtk_log = vtk.vtkStringOutputWindow()
    vtk.vtkOutputWindow.SetInstance(vtk_log)

    scene = slicer.vtkMRMLScene()
    io_manager = slicer.vtkDataIOManager()
    cache_manager = slicer.vtkCacheManager()
    cache_manager.SetRemoteCacheDirectory(str(tmp_path / "cache"))
    io_manager.SetCacheManager(cache_manager)
    scene.SetDataIOManager(io_manager)

    application_logic = slicer.vtkMRMLApplicationLogic()
    application_logic.SetMRMLScene(scene)
    markups_logic = slicer.vtkSlicerMarkupsLogic()
    segmentations_logic = slicer.vtkSlicerSegmentationsModuleLogic()
    color_logic = slicer.vtkMRMLColorLogic()
    for module_logic in (markups_logic, segmentations_logic, color_logic):
        module_logic.SetMRMLApplicationLogic(application_logic)
        module_logic.SetMRMLScene(scene)
    color_logic.AddDefaultColorNodes()

    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    slice_nodes = {}
    for view_name, orientation in (("Red", "Axial"), ("Green", "Coronal"), ("Yellow", "Sagittal")):
        slice_node = scene.CreateNodeByClass("vtkMRMLSliceNode")
        slice_node.UnRegister(None)
        slice_node.SetLayoutName(view_name)
        slice_node.SetOrientation(orientation)
        slice_nodes[view_name] = scene.AddNode(slice_node)

    callback_queue = []

    def process_events():
        while callback_queue:
            callback_queue.pop(0)()

    workspace = EpicardialWorkspace(scene, callback_queue.append)
    yield SimpleNamespace(
        scene=scene,
        slice_nodes=slice_nodes,
        workspace=workspace,
        defer=callback_queue.append,
        process_events=process_events,
        get_fat_volume_ml=lambda: workspace.case.record.measurements.eat_volume_ml,
    )
    workspace.close()
    assert not vtk_log.GetOutput()


@pytest.fixture
def measured_app(app, phantom_case):
    """Provide `app` with `phantom_case` open. Its CT is in `volume_node`."""
    from EpicardialFatSlicer.scene.common.views import center_views_on_heart
    from EpicardialFatSlicer.scene.common.volumes import add_volume_node

    from EpicardialFatLib.images.geometry.volume import Volume
    from EpicardialFatLib.images.scan import Scan

    ct = phantom_case.scan.ct
    app.volume_node = add_volume_node(app.scene, Scan(Volume(ct.voxels.copy(), ct.grid)), "phantom")
    app.workspace.open_case(phantom_case, app.volume_node)
    center_views_on_heart(app.volume_node, phantom_case)
    app.process_events()
    return app
