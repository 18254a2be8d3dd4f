"""Running the steps of one case in threads. numpy, SimpleITK and ONNX Runtime release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

MAX_THREAD_COUNT = 8


def run_concurrently[First, Second](first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """Call `first` and `second` concurrently, and return both results.

    Neither may modify what the other reads. If both fail, the exception of `first` is raised.
    """
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(second)
        return first(), future.result()


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int = 0
) -> list[Result]:
    """Apply `function` to `items` in a thread pool, and return the results in order.

    A `thread_count` of 0 means one thread per core. At most `MAX_THREAD_COUNT` threads are used.
    """
    with ThreadPoolExecutor(min(MAX_THREAD_COUNT, thread_count or os.cpu_count() or 1)) as pool:
        return list(pool.map(function, items))


def disable_blas_spinning() -> None:
    """Stop OpenBLAS's idle threads from busy-waiting on the cores that network inference needs.

    Call it before numpy is imported, and only in a process that this package owns.
    """
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
