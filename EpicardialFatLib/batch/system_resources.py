"""The processor and memory limits that determine how many cases can be measured in parallel."""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path

JOB_MEMORY_BYTES = 2_000_000_000  # A thin-slice chest CT, with its masks and the networks.
_MAX_PROCESS_COUNT = 61  # The maximum size of a process pool on Windows.


def count_usable_cores() -> int:
    """Return the number of cores available to this process, which a scheduler or a container may limit."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota_us, period_us = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        core_count = min(core_count, max(1, int(quota_us) // int(period_us)))
    return core_count


def get_memory_bytes() -> int:
    """Return the size of the physical memory, or the container's memory limit if that is lower."""
    if sys.platform == "win32":
        memory_status = (ctypes.c_uint64 * 8)(64)  # A MEMORYSTATUSEX: its own size, then the physical memory.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(ctypes.byref(memory_status))
        return int(memory_status[1])
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):
        memory_bytes = min(memory_bytes, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory_bytes


def get_default_process_count() -> int:
    """Return one process per core, limited so that the jobs use at most half of the memory."""
    return max(1, min(count_usable_cores(), get_memory_bytes() // 2 // JOB_MEMORY_BYTES, _MAX_PROCESS_COUNT))
