"""Several hosts: joining them, and laying out their devices."""

import contextlib
import secrets
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import AxisType, Mesh

from jaxcorr.io.buckets import as_path
from jaxcorr.train.step import AXIS


def connect(coordinator: str | None = None, processes: int | None = None, process_id: int | None = None) -> None:
    """Joins the other hosts. Call it on each of them, before anything uses a device.

    Args:
        coordinator: The `host:port` of process 0. On a TPU pod, and under Slurm or Open MPI, JAX finds all three.
        processes: How many there are.
        process_id: This one's number, from 0.
    """
    # That service would swallow a SIGTERM that came before the loop listens for it.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(coordinator, processes, process_id)


def make_mesh(batch_size: int) -> Mesh:
    """One axis over all devices; or on a single host, over as many as can share a batch evenly."""
    devices = jax.devices()
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        raise ValueError("There are several hosts; add --distributed, or call jaxcorr.train.connect() first.")
    if jax.process_count() > 1 and batch_size % len(devices):
        raise ValueError(f"{len(devices)} devices cannot share {batch_size} examples evenly; raise batch_size.")
    count = max(count for count in range(1, len(devices) + 1) if batch_size % count == 0)
    return Mesh(np.array(devices[:count]), (AXIS,), axis_types=(AxisType.Auto,))


def is_leader() -> bool:
    """Whether this is the one process that writes logs and weights."""
    return jax.process_index() == 0


def meet(name: str) -> None:
    """Waits until every host has come here."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def keep_cache_only_if_shared() -> None:
    """On several hosts, turns JAX's compilation cache off unless all of them use the same folder.

    Only process 0 writes to the cache. If it alone finds a program there, the others compile it, and on GPUs they wait
    for ever for its share of the autotuning.
    """
    if not jax.distributed.is_initialized() or jax.process_count() == 1:
        return
    folder = jax.config.values["jax_enable_compilation_cache"] and jax.config.values["jax_compilation_cache_dir"]
    _use_cache(False)  # The hosts confer through compiled programs.
    _use_cache(_is_shared(as_path(folder) if folder else None))


def _use_cache(enabled: bool) -> None:
    jax.config.update("jax_enable_compilation_cache", enabled)
    compilation_cache.reset_cache()  # JAX reads the option only once.


def _is_shared(folder: Path | None) -> bool:
    """Whether all hosts see a file that process 0 puts there. Its name is new, so no host remembers it as missing."""
    number = multihost_utils.broadcast_one_to_all(np.uint32(secrets.randbits(32)))
    marker = folder / f".shared-{int(number)}" if folder else None
    if marker and is_leader():
        with contextlib.suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    meet("marked")
    seen = multihost_utils.process_allgather(np.bool_(marker is not None and marker.exists()))
    if marker and is_leader():
        with contextlib.suppress(OSError):
            marker.unlink()
    return bool(seen.all())
