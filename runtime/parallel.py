"""Running many tasks on the same data: here, on threads, in processes or on a Dask cluster.

Where they run is joblib's choice, and so the caller's, through ``joblib.parallel_config``. Each
task brings its own seed, so the place never changes the answer.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

REPORT_EVERY = 0.25  # seconds between a task's reports
PATIENCE = 1.5  # seconds to wait for stopped threads


class Stopped(BaseException):
    """Ends a task whose run is over, by Ctrl-C or by another task's error."""


class Line(Protocol):
    """From a task to its caller."""

    def send(self, steps: int) -> None:
        """Report finished steps. Raises `Stopped` if nobody is waiting for them."""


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
        Counts the steps that tasks give to `checkpoint`.
    n_jobs : int or None
        See `tasks_at_once`.
    prefer : {"threads", None}
        Threads suit work that releases the GIL. A backend that the caller chose comes first.
    """
    backend, _ = get_active_backend(prefer=prefer)
    jobs = tasks_at_once(n_jobs, prefer)
    with one_thread_each(), _Watcher(bar) as watcher:
        if _is_cluster(backend) and _asked(n_jobs) != 1:
            from riverside.runtime.cluster import on_cluster

            # Dask runs all that it is handed, whatever n_jobs says, and joblib never takes it back.
            ahead = 2 * jobs if jobs == backend.effective_n_jobs(-1) else jobs
            pool = Parallel(-1, pre_dispatch=ahead, **_STREAM)
            with on_cluster(backend.client, work, watcher.send) as remote:
                return _collect(pool, remote, remote, items, watcher)
        if min(jobs, len(items)) <= 1:
            return [watcher.take(_run(work, watcher, item)) for item in items]
        pool = Parallel(jobs, prefer=prefer, mmap_mode="c", **_STREAM)
        if getattr(backend, "uses_threads", False):
            return _collect(pool, watcher.counting(work), watcher, items, watcher)
        return _collect(pool, work, None, items, watcher)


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


def checkpoint(steps: int = 0) -> None:
    """Within a task, count finished steps, and end the task if its run was stopped.

    Ctrl-C reaches only the main thread, so long loops call this. Elsewhere it does nothing.
    """
    if (task := _current.get()) is not None:
        task.steps += steps
        task.report()


def tasks_at_once(n_jobs: int | None, prefer: str | None = None) -> int:
    """What ``n_jobs`` comes to: -1 is every core of this machine, or of the caller's cluster.

    None is what ``joblib.parallel_config`` says, and otherwise 1 here or the whole cluster.
    """
    backend, _ = get_active_backend(prefer=prefer)
    asked = _asked(n_jobs)
    if asked == 1:
        return 1
    if _is_cluster(backend):
        cores = backend.effective_n_jobs(-1)
        return min(cores, _share(asked, cores))
    return backend.effective_n_jobs(asked)


def local_threads(n_jobs: int | None) -> int:
    """The threads for work that stays on this machine, whatever size the caller's cluster is."""
    return _share(_asked(n_jobs), cpu_count())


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


@dataclass
class _Task:
    """A running task's steps that are not yet reported, and the task that started it, if any."""

    line: Line | None
    outer: "_Task | None"
    steps: int = 0
    due: float = 0.0

    def report(self) -> None:
        if self.line is not None and (now := time.monotonic()) >= self.due:
            steps, self.steps, self.due = self.steps, 0, now + REPORT_EVERY
            self.line.send(steps)
        if self.outer is not None:
            self.outer.report()


class _Watcher:
    """The caller's end of a run: it moves the bar and, on the way out, stops the threads."""

    def __init__(self, bar: tqdm) -> None:
        self._bar, self._busy, self._stopped = bar, 0, False
        self._change = threading.Condition()

    def __enter__(self) -> "_Watcher":
        return self

    def __exit__(self, *_: object) -> None:
        with self._change:
            self._stopped = True
            self._change.wait_for(lambda: not self._busy, PATIENCE)

    def send(self, steps: int) -> None:
        with self._change:
            if self._stopped:
                raise Stopped
            self._bar.update(steps)

    def take[R](self, finished: tuple[R, int]) -> R:
        self.send(finished[1])
        return finished[0]

    def counting[T, R](self, work: Callable[[T], R]) -> Callable[[T], R]:
        def counted(item: T) -> R:
            with self._change:
                self._busy += 1
            try:
                return work(item)
            finally:
                with self._change:
                    self._busy -= 1
                    self._change.notify()

        return counted


_STREAM: dict[str, Any] = {"return_as": "generator", "batch_size": 1}
_current: ContextVar[_Task | None] = ContextVar("task", default=None)
_limits: list[Any] = []
_limits_lock = threading.Lock()


def _run[T, R](work: Callable[[T], R], line: Line | None, item: T) -> tuple[R, int]:
    """One task's result, and the steps that it has not reported."""
    task = _Task(line, _current.get())
    token = _current.set(task)
    try:
        task.report()  # a task that was queued before Ctrl-C ends here
        with one_thread_each():
            return work(item), task.steps
    finally:
        _current.reset(token)


def _collect(
    pool: Parallel, work: Any, line: Line | None, items: Sequence[Any], watcher: _Watcher
) -> list[Any]:
    finished = None
    try:
        with _deaf_to_ctrl_c() if line is None else nullcontext():  # only processes have no line
            finished = pool(delayed(_run)(work, line, item) for item in items)
        return [watcher.take(one) for one in finished]
    except BaseException as error:
        if finished is not None:
            finished.throw(error)  # joblib then ends its workers, and does not warn
        raise


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A terminal sends Ctrl-C to worker processes too, and each would print a traceback.
    Those that start in this block never hear it; joblib ends them instead."""
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    from joblib.externals.loky.backend import resource_tracker as loky_tracker

    for tracker in (resource_tracker, loky_tracker):
        tracker.ensure_running()  # now, because starting one unblocks the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _asked(n_jobs: int | None) -> int:
    if n_jobs is None:
        backend, configured = get_active_backend()
        n_jobs = backend.default_n_jobs if configured is None else configured
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of cores, or -1 for all, not {n_jobs!r}.")
    return int(n_jobs)


def _share(n_jobs: int, cores: int) -> int:
    return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


def _is_cluster(backend: object) -> bool:
    return type(backend).__name__ == "DaskDistributedBackend"


@lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController()
