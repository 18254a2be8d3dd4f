"""Vector operations."""

import numpy as np

from .volume import Array


def normalize_vectors(vectors: Array) -> Array:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))
