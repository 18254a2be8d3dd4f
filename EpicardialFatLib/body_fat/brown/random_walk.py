"""PET-guided random-walk co-segmentation."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...images.geometry.volume import Array, Mask

# The exponents of the two graphs' edge weights in their product.
PET_WEIGHT = 0.95
CT_WEIGHT = 0.05
# The differences between neighbors at which an edge weight falls to 1/e.
PET_SCALE = 0.12
CT_SCALE_HU = 12


def compute_random_walk_probability(
    relative_uptake: Array, hu: Array, foreground_mask: Mask, unlabeled_mask: Mask
) -> Array:
    """Return the probability that a random walk from each voxel reaches `foreground_mask` before the background.

    The edge weights come from `relative_uptake` and `hu`. Voxels in neither mask are background. `unlabeled_mask` must
    not touch the border of the array.
    """
    probability = foreground_mask.astype(np.float32)
    if not (nodes := np.flatnonzero(unlabeled_mask)).size:
        return probability
    uptake = relative_uptake.ravel()
    hu = hu.ravel()
    strides = np.array([unlabeled_mask[0].size, unlabeled_mask.shape[2], 1])
    neighbors = nodes[:, None] + np.r_[strides, -strides]
    contrast = PET_WEIGHT * np.square((uptake[neighbors] - uptake[nodes, None]) / PET_SCALE)
    contrast += CT_WEIGHT * np.square((hu[neighbors] - hu[nodes, None]) / CT_SCALE_HU)
    weights = np.exp(-contrast.astype(float)) + 1e-4
    rows, directions = np.nonzero(unlabeled_mask.ravel()[neighbors])
    edges = (weights[rows, directions], (rows, np.searchsorted(nodes, neighbors[rows, directions])))
    degrees = weights.sum(axis=1)
    laplacian = sparse.diags_array(degrees) - sparse.csr_array(edges, (len(nodes),) * 2)
    foreground_weights = (weights * foreground_mask.ravel()[neighbors]).sum(axis=1)
    preconditioner = sparse.diags_array(1 / degrees)
    probability.flat[nodes] = linalg.cg(laplacian, foreground_weights, rtol=1e-4, maxiter=500, M=preconditioner)[0]
    return probability
