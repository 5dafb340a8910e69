"""The work folder, which belongs to one run and is refused to any other."""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import jax

from jaxcorr.io.buckets import file_size, in_bucket
from jaxcorr.io.files import atomic_write, check_writable, read_bytes
from jaxcorr.train.description import check_format
from jaxcorr.train.hosts import is_leader, meet

RUN, METRICS, CHECKPOINTS, TENSORBOARD = "run.json", "metrics.jsonl", "checkpoints", "tensorboard"
WEIGHTS, LATEST = "weights.safetensors", "latest.safetensors"

_PATIENCE_SECONDS = 90  # By default, NFS believes for up to a minute that a file does not exist.


def _read_record(folder: Path) -> dict[str, Any]:
    """What `run.json` holds."""
    found: Any = None
    with contextlib.suppress(ValueError):
        found = json.loads(read_bytes(folder / RUN))
    check_format(found, folder / RUN)
    return found


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    """Replaces `run.json`. All hosts may call it, and one writes."""
    if is_leader():
        with atomic_write(folder / RUN) as file:
            file.write(json.dumps(record, indent=2).encode())


def begun_run(folder: Path) -> dict[str, Any] | None:
    """The record of the run whose results the folder holds, if any. It raises if that is no run that can go on.

    A run that failed before its first result leaves nothing to protect, so its settings can be put right.
    """
    check_writable(folder / RUN)
    results = [name for name in (METRICS, WEIGHTS) if (folder / name).exists() and file_size(folder / name)]
    results += [CHECKPOINTS] if any(folder.glob(f"{CHECKPOINTS}/*")) else []
    if results and not (folder / RUN).exists():
        raise FileExistsError(f"{folder} has {results[0]}, but no {RUN} to say of which run; choose another folder.")
    record = _read_record(folder) if results else None
    if WEIGHTS in results and not any(path.name.isdecimal() for path in folder.glob(f"{CHECKPOINTS}/*")):
        raise FileExistsError(
            f"{folder} has a finished run's weights, but no checkpoint to go on from; choose another."
        )
    return record


def _wait_until_seen(folder: Path) -> None:
    """Waits for what process 0 has made. Listing a folder makes NFS ask its server again."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not ((folder / RUN).exists() and (in_bucket(folder) or (folder / CHECKPOINTS).exists())):
        if time.monotonic() > deadline:
            raise ValueError(f"Process {jax.process_index()} sees another {folder}; use a bucket or a shared disk.")
        time.sleep(0.25)
        for place in () if in_bucket(folder) else (*reversed(folder.absolute().parents), folder):
            with contextlib.suppress(OSError), os.scandir(place) as entries:
                next(entries, None)


@contextlib.contextmanager
def claim(folder: Path, record: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Keeps the folder for this run. Its lock ends with the process, however that ends.

    Yields:
        The record that the folder holds, which is `record` if it had no results.
    """
    with contextlib.ExitStack() as stack:
        if is_leader() and not in_bucket(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
            except filelock.Timeout:
                raise ValueError(
                    f"Another process is training in {folder}; if both are one run, add --distributed."
                ) from None
            (folder / CHECKPOINTS).mkdir(exist_ok=True)
        if is_leader() and not begun_run(folder):
            write_record(folder, record)
        meet("claimed")
        _wait_until_seen(folder)
        found = _read_record(folder)
        meet("read")
        yield found
