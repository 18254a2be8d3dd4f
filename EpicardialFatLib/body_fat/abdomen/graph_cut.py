"""A sparse 3D conditional random field over the wall candidates, solved exactly by a minimum cut."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...images.geometry.volume import Array, Mask

NEIGHBOR_WEIGHT = 1.0  # The cost of different labels on two neighbors with equal features.
_CAPACITY_SCALE = 100  # The solver requires integer capacities.


def classify_wall_candidates(outlier_probability: Array, features: Array) -> Mask:
    """Return which candidates lie on the wall.

    `outlier_probability` has shape (slices, rays), and `features` has a further axis. Candidates are neighbors if they
    are adjacent in either slice or ray.
    """
    nodes = np.arange(outlier_probability.size).reshape(outlier_probability.shape)
    first_nodes = np.r_[nodes.ravel(), nodes[:-1].ravel()]
    second_nodes = np.r_[np.roll(nodes, 1, axis=1).ravel(), nodes[1:].ravel()]
    features = features.reshape(nodes.size, -1)
    pairwise_costs = NEIGHBOR_WEIGHT / (1 + np.abs(features[first_nodes] - features[second_nodes]).sum(axis=1))
    probability = outlier_probability.ravel().clip(0.02, 0.98)
    # The log odds are the difference of the two unary costs, and are positive for the wall.
    log_odds = np.log((1 - probability) / probability)

    source = nodes.size
    sink = nodes.size + 1
    all_nodes = nodes.ravel()
    tails = np.r_[first_nodes, second_nodes, np.where(log_odds > 0, source, all_nodes)]
    heads = np.r_[second_nodes, first_nodes, np.where(log_odds > 0, all_nodes, sink)]
    capacities = np.rint(_CAPACITY_SCALE * np.r_[pairwise_costs, pairwise_costs, np.abs(log_odds)]).astype(np.int32)
    graph = sparse.csr_array((capacities, (tails.astype(np.int32), heads.astype(np.int32))), (sink + 1,) * 2)
    residual_graph = graph - csgraph.maximum_flow(graph, source, sink).flow
    on_wall = np.zeros(sink + 1, bool)
    on_wall[csgraph.breadth_first_order(residual_graph > 0, source, return_predecessors=False)] = True
    return on_wall[:source].reshape(nodes.shape)
