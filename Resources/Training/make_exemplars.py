"""Write the exemplars of landmark detection to Resources/Models/regions.

Usage: python make_exemplars.py DATA
"""

import sys
from pathlib import Path

import numpy as np

from EpicardialFatLib.body_fat.landmarks.detection import EXEMPLAR_DIRECTORY
from EpicardialFatLib.body_fat.landmarks.features import compute_cnn_features, compute_tissue_features
from EpicardialFatLib.body_fat.landmarks.thumbnails import create_body_thumbnails
from EpicardialFatLib.body_fat.landmarks.weights import find_weights
from EpicardialFatLib.images.sources import find_sources

# The axial slice indices are model-labelled. The orbits lie outside their scan, at a typical 21 cm above the lungs.
EXEMPLAR_SCANS = {
    "abdomen": ("abdomen/pancreas-cb-001.nii.gz", {"aortic_bifurcation": 36, "l3": 45, "liver_dome": 113}),
    "neck-thorax": ("chest/ct/lctsc-s1-102.nii.gz", {"lung_base": 30, "lung_apex": 97, "orbits": 167}),
}

for region, (relative_path, slice_indices) in EXEMPLAR_SCANS.items():
    scan = find_sources([Path(sys.argv[1], relative_path)])[0].read()
    positions_mm, thumbnails = create_body_thumbnails(scan)
    np.savez_compressed(
        EXEMPLAR_DIRECTORY / region,
        positions_mm=positions_mm,
        cnn=compute_cnn_features(thumbnails, find_weights(download=True)).astype(np.float16),
        tissue=compute_tissue_features(thumbnails).astype(np.float16),
        landmarks=list(slice_indices),
        landmarks_mm=[scan.ct.grid.get_slice_position_mm(slice_index) for slice_index in slice_indices.values()],
    )
