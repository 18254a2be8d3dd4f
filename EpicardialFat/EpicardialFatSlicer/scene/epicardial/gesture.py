"""Classification of a mouse drag near the contour: a pull across the contour, or a stroke along it."""

import numpy as np
from scipy.interpolate import Akima1DInterpolator

from EpicardialFatLib.images.geometry.volume import Array
from EpicardialFatLib.pericardium.editing.constraints import compute_falloff

MAX_START_DISTANCE_MM = 25  # The maximum distance from the contour at which a gesture can start.
MIN_STROKE_LENGTH_MM = 8


class Gesture:
    """The path of one mouse drag, in the 2D coordinates (mm) of a view's plane.

    A pull must have its `start_point` within `pick_tolerance_mm` of `contour`.
    """

    def __init__(self, contour: Array, start_point: Array, pick_tolerance_mm: float) -> None:
        self._contour = contour
        self.path = start_point[None]
        self.anchor_point = find_nearest_point(contour, start_point)
        self._starts_on_contour = bool(np.linalg.norm(self.anchor_point - start_point) <= pick_tolerance_mm)

    def append_point(self, point: Array) -> None:
        """Add the mouse position `point` to the path."""
        self.path = np.vstack([self.path, point])

    @property
    def gesture_type(self) -> str:
        """Either "pull" or "stroke", or an empty string for a click or a negligible movement."""
        distances_mm = np.linalg.norm(self.path[:, None] - self._contour, axis=-1)
        along_contour_mm = np.linalg.norm(self._contour[distances_mm.argmin(axis=1)] - self.anchor_point, axis=1).max()
        travel_mm = np.linalg.norm(self.path - self.path[0], axis=1).max()
        if travel_mm > MIN_STROKE_LENGTH_MM and along_contour_mm > max(
            MIN_STROKE_LENGTH_MM, 1.2 * distances_mm.min(axis=1).max()
        ):
            return "stroke"
        return "pull" if self._starts_on_contour and np.linalg.norm(self.path[-1] - self.path[0]) > 0.5 else ""

    def interpolate_stroke(self) -> Array:
        """Return the path as a smooth curve.

        At a low frame rate the samples are sparse, and chords would cut corners.
        """
        arc_lengths_mm = np.r_[0, np.linalg.norm(np.diff(self.path, axis=0), axis=1).cumsum()]
        arc_lengths_mm, distinct_indices = np.unique(arc_lengths_mm, return_index=True)
        if len(distinct_indices) < 3:
            return self.path
        curve = Akima1DInterpolator(arc_lengths_mm, self.path[distinct_indices], method="makima")
        return np.asarray(curve(np.linspace(0, arc_lengths_mm[-1], round(2 * arc_lengths_mm[-1]) + 2)))

    def compute_preview(self, radius_mm: float) -> Array:
        """Return the polyline that would result if the button were released now, for an edit radius of `radius_mm`."""
        if self.gesture_type != "pull":
            return self.path
        centered_contour = np.roll(
            self._contour, len(self._contour) // 2 - _find_nearest_index(self._contour, self.anchor_point), axis=0
        )
        weights = compute_falloff(np.square(centered_contour - self.anchor_point).sum(axis=1), radius_mm)
        return np.asarray(centered_contour + weights[:, None] * (self.path[-1] - self.anchor_point))[weights > 0]


def find_nearest_point(candidates: Array, point: Array) -> Array:
    """Return the row of `candidates` that is nearest to `point`."""
    return np.asarray(candidates[_find_nearest_index(candidates, point)])


def _find_nearest_index(candidates: Array, point: Array) -> int:
    return int(np.linalg.norm(candidates - point, axis=1).argmin())
