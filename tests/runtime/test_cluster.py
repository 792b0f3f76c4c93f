"""Bootstraps, folds and Gibbs chains on a Dask cluster of two worker processes, on loopback."""

import io
import os
import pickle
import time
from functools import partial
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from joblib import cpu_count, parallel_config
from threadpoolctl import threadpool_info, threadpool_limits
from tqdm import tqdm
from trials import make_trial, quick_fit, tobit

from riverside.estimators import KernelMatching, StratifiedMatching, compare
from riverside.models import Wishart
from riverside.runtime.parallel import checkpoint, local_threads, run_tasks, tasks_at_once

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # its status routes, on any free port
            scheduler_kwargs={"dashboard": False},
        ) as workers,
        distributed.Client(workers) as client,
    ):
        yield client


@pytest.fixture
def received(client):
    """Gives the bytes that each worker has read from its sockets since the last call."""

    def count(dask_worker):
        from distributed.comm import tcp

        read = vars(dask_worker).setdefault("uncounted", tcp.from_frames)
        dask_worker.received = 0

        def counted(frames, *args, **kwargs):
            dask_worker.received += sum(memoryview(frame).nbytes for frame in frames)
            return read(frames, *args, **kwargs)

        tcp.from_frames = counted

    def take():
        sizes = client.run(lambda dask_worker: dask_worker.received)
        client.run(count)
        return np.array(list(sizes.values()))

    client.run(count)
    return take


def new_bar():
    return tqdm(file=io.StringIO(), position=1)  # never closed, so kept off the first line


def holds_data(client):
    on_workers = client.run(lambda dask_worker: list(dask_worker.plugins))
    on_scheduler = client.run_on_scheduler(
        lambda dask_scheduler: list(dask_scheduler.worker_plugins)
    )
    return "riverside" in str([on_workers, on_scheduler])


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_bootstrap_is_the_same_and_its_data_cross_once(client, received):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(10_000, 4)), columns=list("abcd"))
    treated = rng.random(len(X)) < 0.2 + 0.1 * (X["a"] > 0)
    y = X["a"] + treated + rng.normal(size=len(X))

    def estimates(replicates):
        both = [kind(n_bootstrap=replicates) for kind in (KernelMatching, StratifiedMatching)]
        return compare(both, X, y, treatment=treated, random_state=0)

    with parallel_config(backend="dask"):
        estimates(2)  # two tasks
        one_copy = received()
        remote = estimates(160)  # sixteen
    assert (one_copy > X.to_numpy().nbytes).all()
    assert (received() < 1.2 * one_copy).all()
    pd.testing.assert_frame_equal(remote, estimates(160), check_exact=True)


def test_gibbs_chains_are_the_same_and_their_data_cross_once(client, received):
    model, trial = tobit(prior=Wishart()), make_trial(size=4000)
    fit = partial(quick_fit, model, trial, sampler="gibbs", draws=10, tune=10)
    with parallel_config(backend="dask"):
        fit(chains=2, n_jobs=-1)
        one_copy = received()
        remote = fit(chains=12, n_jobs=-1)
    assert (one_copy > 8 * (trial["y"] == 0).sum()).all()
    assert (received() < 1.5 * one_copy).all()  # six copies each, if sent with every chain
    assert remote.idata["posterior"].equals(fit(chains=12).idata["posterior"])


@pytest.mark.parametrize("sampler", ["nuts", "gibbs"])
def test_folds_are_the_same_and_their_data_cross_once(client, received, sampler):
    trial = make_trial(size=1500)
    fit = quick_fit(tobit(prior=Wishart()), trial, sampler=sampler, draws=50, tune=100)
    exact = sampler == "gibbs"  # so that chains run inside the folds
    local = fit.leave_out(exact=exact, n_jobs=2)
    with parallel_config(backend="dask"):
        remote = fit.leave_out(exact=exact)
    pd.testing.assert_frame_equal(remote, local, check_exact=True)
    copies = received() / len(pickle.dumps(fit.rows(None).trial))
    assert ((copies > 0.8) & (copies < 1.3)).all()


@pytest.mark.parametrize(("n_jobs", "at_once"), [(None, 4), (-1, 4), (-2, 3), (2, 2), (64, 4)])
def test_n_jobs_counts_the_cores_of_the_cluster(client, n_jobs, at_once):
    def span(_):
        start = time.time()
        time.sleep(0.15)
        return os.getpid(), start, time.time()

    with parallel_config(backend="dask"):
        assert tasks_at_once(n_jobs, "threads") == at_once
        spans = run_tasks(span, range(8), new_bar(), n_jobs, prefer="threads")
    assert {pid for pid, _, _ in spans} == set(client.run(os.getpid).values())
    assert max(sum(a <= start < b for _, a, b in spans) for _, start, _ in spans) <= at_once


def test_local_work_ignores_the_cluster(client):
    with parallel_config(backend="dask"):
        assert local_threads(-1) == cpu_count()
        assert run_tasks(lambda _: os.getpid(), range(2), new_bar(), 1) == [os.getpid()] * 2


def test_workers_use_one_blas_thread_and_get_theirs_back(client):
    def threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def slowly(item):
        time.sleep(0.05 * (item % 3))  # so that a worker's tasks overlap unevenly
        return threads()

    client.run(lambda: bool(np.ones(1) and threadpool_limits(2, "blas")))
    before = client.run(threads)
    with parallel_config(backend="dask"):
        assert run_tasks(slowly, range(12), new_bar(), None) == [{1}] * 12
    assert client.run(threads) == before


def test_the_bar_counts_every_step(client):
    bar = new_bar()
    with parallel_config(backend="dask"):
        run_tasks(checkpoint, range(5), bar, None)
    assert bar.n == 10
    assert not holds_data(client)


def test_an_error_arrives_and_stops_the_other_tasks(client):
    def endless(item):
        for step in range(10**6):
            if item == 0 and step == 30:
                raise ValueError("Column 'y' is wrong.")
            time.sleep(0.01)
            checkpoint()

    with parallel_config(backend="dask"), pytest.raises(ValueError, match="Column 'y'"):
        run_tasks(endless, range(4), new_bar(), None)
    busy = partial(client.run, lambda dask_worker: dask_worker.state.executing_count)
    until(lambda: not any(busy().values()))
    assert not holds_data(client)


def test_workers_must_run_the_same_release(client, monkeypatch):
    def by_process(name, caller=os.getpid()):  # noqa: B008
        return "2.0" if os.getpid() == caller else version("not-installed")

    monkeypatch.setattr("riverside.runtime.cluster.version", by_process)
    with parallel_config(backend="dask"), pytest.raises(ValueError, match=r"2\.0, but .* has none"):
        run_tasks(abs, [1, 2], new_bar(), None)


def test_a_run_outlives_its_workers(client):
    first = set(client.run(os.getpid).values())

    def fatal_at_first(item):
        if os.getpid() in first:
            os._exit(1)  # and a new worker takes its place
        return item

    with parallel_config(backend="dask"):
        assert run_tasks(fatal_at_first, range(8), new_bar(), None) == list(range(8))
    assert first.isdisjoint(client.run(os.getpid).values())
