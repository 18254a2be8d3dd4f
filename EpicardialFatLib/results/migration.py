"""Migration of the cases that earlier releases stored to the current format.

Release 0.1 wrote format 1, release 0.2 format 2, and release 0.3 format 3. The migration operates on JSON values, so it
does not depend on the current record classes.
"""

import re
import unicodedata
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..images.io.hashing import compute_short_hash
from .location import UNKNOWN_ID, encode_location, follow_location

FORMAT_VERSION = 4
JsonObject = dict[str, Any]

NAME_HASH_PATTERN = re.compile(r"(?<=\|)[0-9a-f]{10}")  # A component of a location in formats 1 and 2.
_SCENE_MASK_NAMES = {"sac": "Pericardium before limits", "fat_added": "Fat added", "fat_erased": "Fat erased"}
_DEPOT_FIELDS = ("number", "counted", "region", "volume_ml", "suv_max", "suv_mean", "activity_suv_ml", "mean_hu")


def migrate_record(fields: JsonObject, results_directory: Path | None = None) -> JsonObject:
    """Convert the `fields` of a `case.json` in `results_directory` from any format to the current one."""
    version = fields["format_version"]
    if version > FORMAT_VERSION:
        raise InputError("The case was saved by a newer release of EpicardialFat.")
    if version < 2:
        fields = fields | {"kind": "measure"}
    if version < 3:
        fields = _migrate_to_format_3(dict(fields))
        fields["origin"] = _replace_name_hashes(fields["origin"], results_directory) | {"stamp": ""}
        fields["other_series"] = [_replace_name_hashes(series, results_directory) for series in fields["other_series"]]
    if version < 4:  # The source of the body size was not stored, so assume the reader in a reviewed case.
        has_size = fields["body"]["height_cm"] or fields["body"]["weight_kg"]
        fields = fields | {"is_size_from_reader": bool(has_size and fields["review"]["time"])}
        fields["other_series"] = [
            series | {"phase": _parse_phase(series["summary"])} for series in fields["other_series"]
        ]
        fields["notes"] = [_parse_note(text) for text in fields["notes"]]
        fields["scan"] = fields["scan"] | {"notes": [_parse_note(text) for text in fields["scan"].get("notes", [])]}
    return fields


def migrate_scene(record: JsonObject, state: JsonObject) -> tuple[JsonObject, JsonObject]:
    """Convert `record` and `state`, the two parameters that store a case in a saved scene, to the current format."""
    version = record["format_version"]
    record = migrate_record(record)
    if version < 3:  # The state stored its own inputs. The record has them only if it has measurements.
        record["inputs"] |= {"window": _serialize_window(*state["window"]), "level_set": state.get("level_set", False)}
        state = {
            "grid": state["grid"],
            "masks": {_SCENE_MASK_NAMES[part]: mask for part, mask in state["regions"].items()},
        }
    return record | {"format_version": FORMAT_VERSION}, state


def migrate_waiting_reference(values: list[Any], results_directory: Path) -> list[Any]:
    """Convert the `values` of one `SeriesReference` in the `.waiting.json` of `results_directory`.

    That file has no format version, so the length of `values` determines which fields are added.
    """
    locations = _replace_name_hashes({"absolute": values[2], "relative": values[3]}, results_directory)
    values = [*values[:2], locations["absolute"], locations["relative"], *values[4:]]
    added_values = ["", [], "", _parse_phase(values[0]), values[0] == "PET"]
    return values + added_values[len(values) - 4 :]


def _parse_phase(summary: str) -> str:
    return match[1] if (match := re.search(r"\bphase (\d+%?)", summary)) else ""


def _parse_note(text: str) -> JsonObject:
    """Convert `text`, a note in format 3 or older, to a message.

    Only notes that a rerun replaces get their own code.
    """
    if match := re.fullmatch(r"Of (\d+) (CT series|phases), this is (.*)\.", text):
        code = "selected_phase" if match[2] == "phases" else "selected_series"
        return {"code": code, "parameters": [int(match[1]), match[3]]}
    if match := re.fullmatch("The last run said: (.*)", text):
        return {"code": "rerun_failed", "parameters": [match[1]]}
    return {"code": "text", "parameters": [text]}


def _replace_name_hashes(fields: JsonObject, results_directory: Path | None) -> JsonObject:
    """Resolve and re-encode the locations in `fields` that consist of name hashes.

    A location that cannot be resolved keeps only its depth.
    """

    def hash_name(path: Path) -> str:
        return compute_short_hash(unicodedata.normalize("NFC", path.name), 10)  # macOS decomposes accents.

    for location in (fields["relative"], fields["absolute"]):
        if results_directory and NAME_HASH_PATTERN.search(location):
            path, remaining_depth = follow_location(location, results_directory, hash_name)
            if remaining_depth == 0:
                absolute, relative = encode_location(path, results_directory)
                return fields | {"absolute": absolute, "relative": relative}
    return fields | {key: NAME_HASH_PATTERN.sub(UNKNOWN_ID, fields[key]) for key in ("absolute", "relative")}


def _migrate_to_format_3(fields: JsonObject) -> JsonObject:
    """Add the inputs to `fields`. Formats 1 and 2 did not store them, but they can be derived from the outputs."""
    inputs = _derive_epicardial_inputs(fields) if fields["kind"] == "measure" else _derive_body_fat_inputs(fields)
    automatic_inputs: JsonObject | None = None if fields["review"]["corrected"] else {}
    return fields | {"inputs": inputs, "automatic_inputs": automatic_inputs, "noise_measured": False}


def _derive_epicardial_inputs(fields: JsonObject) -> JsonObject:
    inputs = {"pins": fields.pop("pins"), "planes": fields.pop("planes", None)}
    if measurements := fields["measurements"]:
        inputs |= {
            "window": _serialize_window(measurements["hu_low"], measurements["hu_high"]),
            "lower_limit_mm": measurements["lower_limit_mm"],
            "upper_limit_mm": measurements["upper_limit_mm"],
            "level_set": measurements.get("eat_volume_subvoxel_ml") is not None,
        }
    return inputs


def _derive_body_fat_inputs(fields: JsonObject) -> JsonObject:
    details = fields.pop("details")
    limits_mm = fields.pop("limits_mm")
    if not (measurements := fields["measurements"]):
        return {}
    limits = {"lower_limit_mm": limits_mm[0], "upper_limit_mm": limits_mm[1]}
    inputs = limits | {"window": _serialize_window(*fields["settings"]["hu"])}
    if fields["kind"] == "abdomen":
        fields["measurements"] = measurements | limits | {"slices": details}
        if measurements.get("area_slice_source") == "chosen":
            inputs["area_slice_mm"] = measurements["area_slice_mm"]
    else:
        depots = [dict(zip(_DEPOT_FIELDS, row, strict=False), peak_mm=row[len(_DEPOT_FIELDS) :]) for row in details]
        fields["measurements"] = measurements | limits | {"all_depots": depots}
    return inputs


def _serialize_window(low: int, high: int) -> JsonObject:
    return {"low": low, "high": high}
