"""Running functions concurrently on threads."""

import threading

import pytest

from EpicardialFatLib.threads import map_in_threads, run_concurrently


def test_concurrent_calls_overlap_and_return_results_in_order():
    barrier = threading.Barrier(2, timeout=30)
    assert run_concurrently(lambda: (barrier.wait(), "a")[1], lambda: (barrier.wait(), "b")[1]) == ("a", "b")
    assert map_in_threads(lambda value: -value, range(20), thread_count=3) == [-value for value in range(20)]


def test_an_exception_on_another_thread_propagates():
    with pytest.raises(ZeroDivisionError):
        run_concurrently(lambda: 1, lambda: 1 / 0)
