"""Random histories of a cohort's files, batches and readers. After each complete batch, every patient is found once."""

import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
import SimpleITK as sitk
from bone_analysis import BoneStore
from bone_cohort import create_scan, decide_case, get_patient_index, run_batch, write_weight_table
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support import read_table, write_volume

from EpicardialFatLib.images.io.volume_file import get_volume_name

INDICES = st.integers(0, 100)
EXTENSIONS = st.sampled_from([".nii", ".nii.gz", ".nrrd", ".mha"])


class SimulatedKill(BaseException):
    pass


class CohortMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root_directory = Path(tempfile.mkdtemp())
        self.scans_directory = self.root_directory / "scans"
        self.counter = count()
        self.patients_by_path = {}  # By the path of each scan file.
        self.intact_contents = {}  # Of the damaged files.
        self.user_files = {}  # The content of each file that the store must not touch.
        self.measured_patients = set()
        self.decisions = {}  # Every reader and decision so far, by patient.

    @initialize(is_in_scans_directory=st.booleans())
    def create_cohort(self, is_in_scans_directory):
        self.results_directory = self.scans_directory if is_in_scans_directory else self.root_directory / "results"
        for has_own_directory in (False, False, True):
            self.add_patient(".nii.gz", has_own_directory, has_common_geometry=True)
        self.run_complete_batch()

    def teardown(self):
        try:
            for path in list(self.intact_contents):
                self.write_file(path, self.intact_contents.pop(path))
            if self.patients_by_path:
                self.run_complete_batch()
                assert len(read_table(self.results_directory)) >= len(self.measured_patients)
        finally:
            shutil.rmtree(self.root_directory)

    def choose_path(self, index):
        return sorted(self.patients_by_path)[index % len(self.patients_by_path)]

    def create_path(self, extension, has_own_directory):
        name = f"p{next(self.counter)}"
        directory = self.scans_directory / name if has_own_directory else self.scans_directory
        directory.mkdir(parents=True, exist_ok=True)
        return directory / f"{name}{extension}"

    def write_file(self, path, content):
        path.write_bytes(content)
        self.user_files[path] = content

    def move_file(self, source, target):
        source.rename(target)
        for files in (self.patients_by_path, self.user_files, self.intact_contents):
            if source in files:
                files[target] = files.pop(source)

    @rule(extension=EXTENSIONS, has_own_directory=st.booleans(), has_common_geometry=st.booleans())
    def add_patient(self, extension, has_own_directory, has_common_geometry):
        patient = next(self.counter)
        scan = create_scan(patient, offset_mm=0 if has_common_geometry else patient + 1)
        path = write_volume(self.create_path(extension, has_own_directory), scan)
        self.patients_by_path[path] = patient
        self.user_files[path] = path.read_bytes()

    @rule(index=INDICES, has_own_directory=st.booleans())
    def copy_scan(self, index, has_own_directory):
        path = self.choose_path(index)
        if self.patients_by_path[path] in self.measured_patients and path not in self.intact_contents:
            copy = self.create_path("".join(path.suffixes), has_own_directory)
            self.write_file(copy, path.read_bytes())
            self.patients_by_path[copy] = self.patients_by_path[path]

    @rule(index=INDICES, extension=EXTENSIONS, orientation=st.sampled_from(["LPS", "RAS", "SLA"]))
    def convert_scan(self, index, extension, orientation):
        path = self.choose_path(index)
        if path not in self.intact_contents:
            image = sitk.DICOMOrient(sitk.ReadImage(path), orientation)
            converted = path.with_name(get_volume_name(path) + extension)
            self.move_file(path, converted)
            sitk.WriteImage(image, converted)
            self.user_files[converted] = converted.read_bytes()

    @rule(index=INDICES, has_own_directory=st.booleans())
    def rename_scan(self, index, has_own_directory):
        path = self.choose_path(index)
        self.move_file(path, self.create_path("".join(path.suffixes), has_own_directory))

    @rule(first_index=INDICES, second_index=INDICES)
    def swap_names(self, first_index, second_index):
        first = self.choose_path(first_index)
        second = self.choose_path(second_index)
        if first != second:
            self.move_file(first, self.root_directory / "swap")
            self.move_file(second, first.with_name(get_volume_name(first) + "".join(second.suffixes)))
            self.move_file(
                self.root_directory / "swap", second.with_name(get_volume_name(second) + "".join(first.suffixes))
            )

    @rule(index=INDICES, length=st.sampled_from([0, 100, -500]))
    def damage_or_restore_scan(self, index, length):
        path = self.choose_path(index)
        if path in self.intact_contents:
            self.write_file(path, self.intact_contents.pop(path))
        else:
            self.intact_contents[path] = path.read_bytes()
            self.write_file(path, path.read_bytes()[:length])

    @rule(index=INDICES, decision=st.sampled_from(["accepted", "rejected"]))
    def decide_random_case(self, index, decision):
        records = [record for record in BoneStore(self.results_directory).read_records() if record.measurements]
        record = records[index % len(records)]
        reader = f"reader {next(self.counter)}"
        decide_case(self.results_directory, record.case_id, decision, reader)
        self.decisions.setdefault(get_patient_index(record), []).append((reader, decision))

    @rule(index=INDICES, name=st.sampled_from(["notes.txt", "mine.case.json", "manual.seg.nrrd"]))
    def add_user_file(self, index, name):
        directories = sorted(path.parent for path in self.results_directory.glob("[!.]*/case.json"))
        if directories:
            self.write_file(directories[index % len(directories)] / name, b"the user's own")

    @rule(operation_count=st.integers(0, 25))
    def run_killed_batch(self, operation_count):
        """Run a batch that is killed after `operation_count` changes to the file system."""
        remaining = iter(range(operation_count))

        def limit_operation(operation):
            def call_operation(*arguments, **options):
                if next(remaining, None) is None:
                    raise SimulatedKill
                return operation(*arguments, **options)

            return call_operation

        options = self.get_options()
        with pytest.MonkeyPatch.context() as patch, suppress(SimulatedKill):
            for name in ("rename", "replace", "rmdir", "unlink"):
                patch.setattr(Path, name, limit_operation(getattr(Path, name)))
            run_batch(self.scans_directory, self.results_directory, *options)

    @rule(writer_count=st.integers(1, 2))
    def run_complete_batch(self, writer_count=1):
        arguments = (self.scans_directory, self.results_directory, *self.get_options())
        with ThreadPoolExecutor(writer_count) as pool:
            for future in [pool.submit(run_batch, *arguments) for _ in range(writer_count)]:
                future.result()
        self.measured_patients |= {
            self.patients_by_path[path] for path in self.patients_by_path.keys() - self.intact_contents.keys()
        }
        self.check_cases()

    def get_options(self):
        return "--patients", write_weight_table(
            self.root_directory / "weights.csv", {f"p{index}": 40 + index for index in range(200)}
        )

    def check_cases(self):
        store = BoneStore(self.results_directory)
        records = [record for record in store.read_records() if record.measurements]
        case_counts = Counter(map(get_patient_index, records))
        assert set(case_counts.values()) == {1}
        assert case_counts.keys() >= self.measured_patients
        assert read_table(self.results_directory).keys() == {record.case_id for record in store.read_records()}
        for record in records:
            patient = get_patient_index(record)
            readings = [reading.record.review for reading in store.load_readings(record.case_id)]
            decisions = self.decisions.get(patient, [])
            assert sorted((review.reader, review.decision) for review in readings) == sorted(decisions)
            assert record.review.decision == (decisions[-1][1] if decisions else "")
            paths = {path for path in self.patients_by_path if self.patients_by_path[path] == patient}
            if paths.isdisjoint(self.intact_contents):
                name = record.case_id.partition("_")[0]
                assert name in map(get_volume_name, paths)
                assert record.body.weight_kg == 40 + int(name[1:])

    @precondition(lambda self: self.user_files)
    @invariant()
    def check_user_files(self):
        assert all(path.read_bytes() == content for path, content in self.user_files.items())


TestCohortMachine = CohortMachine.TestCase
TestCohortMachine.settings = settings(stateful_step_count=20)
