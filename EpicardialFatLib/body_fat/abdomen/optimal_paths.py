"""Minimum-cost contours and tracks through a stack of slices, by dynamic programming."""

import numpy as np
from scipy import ndimage

from ...images.geometry.volume import Array


def compute_ray_directions(ray_count: int) -> Array:
    """Return `ray_count` unit vectors as (row, column), starting at the patient's left and turning posteriorly."""
    angles = np.arange(ray_count) * 2 * np.pi / ray_count
    return np.column_stack([np.sin(angles), np.cos(angles)])


def sample_along_rays(slices: Array, centers: Array, radii: Array, ray_count: int, order: int = 1) -> Array:
    """Sample `slices` along `ray_count` rays from `centers`, and return an array of shape (slices, rays, radii).

    `radii` are in pixels, and are either shared by all rays or given per ray. `order` is the interpolation order.
    """
    radii = np.broadcast_to(radii, (len(slices), ray_count, radii.shape[-1]))
    directions = compute_ray_directions(ray_count).T[..., None]
    return np.array(
        [
            ndimage.map_coordinates(
                plane, center[:, None, None] + directions * slice_radii, order=order, mode="nearest"
            )
            for plane, center, slice_radii in zip(slices, centers, radii, strict=True)
        ]
    )


def find_min_cost_track(costs: Array, stiffness: float) -> Array:
    """Return the row and column, in each slice, of the cheapest track through `costs`.

    `stiffness` is the cost of a displacement of one pixel between adjacent slices.
    """
    total_costs = _accumulate_path_costs(costs, stiffness, axes=(-1, -2)).reshape(len(costs), -1)
    return np.column_stack(np.unravel_index(total_costs.argmin(axis=1), costs.shape[1:]))


def find_min_cost_rings(costs: Array, angular_penalty: float, axial_penalty: float) -> Array:
    """Return the radius index of each ray on the cheapest closed contours through `costs` (slices, rays, radii).

    A change of one radius index costs `angular_penalty` between adjacent rays, and `axial_penalty` between adjacent
    slices.
    """
    ray_costs = (0.5 * (costs + _accumulate_path_costs(costs, axial_penalty, axes=(-1,)))).swapaxes(0, 1)
    overlap_count = len(ray_costs) // 6  # Wrapping around both ends closes the ring.
    total_costs = _accumulate_path_costs(
        np.concatenate([ray_costs[-overlap_count:], ray_costs, ray_costs[:overlap_count]]), angular_penalty, axes=(-1,)
    )
    return np.asarray(total_costs[overlap_count:-overlap_count].argmin(axis=-1).T)


def _accumulate_path_costs(costs: Array, stiffness: float, axes: tuple[int, ...]) -> Array:
    """Return the cost of the cheapest path along the first axis through each element, up to a constant."""
    total_costs = costs.astype(np.float32)
    for indices in (range(len(costs)), range(len(costs) - 1, -1, -1)):
        path_costs = np.zeros(costs.shape[1:], np.float32)
        for index in indices:
            total_costs[index] += path_costs
            path_costs = path_costs + costs[index]
            for axis in axes:
                path_costs = _apply_distance_transform(path_costs.swapaxes(axis, -1), stiffness).swapaxes(axis, -1)
            path_costs -= path_costs.min(axis=axes, keepdims=True)
    return total_costs


def _apply_distance_transform(costs: Array, stiffness: float) -> Array:
    """Return, for each i along the last axis, the minimum over j of `costs[j] + stiffness * abs(i - j)`."""
    ramp = stiffness * np.arange(costs.shape[-1], dtype=np.float32)
    forward_costs = np.minimum.accumulate(costs - ramp, axis=-1) + ramp
    return np.asarray(np.minimum.accumulate((forward_costs + ramp)[..., ::-1], axis=-1)[..., ::-1] - ramp)
