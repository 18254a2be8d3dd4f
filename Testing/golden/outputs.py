"""Reading a results directory with SimpleITK and the standard library, as another program would."""

import csv
import hashlib
import json

import numpy as np
import SimpleITK as sitk

# These hold English text or a time. Only their position in the row is compared.
IGNORED_COLUMNS = ("message", "review_time")
IGNORED_KEYS = ("origin",)


def read_row(results_directory):
    """Return the only row of `results.csv`, with its columns in order."""
    with open(results_directory / "results.csv", encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    return row


def read_segments(case_directory):
    """Return the boolean mask of each segment of the case, by segment name."""
    image = sitk.ReadImage(case_directory / "segmentation.seg.nrrd")
    layers = sitk.GetArrayFromImage(image).reshape(*image.GetSize()[::-1], -1)
    masks = {}
    for key in image.GetMetaDataKeys():
        if key.endswith("_Name"):
            prefix = key.removesuffix("Name")
            layer_index = int(image.GetMetaData(prefix + "Layer"))
            label_value = int(image.GetMetaData(prefix + "LabelValue"))
            masks[image.GetMetaData(key)] = layers[..., layer_index] == label_value
    return masks


def summarize_results(results_directory):
    """Return the table row, the `case.json` key paths and the segment summaries of the directory's only case."""
    row = read_row(results_directory)
    case_directory = results_directory / row["case_id"]
    record = json.loads((case_directory / "case.json").read_text(encoding="utf-8"))
    return {
        "row": {column: None if column in IGNORED_COLUMNS else value for column, value in row.items()},
        "key_paths": sorted(_collect_key_paths({key: record[key] for key in record if key not in IGNORED_KEYS})),
        "segments": {name: _summarize_mask(mask) for name, mask in read_segments(case_directory).items()},
    }


def _collect_key_paths(value, parent_path=""):
    """Return paths such as `inputs.window.low`. The items of a list share the path `name[]`."""
    paths = set()
    if isinstance(value, dict):
        for key, child in value.items():
            path = f"{parent_path}.{key}".removeprefix(".")
            paths |= {path} | _collect_key_paths(child, path)
    elif isinstance(value, list):
        for child in value:
            paths |= _collect_key_paths(child, f"{parent_path}[]")
    return paths


def _summarize_mask(mask):
    voxel_count = int(mask.sum())
    return {
        "voxel_count": voxel_count,
        "centroid_index": [round(float(indices.mean()), 2) for indices in np.nonzero(mask)] if voxel_count else [],
        "sha256": hashlib.sha256(str(mask.shape).encode() + np.packbits(mask).tobytes()).hexdigest()[:16],
    }
