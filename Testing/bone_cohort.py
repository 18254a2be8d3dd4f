"""Small scans whose volume of bone identifies the patient, and batches that measure them in milliseconds."""

import numpy as np
from bone_analysis import BoneStore, BoneTask

from EpicardialFatLib.cli.cohort import run_cohort
from EpicardialFatLib.cli.options.parser import build_parser
from EpicardialFatLib.images.geometry.volume import Grid, Volume

SPACING_MM = (10, 4, 4)
VOXEL_ML = 0.16


def create_scan(patient_index, *, offset_mm=0):
    """Return a CT with `patient_index + 1` bone voxels and patient-specific noise, translated by `offset_mm`."""
    voxels = np.random.default_rng(patient_index).integers(-100, 100, (10, 24, 24), np.int16)
    voxels[:, :4] = -1000
    voxels[5, 8:].flat[: patient_index + 1] = 500
    grid = Grid.create_axial(voxels.shape, SPACING_MM)
    return Volume(voxels, Grid(grid.shape, grid.steps_mm, grid.origin_mm + offset_mm))


def get_patient_index(record):
    """Return the index of the patient whose bone volume `record` holds."""
    return round(record.measurements / VOXEL_ML) - 1


def run_batch(input_path, results_directory, *options):
    """Measure `input_path` into `results_directory` with the command-line `options`, in this process."""
    arguments = ["measure", input_path, "--out", results_directory, "--jobs", 1, *options]
    return run_cohort(build_parser().parse_args(list(map(str, arguments))), BoneTask())


def read_patient_indices(results_directory):
    """Return the patient index of each measured case in `results_directory`, by case ID."""
    records = BoneStore(results_directory).read_records()
    return {record.case_id: get_patient_index(record) for record in records if record.measurements}


def decide_case(results_directory, case_id, decision, reader="R"):
    """Save the `decision` of `reader` for the case `case_id` in `results_directory`."""
    store = BoneStore(results_directory)
    assert store.save_case(store.read_record(case_id).apply_review(decision, reader=reader), lambda _: True)


def write_weight_table(path, weights_kg):
    """Write a patient table to `path` from `weights_kg`, which is keyed by case ID, and return `path`."""
    path.write_text("case_id,weight_kg\n" + "".join(f"{name},{weight}\n" for name, weight in weights_kg.items()))
    return path
