"""Requests that cannot fit are refused, under each kind of limit."""

import psutil
import pytest

from riverside.runtime import memory
from riverside.runtime.memory import available_memory, require_memory


def test_more_than_the_machine_has_is_refused_with_cause_and_remedy():
    require_memory(1e6, "A little", "")
    with pytest.raises(ValueError, match=r"^Many draws would need about 1,000,000\.0 GB.*Fewer\.$"):
        require_memory(1e15, "Many draws", "Fewer.")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/jobs/one", {"jobs/one/memory.max": "max", "jobs/memory.max": "{}"}),
        ("0::/not/mounted", {"memory.max": "{}"}),
        ("5:cpu:/other\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "{}"}),
    ],
)
def test_a_containers_limit_counts(membership, files, tmp_path, monkeypatch):
    limit = psutil.Process().memory_info().rss + 200e6
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(int(limit)) + "\n")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    assert available_memory() == pytest.approx(200e6, abs=20e6)


def test_a_cap_on_address_space_counts(monkeypatch):
    resource = pytest.importorskip("resource")
    cap = psutil.Process().memory_info().vms + 200_000_000
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (cap, cap))
    assert available_memory() == pytest.approx(200e6, abs=20e6)
