"""The chart of the fat area from base to apex, in the slice orientation of the first view."""

from typing import Any

import numpy as np
import vtk

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.segments import FAT
from EpicardialFatLib.fat.area_profile import AreaProfile, compute_area_profile
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask

from ..common.chart import Chart
from ..common.observers import ObserverGroup
from ..common.views import get_slice_nodes, get_view_plane, get_world_matrix
from ..common.volumes import transform_points


class AreaChart(Chart):
    def __init__(self, scene: Any) -> None:
        super().__init__(scene, "Epicardial fat by slice", {"Fat": FAT.color, "Slice in view": (220, 60, 60)})
        self.profile: AreaProfile | None = None
        self._view = get_slice_nodes(scene)[0]
        self._displayed_state: tuple[Case, Any] | None = None
        self._cached_mask = CroppedMask()
        self._observers = ObserverGroup()
        self._observers.add_observer(
            self._view,
            vtk.vtkCommand.ModifiedEvent,
            lambda: self.show_case(*self._displayed_state) if self._displayed_state else None,
        )

    def show_case(self, case: Case, volume: Any) -> None:
        """Plot the area profile of `case` on the node `volume`, and mark the displayed slice."""
        self._displayed_state = (case, volume)
        plane = get_view_plane(self._view, volume)
        fat_mask = case.segmentation.fat
        profile = self.profile
        if profile is None or fat_mask is not self._cached_mask or abs(profile.direction @ plane.normal) < 0.9999:
            profile = compute_area_profile(fat_mask, case.scan.ct.grid, plane.normal)
            self.profile = profile
            self._cached_mask = fat_mask
            self.plot_series("Fat", profile.distances_mm, profile.areas_cm2)
            self.set_ranges((0, max(1, profile.distances_mm[-1])), (0, 1.1 * max(1, profile.areas_cm2.max())))
        slice_distance_mm = (plane.origin_mm - profile.base_mm) @ profile.direction
        self.plot_series("Slice in view", np.full(2, slice_distance_mm), np.array([0, 1000]))

    def jump_to_distance(self, distance_mm: float) -> None:
        """Move the first view to the slice that is `distance_mm` from the base."""
        if self.profile and self._displayed_state:
            point_mm = self.profile.get_point_at(distance_mm)
            self._view.JumpSliceByOffsetting(*transform_points(get_world_matrix(self._displayed_state[1]), point_mm))

    def remove_nodes(self) -> None:
        self._observers.remove_observers()
        super().remove_nodes()
