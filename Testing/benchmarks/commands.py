"""Speed of every command except `train`, and of each Python API call, on small and on large scans.

Usage:
    python Testing/benchmarks/commands.py DATA
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import SimpleITK as sitk
from processes import measure_command
from scans import create_large_abdomen_scan, create_large_chest_scan, create_large_scan

import EpicardialFatLib as ef
from EpicardialFatLib.images.geometry.itk import from_itk, to_itk

sys.path.insert(0, str(Path(__file__).parents[1]))
from degradation import add_noise
from support import write_dicom


def print_command_time(title, *arguments):
    """Run `epicardial-fat` with `arguments`, and print its time and peak memory under `title`."""
    elapsed_s, peak_mb = measure_command(*arguments)
    print(f"  {title}: {elapsed_s:.1f} s, {peak_mb:.0f} MB", flush=True)


def print_call_time(title, function):
    """Print the time of `function` under `title`, and return its result.

    The second of two calls is timed, which excludes imports and loading the networks.
    """
    for _ in range(2):
        start_s = time.perf_counter()
        result = function()
    print(f"  {title}: {time.perf_counter() - start_s:.2f} s", flush=True)
    return result


def run_epicardial_benchmark(work_directory, cardiac_path):
    """Time `measure`, `export`, `evaluate` and `ef.measure` on `cardiac_path`, writing to `work_directory`."""
    dicom_directory = work_directory / "dicom"
    noisy_path = work_directory / "noisy.nii.gz"
    ct = from_itk(sitk.ReadImage(cardiac_path))
    write_dicom(dicom_directory, ct)
    sitk.WriteImage(to_itk(add_noise(ct, noise_hu=60)), noisy_path, compressionLevel=1)

    default_results = work_directory / "default"
    refined_results = work_directory / "refined"
    dicom_results = work_directory / "from-dicom"
    print_command_time("measure", "measure", cardiac_path, "--out", default_results)
    print_command_time("measure --level-set", "measure", cardiac_path, "--level-set", "--out", refined_results)
    print_command_time("measure, DICOM", "measure", dicom_directory, "--out", dicom_results)
    print_command_time("measure, with 60 HU of noise", "measure", noisy_path, "--out", work_directory / "denoised")
    print_command_time("export", "export", default_results, "--out", work_directory / "export")
    for format_name in ("pdf", "xlsx", "summary", "follow-up", "readings", "dicom"):
        options = ["--format", format_name, "--out", work_directory / f"export-{format_name}"]
        print_command_time(f"export --format {format_name}", "export", dicom_results, *options)
    print_command_time("evaluate", "evaluate", refined_results, default_results, "--out", work_directory / "evaluation")

    result = print_call_time("ef.measure", lambda: ef.measure(cardiac_path))
    print_call_time("Result.masks", lambda: ef.Result.masks.func(result))  # This bypasses the property's cache.
    print_call_time("Result.save", lambda: result.save(tempfile.mkdtemp(dir=work_directory)))


def run_body_fat_benchmark(work_directory, abdomen_path, ct_path, pet_directory):
    """Time abdominal fat on `abdomen_path`, and brown fat on `ct_path` with `pet_directory`, in `work_directory`."""
    print_command_time("abdomen", "abdomen", abdomen_path, "--out", work_directory / "abdomen")
    brown_fat_arguments = ["brown-fat", ct_path, pet_directory, "--out", work_directory / "brown"]
    print_command_time("brown-fat", *brown_fat_arguments)
    print_command_time("brown-fat --register", *brown_fat_arguments, "--register")
    print_call_time("ef.measure_abdomen", lambda: ef.measure_abdomen(abdomen_path))
    print_call_time("ef.measure_brown_fat", lambda: ef.measure_brown_fat(ct_path, pet_directory))


def main(data_directory, work_directory):
    """Run the benchmarks on scans from `data_directory`, writing to `work_directory`."""
    ct_path = data_directory / "chest/ct/acrin-nsclc-042.nii.gz"
    pet_directory = work_directory / "pet"
    shutil.unpack_archive(data_directory / "pet/acrin-nsclc-042-pet.tar.xz", pet_directory, filter="data")
    print_command_time("demo", "demo", "--out", work_directory / "demo")
    print_command_time("suv", "suv", pet_directory, "--out", work_directory / "suv.nii.gz")

    print("small")
    abdomen_path = data_directory / "abdomen/acrin-flt-001.nii.gz"
    run_epicardial_benchmark(work_directory / "small", data_directory / "calcium/ct/ca06.nii.gz")
    run_body_fat_benchmark(work_directory / "small", abdomen_path, ct_path, pet_directory)

    print("512 x 512 x 300")
    large_cardiac_path = work_directory / "heart.nii.gz"
    large_abdomen_path = work_directory / "abdomen.nii.gz"
    large_ct_path = work_directory / "ct.nii.gz"
    for path, image in (
        (large_cardiac_path, create_large_chest_scan(data_directory, slice_count=300)),
        (large_abdomen_path, create_large_abdomen_scan(data_directory, slice_count=300)),
        (large_ct_path, create_large_scan(ct_path, slice_count=300, length_mm=438, pixel_mm=0.89)),
    ):
        sitk.WriteImage(image, path, compressionLevel=1)
    run_epicardial_benchmark(work_directory / "large", large_cardiac_path)
    run_body_fat_benchmark(work_directory / "large", large_abdomen_path, large_ct_path, pet_directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1]), Path(temporary_directory))
