"""Launches desktop Slicer on a virtual screen, with isolated settings."""

import os
import shutil
import subprocess
from pathlib import Path

SCENARIO_DIRECTORY = Path(__file__).resolve().parent
SLICER_EXECUTABLE = os.environ.get("SLICER") or shutil.which("Slicer")
_PROGRAM_PATHS = {"Slicer": SLICER_EXECUTABLE, "xvfb-run": shutil.which("xvfb-run"), "xdotool": shutil.which("xdotool")}
MISSING_PROGRAMS = [name for name, path in _PROGRAM_PATHS.items() if not path]
SKIP_REASON = f"requires {', '.join(MISSING_PROGRAMS)}; Slicer is found through SLICER or PATH"


def run_in_slicer(script, work_directory, data_directory, *, timeout_s=600):
    """Run the Python file `script` in Slicer, and return its combined standard output and error.

    Args:
        script: The file to run. It can import `driver`.
        work_directory: The working directory, which also holds Slicer's settings.
        data_directory: The directory of the real scans.
        timeout_s: The time after which Slicer is terminated.
    """
    screen_size = os.environ.get("EPICARDIAL_FAT_SCREEN", "1366x768")
    module_directory = os.environ.get("EPICARDIAL_FAT_MODULES", SCENARIO_DIRECTORY.parents[1] / "EpicardialFat")
    startup_code = f"import runpy; runpy.run_path({str(SCENARIO_DIRECTORY / 'start.py')!r})"
    command = ["xvfb-run", "-a", "-s", f"-screen 0 {screen_size}x24", "timeout", str(timeout_s)]
    command += [SLICER_EXECUTABLE, "--no-splash"]
    command += ["--ignore-slicerrc", "--additional-module-paths", str(module_directory), "--python-code", startup_code]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {
        # On Linux, Slicer otherwise drops its whole process to the lowest priority, and times out on a busy machine.
        "SLICER_BACKGROUND_THREAD_PRIORITY": str(os.nice(0)),
        "MALLOC_ARENA_MAX": "2",  # glibc's per-thread arenas would otherwise look like a memory leak.
        "EPICARDIAL_FAT_SCENARIO": str(script),
        "EPICARDIAL_FAT_DATA": str(data_directory),
        "EPICARDIAL_FAT_WORK": str(work_directory),
        "XDG_CONFIG_HOME": str(work_directory / "settings"),
    }
    process = subprocess.run(
        command, env=environment, cwd=work_directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    return process.stdout.decode(errors="replace")


def assert_scenario_passed(output):
    """Assert that Slicer's `output` reports a finished scenario and contains no traceback."""
    assert "scenario finished" in output
    assert "Traceback" not in output


def launch_scenario(scenario_name, work_directory, data_directory):
    """Run the scenario `scenario_name` in `work_directory`, with scans from `data_directory`, and assert success."""
    output = run_in_slicer(SCENARIO_DIRECTORY / f"scenario_{scenario_name}.py", work_directory, data_directory)
    print(output)
    assert_scenario_passed(output)
