"""What a run needs from Dask beyond joblib's backend. The only module that imports Dask."""

import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Client, Worker, WorkerPlugin, get_worker

from riverside.runtime.parallel import Stopped


@contextmanager
def on_cluster(
    client: Client, work: Callable[..., Any], report: Callable[[int], None]
) -> Iterator["Remote"]:
    """Put ``work`` on every worker, and yield a small stand-in for tasks to carry.

    joblib would pickle it into every task, since it scatters only what Dask's ``sizeof`` finds
    large. Nor will scattering do: Dask clears all copies but one from idle workers, and then sends
    every task to that one. A plugin stays put, and also reaches workers that join later.
    """
    _require_same_release(client)
    name = f"riverside-{uuid4().hex}"

    def hear(event: tuple[float, int]) -> None:
        with suppress(Stopped):
            report(event[1])

    client.subscribe_topic(name, hear)
    try:
        client.register_plugin(_Parcel(work), name)
        yield Remote(name)
    finally:
        client.unsubscribe_topic(name)
        with suppress(ValueError):  # if Ctrl-C came before it was registered
            client.unregister_worker_plugin(name)


@dataclass(frozen=True)
class Remote:
    """On a worker: the work that `on_cluster` put there, and the line back to its caller."""

    name: str

    def __call__(self, item: object) -> Any:
        return self._parcel().opened()(item)

    def send(self, steps: int) -> None:
        self._parcel()
        if steps:
            get_worker().log_event(self.name, steps)

    def _parcel(self) -> Any:
        if (parcel := get_worker().plugins.get(self.name)) is None:
            raise Stopped  # the caller has taken it back
        return parcel


class _Parcel(WorkerPlugin):
    """Work as one pickle. A task opens it, so that its imports do not stall the worker."""

    def __init__(self, work: Callable[..., Any]) -> None:
        self._content: Any = cloudpickle.dumps(work)

    def setup(self, worker: Worker) -> None:
        self._opening = threading.Lock()

    def opened(self) -> Callable[..., Any]:
        with self._opening:
            if isinstance(self._content, bytes):
                self._content = pickle.loads(self._content)
        return self._content


def _require_same_release(client: Client) -> None:
    def release() -> str:  # nested, so that it reaches a worker that cannot import this module
        return next((found.version for found in distributions(name="riverside")), "none")

    ours = release()
    for address, theirs in client.run(release).items():
        if theirs != ours:
            raise ValueError(
                f"Every worker needs riverside {ours}, but the one at {address} has {theirs}."
            )
