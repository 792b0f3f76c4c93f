"""Running many tasks on the same data: here, on threads, in processes or on a Dask cluster.

Where they run is joblib's choice, and so the caller's, through ``joblib.parallel_config``. Each
task brings its own seed, so the place never changes the answer.
"""

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from multiprocessing import resource_tracker
from typing import Any

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

STOP_TIMEOUT = 1.5  # seconds to wait for a thread to reach its next checkpoint

_current_run: ContextVar["_Run | None"] = ContextVar("run", default=None)
_limits: list[Any] = []
_limits_lock = threading.Lock()


class Stopped(BaseException):
    """Ends a task whose run is over, by Ctrl-C or by another task's error."""


def run_tasks[T, R](
    work: Callable[[T], R],
    items: Sequence[T],
    bar: tqdm,
    n_jobs: int | None,
    *,
    prefer: str | None = None,
) -> list[R]:
    """``[work(item) for item in items]``, side by side.

    Parameters
    ----------
    work : callable
        Holds the data, as a ``functools.partial`` does. A cluster's workers get it once each.
        It should call `checkpoint` often.
    items : list
        Small things that tell the tasks apart.
    bar : tqdm
        Counts the steps that tasks give to `checkpoint`: at once from a thread, and at the end
        of the task from another process.
    n_jobs : int or None
        See `tasks_at_once`.
    prefer : {"threads", None}
        Threads suit work that releases the GIL. A backend that the caller chose comes first.
    """
    backend, _ = get_active_backend(prefer=prefer)
    jobs = tasks_at_once(n_jobs, prefer)
    new_pool = partial(Parallel, jobs, prefer=prefer, batch_size=1)
    outer = _current_run.get()  # a fold's run, if these are the chains inside that fold
    with one_thread_each(), _Run(bar.update, outer.is_stopped if outer else None) as run:
        if min(jobs, len(items)) <= 1:
            return [run.call(work, item) for item in items]
        if getattr(backend, "uses_threads", False):
            return new_pool()(delayed(run.call)(work, item) for item in items)
    if not _is_cluster(backend):
        calls = [delayed(_call_and_count)(work, item) for item in items]
        return _collect(new_pool(return_as="generator", mmap_mode="c"), calls, bar)

    from riverside.runtime.cluster import on_cluster

    # Dask runs all that it is handed, so only pre_dispatch holds it to the number of jobs.
    ahead = jobs if jobs < tasks_at_once(-1) else 2 * jobs
    with on_cluster(backend.client, work) as remote:
        calls = [delayed(_call_and_count)(remote, item, remote.is_withdrawn) for item in items]
        return _collect(new_pool(return_as="generator", pre_dispatch=ahead), calls, bar)


def map_threads[T, R](work: Callable[[T], R], items: Sequence[T], n_jobs: int) -> list[R]:
    """`run_tasks` without a bar, on this machine's threads whatever backend the caller chose."""
    threads, outer = min(local_threads(n_jobs), len(items)), _current_run.get()
    pool = ThreadPoolExecutor(max(threads, 1))  # joblib's would wait 10 ms for the quickest work
    with one_thread_each(), _Run(int, outer.is_stopped if outer else None) as run:
        try:
            return list((pool.map if threads > 1 else map)(partial(run.call, work), items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def checkpoint(steps: int = 0) -> None:
    """Within a task, count finished steps, and end the task if its run was stopped.

    Ctrl-C reaches only the main thread, so long loops call this. Elsewhere it does nothing.
    """
    if (run := _current_run.get()) is not None:
        run.checkpoint(steps)


def tasks_at_once(n_jobs: int | None, prefer: str | None = None) -> int:
    """What ``n_jobs`` comes to: -1 is every core of this machine, or of the caller's cluster.

    None is what ``joblib.parallel_config`` says, and otherwise 1 here or the whole cluster.
    """
    backend, _ = get_active_backend(prefer=prefer)
    requested = _requested_jobs(n_jobs)
    if requested == 1:
        return 1
    cores = backend.effective_n_jobs(requested)
    # The Dask backend answers with the whole cluster, whatever was asked.
    return min(cores, _jobs_on(cores, requested)) if _is_cluster(backend) else cores


def local_threads(n_jobs: int | None) -> int:
    """The threads for work that stays on this machine, whatever size the caller's cluster is."""
    return _jobs_on(cpu_count(), _requested_jobs(n_jobs))


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread: tasks take the cores, and sums round alike anywhere.

    BLAS has one setting for a whole process, so only the last task to leave restores it.
    """
    with _limits_lock:
        _limits.append(_thread_pools(len(sys.modules)).limit(limits=1))
    try:
        yield
    finally:
        with _limits_lock:
            _limits.pop().restore_original_limits()  # only the first holds the caller's numbers


class _Run:
    """What a run's tasks in one process share: a count of steps, and a flag that stops them."""

    def __init__(
        self, count_steps: Callable[[int], object], caller_stopped: Callable[[], bool] | None
    ) -> None:
        self._count_steps, self._caller_stopped = count_steps, caller_stopped
        self._stopped = False
        self._threads: set[threading.Thread] = set()
        self._lock = threading.Lock()

    def __enter__(self) -> "_Run":
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        # joblib does not wait for its threads, and Python must not exit under compiled code.
        for thread in self._threads - {threading.current_thread()}:
            thread.join(STOP_TIMEOUT)

    def call[T, R](self, work: Callable[[T], R], item: T) -> R:
        self._threads.add(threading.current_thread())
        self.checkpoint(0)
        token = _current_run.set(self)
        try:
            with one_thread_each():
                return work(item)
        finally:
            _current_run.reset(token)

    def is_stopped(self) -> bool:
        return self._stopped or (self._caller_stopped is not None and self._caller_stopped())

    def checkpoint(self, steps: int) -> None:
        if self.is_stopped():
            raise Stopped
        if steps:
            with self._lock:
                self._count_steps(steps)


def _collect(pool: Parallel, calls: Sequence[Any], bar: tqdm) -> list[Any]:
    """The results of delayed calls of `_call_and_count`, with the bar moving as each arrives."""
    results, outputs = [], None
    with pool:
        try:
            with _ctrl_c_blocked():
                outputs = pool(calls)
            for result, steps in outputs:
                results.append(result)
                bar.update(steps)
        except BaseException as error:
            if outputs is not None:
                outputs.throw(error)  # joblib then ends its workers, and does not warn
            raise
    return results


def _call_and_count[T, R](
    work: Callable[[T], R], item: T, caller_stopped: Callable[[], bool] | None = None
) -> tuple[R, int]:
    """In a worker process, which has no bar: a task's result and its number of steps."""
    steps: list[int] = []
    return _Run(steps.append, caller_stopped).call(work, item), sum(steps)


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Processes that start in this block never get Ctrl-C; joblib ends them instead.

    A terminal sends the signal to workers too, and each would print a traceback.
    """
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # now, because starting it unblocks the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _requested_jobs(n_jobs: int | None) -> int:
    if n_jobs is None:
        backend, configured = get_active_backend()
        n_jobs = backend.default_n_jobs if configured is None else configured
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of cores, or -1 for all, not {n_jobs!r}.")
    return int(n_jobs)


def _jobs_on(cores: int, n_jobs: int) -> int:
    """As joblib counts: -1 is every core, and -2 all but one."""
    return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


def _is_cluster(backend: object) -> bool:
    return type(backend).__name__ == "DaskDistributedBackend"  # joblib does not export the class


@lru_cache(1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController()
