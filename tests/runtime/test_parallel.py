"""Tasks on this machine: order, progress, errors, BLAS threads and Ctrl-C."""

import io
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from joblib import cpu_count, parallel_config
from threadpoolctl import threadpool_info, threadpool_limits
from tqdm import tqdm

from riverside.runtime.parallel import (
    checkpoint,
    local_threads,
    map_threads,
    run_tasks,
    tasks_at_once,
)

PLACES = [(1, None), (2, "threads"), (2, None)]


def new_bar():
    return tqdm(file=io.StringIO(), position=1)  # never closed, so kept off the first line


@pytest.mark.parametrize(("n_jobs", "prefer"), PLACES)
def test_results_keep_their_order_and_every_step_is_counted(n_jobs, prefer):
    def work(item):
        time.sleep(0.02 * (5 - item))
        checkpoint(item)
        return item, os.getpid()

    bar = new_bar()
    items, processes = zip(*run_tasks(work, range(6), bar, n_jobs, prefer=prefer), strict=True)
    assert items == tuple(range(6))
    assert bar.n == 15
    assert (os.getpid() in processes) == (n_jobs == 1 or prefer == "threads")


def test_the_bar_moves_within_a_task_on_a_thread():
    def count_after_a_step(_):
        checkpoint(1)
        return bar.n

    bar = new_bar()
    assert min(run_tasks(count_after_a_step, range(2), bar, 2, prefer="threads")) >= 1


def test_map_threads_stays_in_this_process_under_any_backend():
    with parallel_config(backend="loky"):
        found = map_threads(lambda item: (item, os.getpid()), range(4), 2)
    assert found == [(item, os.getpid()) for item in range(4)]


def test_n_jobs_follows_joblib():
    assert [tasks_at_once(n) for n in (None, 1, 3, -1)] == [1, 1, 3, cpu_count()]
    assert local_threads(-1000) == 1
    with parallel_config(n_jobs=3):
        assert tasks_at_once(None) == tasks_at_once(None, "threads") == local_threads(None) == 3
    for wrong in (0, 1.5, "2"):
        with pytest.raises(ValueError, match="n_jobs must be"):
            tasks_at_once(wrong)


@pytest.mark.parametrize(("n_jobs", "prefer"), PLACES)
def test_tasks_use_one_blas_thread_and_the_caller_keeps_its_own(n_jobs, prefer):
    def threads(item=0):
        time.sleep(0.02 * (item % 3) * np.ones(1)[0])
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = threads()
        assert run_tasks(threads, range(6), new_bar(), n_jobs, prefer=prefer) == [{1}] * 6
        assert threads() == before


def test_an_error_ends_the_other_threads_and_the_tasks_inside_them():
    started, ended = threading.Event(), threading.Event()

    def endless(_):
        started.set()
        try:
            for _ in range(6000):
                time.sleep(0.01)
                checkpoint()
        finally:
            ended.set()

    def work(item):
        if item == 1:
            started.wait()
            raise ValueError("Column 'y' is wrong.")
        run_tasks(endless, [0], new_bar(), 1)
        pytest.fail("the task ran to its end")

    with pytest.raises(ValueError, match="Column 'y'"):
        run_tasks(work, range(2), new_bar(), 2, prefer="threads")
    assert ended.wait(30)


# Each would run for many minutes. The first, short call compiles what the second needs.
ENDLESS = {
    "gibbs": """
from trials import make_trial, quick_fit, tobit
from riverside.models import Wishart
def run(size):
    quick_fit(tobit(prior=Wishart()), make_trial(), sampler="gibbs", draws=9, thin=size, n_jobs=2)
""",
    "folds": """
from dataclasses import replace
from trials import make_trial, quick_fit, tobit
fit = quick_fit(tobit(), make_trial(sites=4), draws=20, tune=20)
def run(size):
    slow = replace(fit, settings=replace(fit.settings, tune=20 + size // 1000))
    slow.leave_out(exact=True, n_jobs=2)
""",
    "bootstrap": """
from riverside.data import load_lalonde
from riverside.estimators import KernelMatching
people = load_lalonde("cps")
def run(size):
    estimator = KernelMatching(n_bootstrap=2 + size // 1000, n_jobs=min(size, 2))
    estimator.fit(people[["age", "re74"]], people["re78"], treatment=people["treat"])
""",
}
INTERRUPTED = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
run(1)
print("ready", flush=True)
try:
    run(10**9)
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
@pytest.mark.parametrize(
    ("work", "delay"),
    [("gibbs", 1), ("folds", 1), ("bootstrap", 0.15), ("bootstrap", 3)],  # workers starting, busy
)
def test_ctrl_c_leaves_no_traceback_and_no_process(work, delay):
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS[work] + INTERRUPTED],
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as child:
        try:
            assert child.stdout.readline() == "ready\n", child.stderr.read()
            time.sleep(delay)
            os.killpg(child.pid, signal.SIGINT)  # as a terminal does: to the workers too
            # Workers inherit the pipes, so these close only when every process has ended.
            _, errors = child.communicate(timeout=60)
        except BaseException:
            os.killpg(child.pid, signal.SIGKILL)
            raise
    assert (child.returncode, errors) == (130, "")
