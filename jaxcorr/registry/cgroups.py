"""The memory that Linux's control groups leave to this process. Containers, Slurm and systemd set limits there."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_PROCESS = Path("/proc/self")
_UNLIMITED = 2**60  # Version 1 has no word for it, and writes a number near 2**63.


class _Version(NamedTuple):
    """The files of a group's limit and usage, and the entries of `memory.stat` that the kernel frees when it must."""

    limit: str
    usage: str
    reclaimable: tuple[str, ...]


_VERSIONS = {
    "cgroup": _Version("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
    "cgroup2": _Version("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
}


def _lines(file: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return os.fsdecode(file.read_bytes()).splitlines()
    return []


def _number(file: Path) -> int | None:
    return next((int(line) for line in _lines(file) if line.isdecimal()), None)


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _groups() -> Iterator[tuple[Path, _Version]]:
    """The folders of the process's own group and of its ancestors, as far as they are mounted."""
    own: dict[str, PurePosixPath] = {}
    for _, controllers, path in (line.split(":", 2) for line in _lines(_PROCESS / "cgroup")):
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(_PROCESS / "mountinfo"):
        mount, _, system = line.partition(" - ")
        kind, options = system.partition(" ")[0], system.rpartition(" ")[2].split(",")
        if kind in own and (kind == "cgroup2" or "memory" in options):
            root, point = map(_unescaped, mount.split(" ")[3:5])
            # A container may have only its own part of the tree mounted, and under another name.
            inner = own[kind].relative_to(root) if own[kind].is_relative_to(root) else PurePosixPath()
            yield from ((Path(point, group), _VERSIONS[kind]) for group in (inner, *inner.parents))


def _used(group: Path, version: _Version) -> int:
    """By all the processes of the group. A sandbox may not tell, and then this one's memory stands in."""
    usage, statistics = _number(group / version.usage), dict(map(str.split, _lines(group / "memory.stat")))
    if usage is None or not statistics:
        return psutil.Process().memory_info().rss
    return usage - sum(int(statistics.get(name, 0)) for name in version.reclaimable)


def free_bytes() -> Iterator[int]:
    """What is left under each limit that applies to this process."""
    for group, version in _groups():
        if (limit := _number(group / version.limit)) is not None and limit < _UNLIMITED:
            yield max(limit - _used(group, version), 0)
