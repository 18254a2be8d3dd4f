"""Conversion between the library's masks and the segments of a segmentation node."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from EpicardialFatLib.cases.segments import PARACARDIAL_FAT, PERICARDIUM, VENTRICULAR_FAT
from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.volume import Grid, Orientation, Volume
from EpicardialFatLib.images.io.segmentation_file import SegmentType, resample_mask_to_grid

from .volumes import convert_image_to_volume, convert_node_to_volume, create_ijk_to_ras_matrix

LABELMAP_REPRESENTATION = "Binary labelmap"
# Ventricular fat is displayed as its left and right parts instead.
_INITIALLY_HIDDEN_SEGMENTS = VENTRICULAR_FAT, PARACARDIAL_FAT


def add_segmentation(volume: Any, name_suffix: str = "epicardial fat") -> Any:
    """Add an empty segmentation node with the geometry of `volume`, named after it with `name_suffix`."""
    node = volume.GetScene().AddNewNodeByClass("vtkMRMLSegmentationNode", f"{volume.GetName()} {name_suffix}")
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    return node


def write_segment(node: Any, segment_type: SegmentType, cropped_mask: CroppedMask, volume: Any) -> None:
    """Create or replace the segment `segment_type` of the segmentation `node` with `cropped_mask`.

    `cropped_mask` is in axial order. The labelmap uses the axes of `volume`, in which the Segment Editor works.
    """
    stored_grid = convert_node_to_volume(volume).grid
    orientation = Orientation.from_grid(stored_grid)
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(create_ijk_to_ras_matrix(stored_grid))
    if cropped_mask.mask.size:
        image.SetExtent(
            [
                bound
                for axis_range in orientation.to_stored_box(cropped_mask.box, stored_grid)[::-1]
                for bound in (axis_range.start, axis_range.stop - 1)
            ]
        )
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    if cropped_mask.mask.size:
        mask = orientation.to_stored(cropped_mask.mask)
        numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(mask.shape)[:] = mask.view(np.uint8)
    segmentation = node.GetSegmentation()
    if (segment := segmentation.GetSegment(segment_type.id)) is None:
        _add_segment(node, segment_type, image)
        return
    # Saving a scene merges the layers of segments that do not overlap.
    if segmentation.IsSharedBinaryLabelmap(segment_type.id):
        segmentation.SeparateSegmentLabelmap(segment_type.id)
    segment.SetLabelValue(1)
    segment.AddRepresentation(LABELMAP_REPRESENTATION, image)
    image.Modified()  # This redraws the views and invalidates the old labelmap's surfaces.


def read_segment(node: Any, segment_id: str, grid: Grid, volume: Any) -> CroppedMask:
    """Return the segment `segment_id` of any segmentation `node`, resampled to the axial `grid` of `volume`."""
    image = slicer.vtkOrientedImageData()
    if (
        not node.GetSegmentation().ContainsRepresentation(LABELMAP_REPRESENTATION)
        and not node.CreateBinaryLabelmapRepresentation()
    ):
        raise InputError("The segment cannot be converted to a binary labelmap.")
    node.GetBinaryLabelmapRepresentation(segment_id, image)
    if image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return CroppedMask()
    if node.GetTransformNodeID() != volume.GetTransformNodeID():
        node_to_volume_transform = vtk.vtkGeneralTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
            node.GetParentTransformNode(), volume.GetParentTransformNode(), node_to_volume_transform
        )
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(image, node_to_volume_transform)
    image.GetImageToWorldMatrix(matrix := vtk.vtkMatrix4x4())
    labelmap = convert_image_to_volume(image, matrix)
    return resample_mask_to_grid(grid, Volume(labelmap.voxels > 0, labelmap.grid))


def read_edited_segments(
    node: Any, displayed_masks: Mapping[SegmentType, CroppedMask], grid: Grid, volume: Any
) -> list[CroppedMask]:
    """Return the current mask of each segment of `node` that `displayed_masks` lists, on the `grid` of `volume`.

    A deleted segment counts as unchanged: its mask from `displayed_masks` is returned, so that it is restored.
    """
    get_segment = node.GetSegmentation().GetSegment
    return [
        read_segment(node, segment_type.id, grid, volume) if get_segment(segment_type.id) else displayed_mask
        for segment_type, displayed_mask in displayed_masks.items()
    ]


def _add_segment(node: Any, segment_type: SegmentType, image: Any) -> None:
    segment = slicer.vtkSegment()
    segment.SetName(segment_type.name)
    segment.SetColor([channel / 255 for channel in segment_type.color])
    segment.SetTag("TerminologyEntry", segment_type.terminology)
    segment.AddRepresentation(LABELMAP_REPRESENTATION, image)
    node.GetSegmentation().AddSegment(segment, segment_type.id)
    if (display := node.GetDisplayNode()) is not None:
        display.SetSegmentOpacity2DFill(segment_type.id, 0.0 if segment_type is PERICARDIUM else 0.8)
        display.SetSegmentOpacity2DOutline(segment_type.id, 1.0 if segment_type is PERICARDIUM else 0.0)
        display.SetSegmentVisibility(segment_type.id, segment_type not in _INITIALLY_HIDDEN_SEGMENTS)
        display.SetSegmentOpacity3D(segment_type.id, 0.15 if segment_type is PERICARDIUM else 1.0)
