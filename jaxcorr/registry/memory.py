"""Refusing a job that cannot fit in memory, before the system ends the process for it."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import psutil

from jaxcorr.registry import cgroups
from jaxcorr.registry.devices import working_devices

_ALWAYS_FITS = 2**26


def available_bytes() -> int:
    """What the default device can still allocate. For a CPU, that respects the limits of a container or a batch job."""
    stats = working_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return stats["bytes_limit"] - stats["bytes_in_use"]
    return min([psutil.virtual_memory().available, *cgroups.free_bytes()])


@functools.lru_cache(maxsize=256)
def _required_bytes(function: Any, tree: Any, types: tuple[Any, ...]) -> int:
    """Asks the compiler. The call that follows reuses the compiled program."""
    leaves = [jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type) for kind in types]
    stats = function.lower(*tree.unflatten(leaves)).compile().memory_analysis()
    return stats.temp_size_in_bytes + stats.output_size_in_bytes + stats.argument_size_in_bytes if stats else 0


def check_fits(required: int, job: str, advice: str) -> None:
    """Raises `MemoryError` if a job needs more bytes than are available."""
    if required > _ALWAYS_FITS and required > (available := available_bytes()):
        raise MemoryError(
            f"{job} needs {required / 2**30:.1f} GiB of memory, but {available / 2**30:.1f} GiB are free; {advice}."
        )


@contextlib.contextmanager
def out_of_memory_explained(job: str, advice: str) -> Iterator[None]:
    """Turns a device's failure to allocate into a `MemoryError`."""
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise MemoryError(f"{job} ran out of memory; {advice}.") from error


def run_if_it_fits(function: Any, arguments: tuple[Any, ...], job: str, advice: str) -> Any:
    """Calls a jitted function on concrete arguments, or raises a `MemoryError` that names the job and gives advice."""
    leaves, tree = jax.tree.flatten(arguments)
    with out_of_memory_explained(job, advice):
        check_fits(_required_bytes(function, tree, tuple(map(jax.typeof, leaves))), job, advice)
        return function(*arguments)
