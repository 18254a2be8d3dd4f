"""Run a command in this checkout's environment, starting from any Python 3.10 or later.

    python3 run.py epicardial-fat demo
    python3 run.py --extra test pytest

The arguments are those of `uv run`. This script first provides uv and the Python version in `.python-version`, or
that of a leading `--python VERSION`. It installs uv into `.tools` if it is not on PATH.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).resolve().parent
TOOLS_DIRECTORY = PROJECT_DIRECTORY / ".tools"


def main(arguments: list[str]) -> int:
    if not arguments:
        sys.exit(__doc__)
    python_version = (PROJECT_DIRECTORY / ".python-version").read_text(encoding="utf-8").strip()
    if arguments[0] == "--python" and len(arguments) > 1:
        python_version = arguments[1]
        arguments = arguments[2:]
    uv_path = ensure_uv()
    python_path = ensure_python(uv_path, python_version)
    command = [uv_path, "run", "--project", str(PROJECT_DIRECTORY), "--python", python_path, *arguments]
    if os.name == "posix":
        os.execv(uv_path, command)  # Signals then reach the command directly.
    return subprocess.run(command, check=False).returncode


def ensure_uv() -> str:
    """Return the path of uv, after installing it with pip if necessary."""
    target_directory = TOOLS_DIRECTORY / "uv"
    search_path = os.pathsep.join([*os.get_exec_path(), str(target_directory / "bin")])
    if not shutil.which("uv", path=search_path):
        pip_command = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target", target_directory]
        subprocess.run([*map(str, pip_command), "uv"], check=False)
    return shutil.which("uv", path=search_path) or sys.exit("pip could not install uv. Install uv and put it on PATH.")


def ensure_python(uv_path: str, version: str) -> str:
    """Return the path of Python `version`: an installed one, else uv's download, else conda-forge's build."""
    conda_prefix = TOOLS_DIRECTORY / f"python{version}"
    install_commands = [[uv_path, "python", "install", "--no-bin", version]]
    if shutil.which("micromamba"):  # uv downloads from GitHub, which some networks block.
        install_commands.append(
            ["micromamba", "create", "-qy", "-p", str(conda_prefix), "-c", "conda-forge", f"python={version}"]
        )
    while not (python_path := find_python(uv_path, version) or find_python(uv_path, str(conda_prefix))):
        if not install_commands:
            sys.exit(f"Python {version} was not found and could not be installed. Install it and put it on PATH.")
        command = install_commands.pop(0)
        print(f"Installing Python {version} with {Path(command[0]).stem}.", file=sys.stderr)
        subprocess.run(command, check=False)
    return python_path


def find_python(uv_path: str, request: str) -> str:
    """Return the interpreter for `request`, a version or a directory, or an empty string if there is none."""
    command = [uv_path, "python", "find", "--system", "--no-project", request]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False).stdout.strip()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
