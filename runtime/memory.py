"""Refusing at once what could never fit in memory, where the system would kill it much later."""

import sys
from pathlib import Path

import psutil

CGROUP_MEMBERSHIP, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise a ValueError if this process could not take ``n_bytes`` more.

    Parameters
    ----------
    n_bytes : float
    what : str
        The subject of the message, such as ``"4,000 draws of 900 sites"``.
    remedy : str
        A sentence on what to change.
    """
    room = available_memory()
    if n_bytes > room:
        raise ValueError(
            f"{what} would need about {_size(n_bytes)} of memory, but only {_size(room)} is left "
            f"to this process. {remedy}"
        )


def available_memory() -> int:
    """Bytes left under the machine's memory, a container's limit and ``ulimit -v``.

    What other programs hold is not counted, so that a refusal does not come and go with them.
    """
    used = psutil.Process().memory_info()
    room = min([psutil.virtual_memory().total, *_container_limits()]) - used.rss
    if sys.platform != "win32":
        import resource

        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        if cap != resource.RLIM_INFINITY:
            room = min(room, cap - used.vms)
    return max(room, 0)


def _container_limits() -> list[int]:
    """The limits of this process's Linux control group and those above it, version 1 or 2."""
    limits = []
    for line in _read(CGROUP_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        file, group = "memory.limit_in_bytes" if controllers else "memory.max", Path(name[1:])
        limits += [_read(CGROUP_ROOT / controllers / at / file) for at in (group, *group.parents)]
    return [int(limit) for limit in limits if limit.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"
