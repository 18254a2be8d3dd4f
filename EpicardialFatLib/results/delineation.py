"""The inputs of a case: everything that determines which voxels are measured. All measurements derive from them."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, fields, replace
from typing import Any, ClassVar, Self, get_type_hints

from ..images.geometry.cropped_mask import CroppedMask
from ..images.geometry.volume import Grid
from ..images.io.segmentation_file import SegmentType
from .serialization import from_json_value, get_stored_key, to_json_value


def create_segment_metadata(segment_type: SegmentType) -> dict[str, Any]:
    """Return the metadata of a mask field, which is stored as a segment of `segment_type`."""
    return {"segment": segment_type}


def create_position_metadata(json_key: str) -> dict[str, Any]:
    """Return the metadata of an axial slice index field, which is stored under `json_key` as a position in mm."""
    return {"position": json_key}


@dataclass(frozen=True)
class BaseDelineation:
    """Each analysis type subclasses this and adds fields with defaults, which are serialized automatically."""

    NON_CORRECTION_FIELDS: ClassVar[tuple[str, ...]] = ()  # Changing these fields is not a correction.

    def get_masks(self) -> dict[SegmentType, CroppedMask]:
        """Return the value of each mask field, by its segment type."""
        return {field.metadata["segment"]: getattr(self, field.name) for field in fields(self) if _is_mask_field(field)}

    def replace_masks(self, masks: Mapping[SegmentType, CroppedMask]) -> Self:
        """Return the delineation with each of `masks` assigned to the field of its segment type."""
        field_names = {field.metadata["segment"]: field.name for field in fields(self) if _is_mask_field(field)}
        return replace(self, **{field_names[segment_type]: mask for segment_type, mask in masks.items()})

    def serialize_inputs(self, grid: Grid) -> dict[str, Any]:
        """Return all fields except the masks as JSON values. `grid` converts slice indices to positions in mm."""
        inputs = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if position_key := field.metadata.get("position"):
                inputs[position_key] = None if value is None else round(grid.get_slice_position_mm(value), 4)
            elif not _is_mask_field(field):
                inputs[get_stored_key(field)] = to_json_value(value)
        return inputs

    @classmethod
    def from_stored(cls, inputs: Mapping[str, Any], masks: Mapping[str, CroppedMask], grid: Grid) -> Self:
        """Create a delineation on `grid` from `inputs` and from `masks` by segment name.

        Absent fields keep their defaults.
        """
        values: dict[str, Any] = {}
        type_hints = get_type_hints(cls)
        for field in fields(cls):
            if _is_mask_field(field):
                values[field.name] = masks.get(field.metadata["segment"].name, CroppedMask())
            elif (position_mm := inputs.get(field.metadata.get("position", ""))) is not None:
                values[field.name] = grid.get_slice_index(position_mm)
            elif get_stored_key(field) in inputs:
                values[field.name] = from_json_value(type_hints[field.name], inputs[get_stored_key(field)])
        return cls(**values)

    def get_changed_fields(self, other: Self) -> set[str]:
        """Return the names of the fields whose values differ in `other`."""

        def is_equal(value: Any, other_value: Any) -> bool:
            return bool(value.is_equal_to(other_value) if isinstance(value, CroppedMask) else value == other_value)

        return {
            field.name for field in fields(self) if not is_equal(getattr(self, field.name), getattr(other, field.name))
        }

    def is_correction_of(self, other: Self) -> bool:
        """Return whether `other` differs in a field outside `NON_CORRECTION_FIELDS`."""
        return bool(self.get_changed_fields(other).difference(self.NON_CORRECTION_FIELDS))


def _is_mask_field(field: Field[Any]) -> bool:
    return "segment" in field.metadata
