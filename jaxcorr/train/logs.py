"""`metrics.jsonl` and TensorBoard's events."""

import contextlib
import json
import math
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2

from jaxcorr.io.buckets import in_bucket
from jaxcorr.io.files import atomic_write
from jaxcorr.train.workdir import METRICS, TENSORBOARD

_FLUSH_SECONDS, _UPLOAD_SECONDS = 10, 120


def _lines_until(file: Path, step: int) -> dict[int, bytes]:
    """Later steps are about to be run again, and the last line may have been cut off."""
    kept = {}
    for line in file.read_bytes().splitlines() if file.exists() else ():
        with contextlib.suppress(KeyError, TypeError, ValueError):
            if (own := json.loads(line)["step"]) <= step:
                kept[own] = line + b"\n"
    return kept


class Logs:
    """The logs of a run that goes on after `step`, whose `line` is added if it is missing.

    Objects in a bucket cannot grow, so there the files are uploaded anew from time to time.
    """

    def __init__(self, folder: Path, step: int, line: Mapping[str, float]) -> None:
        self._stack, self._folder, self._uploaded = contextlib.ExitStack(), folder, time.monotonic()
        self._local = Path(self._stack.enter_context(tempfile.TemporaryDirectory())) if in_bucket(folder) else folder
        with atomic_write(self._local / METRICS) as file:
            file.writelines((kept := _lines_until(folder / METRICS, step)).values())
        self._stack.callback(self._upload)
        self._lines = self._stack.enter_context((self._local / METRICS).open("a"))
        (self._local / TENSORBOARD).mkdir(exist_ok=True)
        # `SummaryWriter` writes in a thread. On a full disk that thread would die, and leave the loop waiting for it.
        events = EventsWriter(str(self._local / TENSORBOARD / "events"), filename_suffix=f".{step}")
        self._events = self._stack.enter_context(contextlib.closing(events))
        self._add(
            step + 1, session_log={"status": "START"}
        )  # TensorBoard then drops the older events from this step on.
        self._flush()
        if step and step not in kept:
            self.write(step, line)

    def write(self, step: int, values: Mapping[str, Any]) -> None:
        """Numbers go to both, and pictures to TensorBoard. JSON has no NaN, so that is null."""
        line: dict[str, Any] = {"step": step}
        for name, value in values.items():
            if np.ndim(value) not in (0, 2, 3):
                raise ValueError(f"{name} has shape {np.shape(value)}, but only numbers and pictures can be logged.")
            if np.ndim(value):
                self._add(step, summary=summary.image(name, np.asarray(value), dataformats="HWC"[: np.ndim(value)]))
            elif math.isfinite(value):
                line[name] = np.asarray(value).item()
                self._add(step, summary=summary.scalar(name, line[name]))
            else:
                line[name] = None
        print(json.dumps(line), file=self._lines, flush=True)
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self._flush()
        if time.monotonic() - self._uploaded > _UPLOAD_SECONDS:
            self._upload()

    def secure(self) -> None:
        """Makes the lines so far outlive this machine, as they must before a checkpoint does."""
        os.fsync(self._lines.fileno())
        self._flush()
        self._upload()

    def _add(self, step: int, **content: Any) -> None:
        self._events.write_event(event_pb2.Event(wall_time=time.time(), step=step, **content))  # pyright: ignore

    def _flush(self) -> None:
        self._events.flush()
        self._flushed = time.monotonic()

    def _upload(self) -> None:
        for file in [self._local / METRICS, *self._local.glob(f"{TENSORBOARD}/*")] if in_bucket(self._folder) else ():
            with atomic_write(self._folder / file.relative_to(self._local)) as copy:
                copy.write(file.read_bytes())
        self._uploaded = time.monotonic()

    def close(self) -> None:
        """Writes what is left."""
        self._stack.close()
