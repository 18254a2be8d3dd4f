"""Splitting of scans into training and held-out sets, so that no patient is in both."""

from collections.abc import Collection, Sequence

import numpy as np

from ..errors import InputError
from .datasets import LabeledScan

LabeledScans = list[LabeledScan]


def group_by_patient(scans: Sequence[LabeledScan]) -> list[LabeledScans]:
    """Group `scans` by patient. Copies of one file under different names count as the same patient."""
    groups: list[tuple[set[str], LabeledScans]] = []
    for scan in sorted(scans, key=lambda scan: scan.name):
        keys = {scan.patient_key, scan.content_hash}
        members = [scan]
        for group in [group for group in groups if group[0] & keys]:
            groups.remove(group)
            keys = keys | group[0]
            members = group[1] + members
        groups.append((keys, members))
    return [members for _, members in groups]


def split_by_names(scans: Sequence[LabeledScan], held_out_names: Collection[str]) -> tuple[LabeledScans, LabeledScans]:
    """Split `scans` into training and held-out ones: those in `held_out_names`, with their patients' other scans."""
    for name in sorted(set(held_out_names) - {scan.name for scan in scans}):
        raise InputError(f"There is no labeled scan {name} to hold out.")
    held_out_patients = [
        patient for patient in group_by_patient(scans) if any(scan.name in held_out_names for scan in patient)
    ]
    return _split_scans(scans, held_out_patients)


def split_by_fraction(
    scans: Sequence[LabeledScan], held_out_fraction: float, seed: int
) -> tuple[LabeledScans, LabeledScans]:
    """Split `scans` into training and held-out ones, drawing `held_out_fraction` of the patients with `seed`."""
    patients = _shuffle_patients(scans, seed)
    return _split_scans(scans, patients[: int(np.ceil(round(held_out_fraction * len(patients), 6)))])


def create_folds(scans: Sequence[LabeledScan], fold_count: int, seed: int) -> list[tuple[LabeledScans, LabeledScans]]:
    """Return `fold_count` pairs of training and held-out `scans`, with the patients shuffled by `seed`."""
    patients = _shuffle_patients(scans, seed)
    if not 2 <= fold_count <= len(patients):
        raise InputError(f"Cannot create {fold_count} folds from {len(patients)} patients.")
    return [_split_scans(scans, patients[fold_index::fold_count]) for fold_index in range(fold_count)]


def _shuffle_patients(scans: Sequence[LabeledScan], seed: int) -> list[LabeledScans]:
    patients = group_by_patient(scans)
    return [patients[index] for index in np.random.default_rng(seed).permutation(len(patients))]


def _split_scans(
    scans: Sequence[LabeledScan], held_out_patients: list[LabeledScans]
) -> tuple[LabeledScans, LabeledScans]:
    held_out_names = {scan.name for patient in held_out_patients for scan in patient}
    if len(held_out_names) == len(scans):
        raise InputError("All patients would be held out, leaving none for training.")
    return [scan for scan in scans if scan.name not in held_out_names], [
        scan for scan in scans if scan.name in held_out_names
    ]
