import psutil
import pytest

from jaxcorr.registry import cgroups, memory

MB = 2**20


def v1(limit, usage=0, cache=0):
    statistics = f"active_file 0\ntotal_active_file {cache * MB // 2}\ntotal_inactive_file {cache * MB // 2}\n"
    limit = limit * MB if limit else 9223372036854771712
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": usage * MB, "memory.stat": statistics}


def v2(limit, usage=0, cache=0):
    statistics = f"anon 1\nactive_file {cache * MB // 2}\ninactive_file {cache * MB // 2}\n"
    return {"memory.max": limit * MB if limit else "max", "memory.current": usage * MB, "memory.stat": statistics}


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lays out what the kernel shows of a process and its groups, mounted on a path with a space."""

    def lay_out(membership, root, kind, groups):
        point = tmp_path / "c group"
        for group, files in groups.items():
            (point / group).mkdir(parents=True, exist_ok=True)
            for name, value in files.items():
                (point / group / name).write_text(f"{value}".strip() + "\n")
        escaped = str(point).replace(" ", r"\040")
        mounts = ["1 0 8:1 / / rw - ext4 /dev/sda1 rw", f"2 1 0:9 {root} {escaped} rw shared:4 - {kind}"]
        (tmp_path / "mountinfo").write_text("\n".join(mounts) + "\n")
        (tmp_path / "cgroup").write_text(membership + "\n")
        monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)

    return lay_out


V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw,nsdelegate"


@pytest.mark.parametrize(
    ("membership", "root", "kind", "groups", "free"),
    [
        ("0::/user/a:b.scope", "/", V2, {"user": v2(None), "user/a:b.scope": v2(90, 20), "other": v2(1)}, 70),
        ("0::/job/step/task", "/", V2, {"job": v2(90, 60), "job/step": v2(80, 10), "job/step/task": v2(None)}, 30),
        ("0::/", "/", V2, {".": v2(90, 88, cache=60)}, 62),
        ("0::/", "/", V2, {".": v2(90, 91)}, 0),
        ("5:cpu:/x\n4:memory:/job/step\n0::/", "/", V1, {"x": v1(1), "job": v1(90, 50, 20), "job/step": v1(None)}, 60),
        ("4:memory:/docker/abc/inner", "/docker/abc", V1, {".": v1(90, 10), "inner": v1(50, 10)}, 40),
        ("4:memory:/", "/docker/abc", V1, {".": v1(90, 10)}, 80),
    ],
)
def test_the_tightest_limit_of_the_own_group_and_its_ancestors_counts(system, membership, root, kind, groups, free):
    system(membership, root, kind, groups)
    assert min(cgroups.free_bytes()) == free * MB
    if "bytes_limit" not in (memory.working_devices()[0].memory_stats() or {}):
        assert memory.available_bytes() == free * MB


def test_where_the_usage_is_hidden_that_of_the_process_counts(system):
    system("0::/", "/", V2, {".": {"memory.max": 2**40}})
    assert next(cgroups.free_bytes()) == pytest.approx(2**40 - psutil.Process().memory_info().rss, abs=50 * MB)


def test_a_system_without_groups_has_no_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    assert not list(cgroups.free_bytes())
