"""Maps of attenuation relative to the patient's muscle, and of the thin fat planes between muscle and organs."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...images.geometry.volume import Array
from .spine import Spine
from .trunk import Trunk

TYPICAL_MUSCLE_HU = 45


@dataclass(frozen=True, eq=False)
class TissueMaps:
    """Two feature maps on the grid of a `Trunk`."""

    # The slightly smoothed HU, minus the median of the back muscles, which varies with contrast and age.
    relative_hu: Array
    black_top_hat_hu: Array  # How much darker a pixel is than the tissue on both sides of it.


def compute_tissue_maps(trunk: Trunk, spine: Spine) -> TissueMaps:
    """Compute the maps of `trunk`, with the muscles posterior to the canal of `spine` as the reference."""
    hu = ndimage.gaussian_filter(trunk.hu, (0, 0.6, 0.6), truncate=2)
    posterior_mm, lateral_mm = trunk.compute_offsets_mm(spine.canal_centers)
    back_muscle_hu = hu[
        trunk.wall_interior_mask & (posterior_mm > 10) & (np.abs(lateral_mm) < 50) & (hu > 0) & (hu < 110)
    ]
    hu -= np.median(back_muscle_hu) if back_muscle_hu.size else TYPICAL_MUSCLE_HU
    clipped_hu = hu.clip(-150, 25)
    return TissueMaps(hu, ndimage.grey_closing(clipped_hu, (1, 4, 4)) - clipped_hu)
