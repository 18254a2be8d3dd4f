"""Conversion between volume nodes, in RAS, and the library's volumes, in LPS."""

import zlib
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.volume import Array, Grid, Volume
from EpicardialFatLib.images.scan import Scan, ScanInfo

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # This matrix is its own inverse.


def convert_matrix_to_array(matrix: Any) -> Array:
    """Return the `vtkMatrix4x4` `matrix` as a 4x4 array."""
    return np.reshape([matrix.GetElement(*index) for index in np.ndindex(4, 4)], (4, 4))


def transform_points(matrix: Array, points: Array) -> Array:
    """Apply the 4x4 affine `matrix` to `points`, whose last axis has length 3."""
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])


def create_ijk_to_ras_matrix(grid: Grid) -> Any:
    """Return the IJK-to-RAS `vtkMatrix4x4` of `grid`."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([grid.steps_mm[:, ::-1], grid.origin_mm])
    matrix = vtk.vtkMatrix4x4()
    matrix.DeepCopy((RAS_TO_LPS @ affine).ravel().tolist())
    return matrix


def convert_image_to_volume(image: Any, matrix: Any) -> Volume:
    """Return a volume that shares the voxels of the VTK `image`, positioned by the IJK-to-RAS `matrix`."""
    affine = RAS_TO_LPS @ convert_matrix_to_array(matrix)
    shape = image.GetDimensions()[::-1]
    voxels = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    origin_mm = transform_points(affine, np.array(image.GetExtent()[::2]))
    return Volume(voxels.reshape(*shape, *voxels.shape[1:]), Grid(shape, affine[:3, 2::-1], origin_mm))


def convert_node_to_volume(node: Any) -> Volume:
    """Return a volume that shares the voxels of `node`. Raise `InputError` if the node is empty."""
    image = node.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None:
        raise InputError("The volume is empty.")
    node.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
    return convert_image_to_volume(image, matrix)


def convert_node_to_scan(node: Any, info: ScanInfo | None = None) -> Scan:
    """Return the volume `node` as a validated scan with the metadata `info`."""
    return Scan.from_volume(convert_node_to_volume(node), info)


def compute_content_hash(node: Any) -> str:
    """Return a hash of the subsampled voxels of `node`, or an empty string if they cannot be read.

    The hash distinguishes the frames of a sequence, and is invariant to saving, reloading and moving the volume.
    """
    try:
        voxels = convert_node_to_volume(node).to_axial().voxels
    except (InputError, ValueError):
        return ""
    return f"{voxels.shape}{zlib.crc32(voxels[:, ::7, ::7].astype(np.float32).tobytes())}"


def add_volume_node(scene: Any, scan: Scan, name: str) -> Any:
    """Add a volume node called `name` to `scene`. It shares the voxels of `scan` if they are contiguous."""
    image = vtk.vtkImageData()
    image.SetDimensions(scan.ct.grid.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(scan.ct.voxels.ravel()))
    node = slicer.vtkMRMLScalarVolumeNode()
    node.SetName(name)
    node.SetIJKToRASMatrix(create_ijk_to_ras_matrix(scan.ct.grid))
    node.SetAndObserveImageData(image)
    display = scene.AddNewNodeByClass("vtkMRMLScalarVolumeDisplayNode")
    display.SetAutoWindowLevel(False)
    display.SetDefaultColorMap()
    node.SetAndObserveDisplayNodeID(display.GetID())
    return scene.AddNode(node)


def get_rigid_lps_to_world(node: Any) -> Array | None:
    """Return the matrix from the LPS of `node` to world RAS, or None if its transform changes lengths or handedness."""
    matrix = vtk.vtkMatrix4x4()
    if (transform_node := node.GetParentTransformNode()) is not None:
        if not transform_node.IsTransformToWorldLinear():
            return None
        transform_node.GetMatrixTransformToWorld(matrix)
    rotation = convert_matrix_to_array(matrix)[:3, :3]
    is_rigid = np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3) and np.linalg.det(rotation) > 0
    return convert_matrix_to_array(matrix) @ RAS_TO_LPS if is_rigid else None


def add_hardened_copy(node: Any) -> Any:
    """Add a copy of `node` with its transform hardened, which is the displayed image on a regular grid.

    This serves volumes whose irregular geometry Slicer corrects with a transform.
    """
    copied_node = node.GetScene().AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"{node.GetName()} (transformed)")
    copied_node.CopyOrientation(node)
    image = vtk.vtkImageData()
    image.DeepCopy(node.GetImageData())
    copied_node.SetAndObserveImageData(image)
    copied_node.SetAttribute("DICOM.instanceUIDs", node.GetAttribute("DICOM.instanceUIDs"))
    copied_node.SetAndObserveTransformNodeID(node.GetTransformNodeID())
    copied_node.HardenTransform()
    copied_node.CreateDefaultDisplayNodes()
    return copied_node
