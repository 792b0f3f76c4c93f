"""Brief work on this machine's threads, for NumPy calls and kernels that release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from riverside.runtime.parallel import checkpoint, local_threads, one_thread_each


def map_threads[T, R](work: Callable[[T], R], items: Sequence[T], n_jobs: int) -> list[R]:
    """``[work(item) for item in items]``. Ctrl-C waits only for the items that have begun."""
    threads, results = min(local_threads(n_jobs), len(items)), []
    with one_thread_each(), ThreadPoolExecutor(max(threads, 1)) as pool:
        try:
            for result in (pool.map if threads > 1 else map)(work, items):
                checkpoint()
                results.append(result)
        finally:
            pool.shutdown(cancel_futures=True)
    return results
