"""What joblib's Dask backend lacks: sending data once, and stopping tasks that have begun."""

import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Client, Worker, WorkerPlugin, get_worker


@contextmanager
def on_cluster(client: Client, work: Callable[..., Any]) -> Iterator["RemoteWork"]:
    """Put ``work`` on every worker, and yield a small stand-in for tasks to carry.

    joblib would pickle the data into every task. As a future, they would draw the tasks to the
    one worker that holds them. A plugin is on every worker, even those that join later.
    """
    _require_same_release(client)
    name = f"riverside-{uuid4().hex}"
    try:
        client.register_plugin(_WorkPlugin(work), name)
        yield RemoteWork(name)
    finally:
        with suppress(ValueError):  # if Ctrl-C came before it was registered
            client.unregister_worker_plugin(name)


@dataclass(frozen=True)
class RemoteWork:
    """On a worker: the work that `on_cluster` put there."""

    name: str

    def __call__(self, item: object) -> Any:
        plugin: Any = get_worker().plugins[self.name]
        return plugin.load()(item)

    def is_withdrawn(self) -> bool:
        return self.name not in get_worker().plugins


class _WorkPlugin(WorkerPlugin):
    """Work as one pickle. A task loads it, so that its imports do not stall the worker."""

    def __init__(self, work: Callable[..., Any]) -> None:
        self._work: Any = cloudpickle.dumps(work)

    def setup(self, worker: Worker) -> None:
        self._lock = threading.Lock()

    def load(self) -> Callable[..., Any]:
        with self._lock:
            if isinstance(self._work, bytes):
                self._work = pickle.loads(self._work)
        return self._work


def _require_same_release(client: Client) -> None:
    ours = version("riverside")
    for address, theirs in client.run(version, "riverside", on_error="return").items():
        if theirs != ours:
            found = theirs if isinstance(theirs, str) else "none"
            raise ValueError(
                f"Every worker needs riverside {ours}, but the one at {address} has {found}."
            )
