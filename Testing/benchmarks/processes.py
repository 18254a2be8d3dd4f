"""Measurement of the wall-clock time and peak memory of a whole process."""

import os
import subprocess
import sys
import time


def measure_process(*arguments, python_executable=sys.executable):
    """Run `python_executable` with `arguments`, and return its wall-clock time in seconds and its peak memory in MB.

    A child inherits its parent's peak memory, so this file runs as a small intermediate process.
    """
    output = subprocess.check_output([sys.executable, __file__, python_executable, *map(str, arguments)])
    return tuple(map(float, output.split()))


def measure_command(*arguments):
    """Run `epicardial-fat` with `arguments`, and return the result of `measure_process`."""
    return measure_process("-m", "EpicardialFatLib", *arguments)


if __name__ == "__main__":
    start_s = time.perf_counter()
    _, wait_status, resource_usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
    assert wait_status == 0
    print(time.perf_counter() - start_s, resource_usage.ru_maxrss / 1024)
