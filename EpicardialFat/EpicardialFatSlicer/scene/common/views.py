"""Queries and navigation of the slice views.

In this module, `volume` is a volume node and `view` is a slice node.
"""

from typing import Any

import numpy as np

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.fat.regions import CardiacPlanes
from EpicardialFatLib.images.geometry.volume import Array, Grid, Volume
from EpicardialFatLib.pericardium.editing.view_plane import ViewPlane
from EpicardialFatLib.results.case import AnyCase

from .observers import batch_modifications
from .volumes import convert_matrix_to_array, convert_node_to_volume, get_rigid_lps_to_world, transform_points

VIEW_MARGIN_MM = 12
# On a denoised volume node, this attribute holds the ID of the original volume node.
DENOISED_SOURCE_ATTRIBUTE = "EpicardialFat.TreatedOf"


def get_slice_nodes(scene: Any) -> list[Any]:
    """Return the slice nodes of `scene`."""
    return list(scene.GetNodesByClass("vtkMRMLSliceNode"))


def get_world_matrix(volume: Any) -> Array:
    """Return the 4x4 matrix from the LPS of `volume` to world RAS. The volume's transform, if any, must be rigid."""
    matrix = get_rigid_lps_to_world(volume)
    assert matrix is not None
    return matrix


def get_view_plane(view: Any, volume: Any) -> ViewPlane:
    """Return the plane that `view` displays, in the LPS of `volume`."""
    slice_to_lps = np.linalg.solve(get_world_matrix(volume), convert_matrix_to_array(view.GetSliceToRAS()))
    return ViewPlane(slice_to_lps[:3, 3], slice_to_lps[:3, :2].T)


def get_displayed_volume(scene: Any) -> Any:
    """Return the background volume node of the first slice view in `scene`, or None."""
    composite = scene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    return composite and scene.GetNodeByID(composite.GetBackgroundVolumeID() or "")


def is_only_displayed_volume(scene: Any, volume: Any) -> bool:
    """Return whether the views of `scene` show `volume`, and none shows another as background or opaque foreground."""
    composites = list(scene.GetNodesByClass("vtkMRMLSliceCompositeNode"))
    displayed_ids = {composite.GetBackgroundVolumeID() for composite in composites} - {None}
    opaque_foreground_ids = (
        composite.GetForegroundVolumeID() for composite in composites if composite.GetForegroundOpacity() > 0.9
    )
    displayed_ids |= {
        node.GetAttribute(DENOISED_SOURCE_ATTRIBUTE) or node.GetID()
        for node in map(scene.GetNodeByID, filter(None, opaque_foreground_ids))
        if node
    }
    return not composites or displayed_ids == {volume.GetID()}


def get_hu_at_point(volume: Any, ct: Volume, world_mm: Array) -> int | None:
    """Return the value of `ct`, the image of `volume`, at the world position `world_mm`, or None outside the image."""
    index = np.rint(ct.grid.to_index(transform_points(np.linalg.inv(get_world_matrix(volume)), world_mm))).astype(int)
    return int(ct.voxels[tuple(index)]) if ((index >= 0) & (index < ct.grid.shape)).all() else None


def show_volume(scene: Any, volume: Any) -> None:
    """Make `volume` the background of every view in `scene`, and hide opaque foregrounds. None clears the views."""
    for composite in scene.GetNodesByClass("vtkMRMLSliceCompositeNode"):
        composite.SetBackgroundVolumeID(volume and volume.GetID())
        foreground = scene.GetNodeByID(composite.GetForegroundVolumeID() or "")
        if (
            foreground
            and composite.GetForegroundOpacity() > 0.9
            and not foreground.GetAttribute(DENOISED_SOURCE_ATTRIBUTE)
        ):
            composite.SetForegroundOpacity(0)


def set_foreground_volume(scene: Any, volume: Any) -> None:
    """Blend `volume` over every view of `scene`, or remove the foreground if it is None."""
    for composite in scene.GetNodesByClass("vtkMRMLSliceCompositeNode"):
        composite.SetForegroundVolumeID(volume and volume.GetID())
        composite.SetForegroundOpacity(0.45 if volume else 0)


def center_views_on_grid(volume: Any, grid: Grid) -> None:
    """Show `volume`, align the views with its slices, and center and zoom them on its subregion `grid`."""
    show_volume(volume.GetScene(), volume)
    for view in get_slice_nodes(volume.GetScene()):
        if get_view_plane(view, volume).find_slice(grid) is None:
            view.RotateToVolumePlane(volume)
    jump_to_point(volume, grid.to_lps(np.array(grid.shape) // 2))
    fit_views_to_grid(volume, grid)


def fit_views_to_grid(volume: Any, grid: Grid) -> None:
    """Zoom and pan each view to fit the subregion `grid` of `volume`, without changing its slice."""
    center_mm = grid.to_lps((np.array(grid.shape) - 1) / 2)
    for view in get_slice_nodes(volume.GetScene()):
        plane = get_view_plane(view, volume)
        size_mm = np.abs(plane.axes @ grid.steps_mm) @ grid.shape + 2 * VIEW_MARGIN_MM
        size_px = np.array(view.GetDimensions()[:2]).clip(min=1)
        with batch_modifications(view):
            view.SetXYZOrigin(0, 0, 0)
            view.SetFieldOfView(*(size_px * (size_mm / size_px).max()), view.GetFieldOfView()[2])
            view.JumpSliceByCentering(
                *transform_points(get_world_matrix(volume), plane.to_lps(plane.from_lps(center_mm)))
            )


def get_heart_grid(case: Case) -> Grid:
    """Return the grid of `case` cropped to the pericardium, or the whole grid if there is no pericardium."""
    grid = case.scan.ct.grid
    pericardium_mask = case.segmentation.pericardium
    return grid.crop_to_box(pericardium_mask.box) if pericardium_mask else grid


def center_views_on_heart(volume: Any, case: Case) -> None:
    """Show `volume`, and center the views on the pericardium of `case`."""
    center_views_on_grid(volume, get_heart_grid(case))


def align_views_to_cardiac_axes(volume: Any, planes: CardiacPlanes) -> None:
    """Orient the views of `volume` to the cardiac axes of `planes`.

    The first view shows the short axis, parallel to the atrioventricular plane, and the next two show long axes.
    """
    views = get_slice_nodes(volume.GetScene())[:3]
    matrix = get_world_matrix(volume)
    to_apex, to_left = np.array([planes.to_apex, planes.to_left]) @ matrix[:3, :3].T
    to_left = (to_left - to_apex * (to_apex @ to_left)) / np.linalg.norm(np.cross(to_apex, to_left))
    to_inferior = np.cross(to_apex, to_left)
    to_inferior *= -np.sign(to_inferior[2])
    # The views intersect in the left ventricle.
    center_mm = transform_points(matrix, np.array(planes.septum_mm)) + 20 * to_left - 10 * to_apex
    # The columns are the screen's right, the screen's up and the normal. The short axis is viewed from the apex.
    for view, axes in zip(
        views,
        ((to_left, -to_inferior, -to_apex), (to_left, to_apex, -to_inferior), (to_apex, -to_inferior, to_left)),
        strict=False,
    ):
        pose = np.eye(4)
        pose[:3] = np.column_stack([*axes, center_mm])
        view.GetSliceToRAS().DeepCopy(pose.ravel().tolist())
        view.UpdateMatrices()


def reset_view_orientations(scene: Any) -> None:
    """Restore the default orientations of the first three views of `scene`."""
    for view in get_slice_nodes(scene)[:3]:
        view.SetOrientationToDefault()


def _find_axial_views(volume: Any, case: AnyCase) -> list[tuple[Any, int]]:
    """Return (view, slice index) for each view that is parallel to the scan's axial slices, visible views first."""
    view_slices = (
        (view, get_view_plane(view, volume).find_slice(case.scan.ct.grid))
        for view in get_slice_nodes(volume.GetScene())
    )
    axial_views = [(view, view_slice[1]) for view, view_slice in view_slices if view_slice and view_slice[0] == 0]
    return sorted(axial_views, key=lambda pair: not pair[0].IsMappedInLayout())


def get_displayed_slice_index(volume: Any, case: AnyCase) -> int:
    """Return the index of the displayed axial slice of `case` on `volume`. Raise `InputError` if no view is axial."""
    for _view, index in _find_axial_views(volume, case):
        return index
    raise InputError("No view shows the scan's axial slices.")


def jump_to_point(volume: Any, lps_mm: Array, views: list[Any] | None = None) -> None:
    """Move `views`, by default all, to the center of the voxel of `volume` that contains `lps_mm`.

    Between two slices, a view would interpolate both images under the contour of one.
    """
    grid = convert_node_to_volume(volume).grid
    world_mm = transform_points(get_world_matrix(volume), grid.to_lps(np.rint(grid.to_index(lps_mm))))
    for view in get_slice_nodes(volume.GetScene()) if views is None else views:
        view.JumpSliceByOffsetting(*world_mm)


def find_views_crossing_surface(volume: Any, surface_normal: Array) -> list[Any]:
    """Return the first view of `volume`, and the others that are not nearly tangent to a surface.

    `surface_normal` is the normal of that surface in LPS, of any length.
    """
    first_view, *other_views = get_slice_nodes(volume.GetScene())
    max_projection = 0.7 * np.linalg.norm(surface_normal)
    return [
        first_view,
        *(view for view in other_views if abs(get_view_plane(view, volume).normal @ surface_normal) < max_projection),
    ]


def jump_to_slice(volume: Any, case: AnyCase, slice_index: int) -> None:
    """Move the axial views to the slice `slice_index` of `case` on `volume`."""
    world_mm = transform_points(get_world_matrix(volume), case.scan.ct.grid.to_lps([slice_index, 0, 0]))
    for view, _ in _find_axial_views(volume, case):
        view.JumpSliceByOffsetting(*world_mm)
