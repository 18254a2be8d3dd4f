"""Serialization of a case to the parameters of a node, which Slicer saves with the scene in every scene format."""

import base64
import json
import zlib
from typing import Any

import numpy as np

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.record import Record
from EpicardialFatLib.cases.regridding import restore_on_transformed_scan
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.volume import Grid
from EpicardialFatLib.images.io.segmentation_file import SegmentType
from EpicardialFatLib.results.case import StoredCase
from EpicardialFatLib.results.migration import FORMAT_VERSION, migrate_scene

from ..common.observers import batch_modifications
from ..common.stored_cases import find_case_nodes
from ..common.volumes import convert_node_to_scan, convert_node_to_volume


def save_case(node: Any, case: Case) -> None:
    """Write the record, masks and grid of `case` to the parameter `node`."""
    stored_case = case.to_stored()
    state = {
        "masks": {segment_type.name: _pack_mask(mask) for segment_type, mask in stored_case.masks.items()},
        "grid": [stored_case.grid.steps_mm.tolist(), stored_case.grid.origin_mm.tolist()],
    }
    _write_parameters(node, stored_case.record, state)


def _write_parameters(node: Any, record: Record, state: dict[str, Any]) -> None:
    with batch_modifications(node):
        for name, text in (("Record", record.to_json()), ("Delineation", json.dumps(state))):
            # Encode the text, so that it does not depend on MRML's escaping.
            node.SetParameter(name, _encode_bytes(text.encode()))


def migrate_stored_cases(scene: Any) -> None:
    """Rewrite every case of an earlier format in `scene`, open or not: its record has hashes that can reveal a name."""
    for node in find_case_nodes(scene):
        if (fields := _read_parameter(node, "Record"))["format_version"] < FORMAT_VERSION:
            fields, state = migrate_scene(fields, _read_parameter(node, "Delineation"))
            _write_parameters(node, Record.from_json(json.dumps(fields)), state)


def load_case(node: Any, volume: Any) -> Case:
    """Read the case from the parameter `node` onto `volume`, whose position or spacing may have changed since."""
    fields, state = migrate_scene(_read_parameter(node, "Record"), _read_parameter(node, "Delineation"))
    record = Record.from_json(json.dumps(fields))
    scan = convert_node_to_scan(volume, record.scan)
    masks = {SegmentType(name, (0, 0, 0)): _unpack_mask(*packed_mask) for name, packed_mask in state["masks"].items()}
    grid = Grid(scan.ct.grid.shape, *map(np.array, state["grid"]))
    return restore_on_transformed_scan(StoredCase(record, masks, grid), scan)


def has_unchanged_geometry(node: Any, volume: Any) -> bool:
    """Return whether `volume` and the segments have the geometry that was stored in the parameter `node`."""
    segmentation = node.GetNodeReference("Segmentation")
    grid = convert_node_to_volume(volume).to_axial().grid
    steps_mm, origin_mm = _read_parameter(node, "Delineation")["grid"]
    has_same_grid = np.allclose(steps_mm, grid.steps_mm, atol=1e-4) and np.allclose(
        origin_mm, grid.origin_mm, atol=1e-2
    )
    return (
        has_same_grid and segmentation is not None and segmentation.GetTransformNodeID() == volume.GetTransformNodeID()
    )


def _read_parameter(node: Any, name: str) -> Any:
    return json.loads(_decode_bytes(node.GetParameter(name)))


def _pack_mask(cropped_mask: CroppedMask) -> tuple[list[list[int]], str]:
    return [[int(axis_range.start), int(axis_range.stop)] for axis_range in cropped_mask.box], _encode_bytes(
        np.packbits(cropped_mask.mask).tobytes()
    )


def _unpack_mask(bounds: list[list[int]], text: str) -> CroppedMask:
    shape = [stop - start for start, stop in bounds]
    bits = np.unpackbits(np.frombuffer(_decode_bytes(text), np.uint8), count=int(np.prod(shape)))
    return CroppedMask(tuple(slice(*axis_bounds) for axis_bounds in bounds), bits.reshape(shape).view(bool))


def _encode_bytes(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 1)).decode()


def _decode_bytes(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))
