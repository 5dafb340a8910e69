"""Repairing JAX's persistent compilation cache.

JAX writes an entry in place and never overwrites one. So after a full disk or a kill, an entry that was cut off would
make every later run warn and compile. JAX has no public hook for this, so its reader is wrapped.
"""

import contextlib
import functools
from pathlib import Path
from typing import Any

import jax
from jax._src import compilation_cache

_ENTRY, _LAST_USE = "-cache", "-atime"


def _folder() -> Path | None:
    """None for a cache in a bucket, where a file is written whole or not at all."""
    name = jax.config.values["jax_compilation_cache_dir"]
    return Path(name) if name and "://" not in str(name) else None


@functools.cache
def _remove_unreadable_entries() -> None:
    """From now on, an entry that cannot be read counts as missing, and so JAX writes it again."""
    if (read := getattr(compilation_cache, "get_executable_and_time", None)) is None:
        return

    def read_or_remove(key: str, *arguments: Any, **options: Any) -> Any:
        try:
            return read(key, *arguments, **options)
        except Exception:  # Each kind of compression, and XLA, has errors of its own.
            if (folder := _folder()) is None:
                raise
            (folder / f"{key}{_ENTRY}").unlink(missing_ok=True)
            return None, None

    compilation_cache.get_executable_and_time = read_or_remove


def _date_undated_entries(folder: Path) -> None:
    """A write that was cut short leaves no time of last use, and then a cache of limited size takes no new entry."""
    with contextlib.suppress(OSError):
        names = {file.name for file in folder.iterdir()}
        for name in {name.removesuffix(_ENTRY) + _LAST_USE for name in names if name.endswith(_ENTRY)} - names:
            (folder / name).touch()  # An empty one stands for the oldest.


def repair() -> None:
    """Makes the cache that JAX is set to use recover from writes that were cut off."""
    _remove_unreadable_entries()
    if (folder := _folder()) and jax.config.values["jax_compilation_cache_max_size"] != -1:
        _date_undated_entries(folder)
