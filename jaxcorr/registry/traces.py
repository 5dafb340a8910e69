"""Keeping traced programs between processes.

JAX's own cache is keyed by the traced program, so a new process still spends most of a short run on tracing. Here
the key is what decides the trace: our source files, the libraries, the function, its options and its arguments' types.
"""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax
import jax
import psutil

from jaxcorr.io.files import atomic_write

_KEPT = 128
_SETTINGS = ("jax_enable_x64", "jax_default_matmul_precision", "jax_default_prng_impl", "jax_threefry_partitionable")

folder: Path | None = None
"""Where they are kept. The command line sets it. It is off in Python, where a session can change our functions."""


@functools.cache
def _origin() -> str | None:
    """None if a file has changed since this process began, and so may not hold the code that is running."""
    stamps = [
        (str(file), (stat := file.stat()).st_mtime_ns, stat.st_size) for file in Path(__file__).parents[1].rglob("*.py")
    ]
    if max(changed for _, changed, _ in stamps) > 1e9 * psutil.Process().create_time():
        return None
    return repr((sorted(stamps), sys.version, jax.__version__, flax.__version__))


def _read(file: Path) -> jax.export.Exported | None:
    """A file starts with the hash of the rest, since a damaged program could crash the process."""
    with contextlib.suppress(OSError):
        if (data := file.read_bytes())[:32] == hashlib.sha256(data[32:]).digest():
            os.utime(file)
            return jax.export.deserialize(bytearray(data[32:]))
    return None


def _write(file: Path, program: jax.export.Exported) -> None:
    """A cache that cannot be written only costs time."""
    with contextlib.suppress(OSError):
        with atomic_write(file) as stream:
            stream.write(hashlib.sha256(data := program.serialize()).digest() + data)
        for old in sorted(file.parent.glob("*.trace"), key=lambda path: -path.stat().st_mtime)[_KEPT:]:
            old.unlink()


@functools.lru_cache(maxsize=16)
def _program(function: Callable[..., Any], tree: Any, types: tuple[Any, ...], file: Path) -> Callable[..., Any]:
    def flat(*leaves: Any) -> tuple[Any, ...]:
        return tuple(function(*tree.unflatten(leaves)))

    if (program := _read(file)) is None:
        leaves = [jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type) for kind in types]
        _write(file, program := jax.export.export(jax.jit(flat))(*leaves))

    def call(*arguments: Any) -> Any:
        return program.call(*jax.tree.leaves(arguments))

    call.__name__ = function.__name__  # For logs and profiles.
    return jax.jit(call)


def recalled(function: Callable[..., Any], arguments: tuple[Any, ...], options: Any = None) -> Callable[..., Any]:
    """A jitted function of ours that returns a tuple, traced at most once for such arguments while `folder` is set.

    The `repr` of the `options` must tell all that the arguments hold beside their arrays. The result is a plain tuple.
    """
    if folder is None or _origin() is None:
        return function
    leaves, tree = jax.tree.flatten(arguments)
    types, settings = tuple(map(jax.typeof, leaves)), [getattr(jax.config, name) for name in _SETTINGS]
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(arguments)]
    key = repr((_origin(), jax.default_backend(), settings, function.__qualname__, options, paths, types))
    return _program(function, tree, types, folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.trace")
