"""The time of a training step, and how much of a run is spent waiting for data."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from experiments.benchmarks.contenders import Pythons, available
from experiments.benchmarks.speed import race
from jaxcorr import io
from jaxcorr.data import layered

WAIT_HEADER = ("Job", "Step", "Waiting for data")

_SMALL_STEP = "raft-small", "torchvision raft_small", 2, (128, 160), 6
_LARGE_STEP = "raft", "torchvision raft_large", 6, (368, 496), 12
_PAIRS = 64
_RUNS = {
    "batch 2, 128x160, 6 updates": {"batch_size": 2, "crop": "128x160", "iterations": 6, "steps": 120, "log_every": 20},
    "batch 2, 368x496, 12 updates": {"batch_size": 2, "steps": 12, "log_every": 2},
}


def step_rows(pythons: Pythons, repeats: int, *, large: bool = False) -> Iterator[tuple[str, ...]]:
    """Under `speed.HEADER`: the forward pass, the sequence loss, the gradient, its clipping and AdamW.

    The `large` job is one GPU's share of the paper's first stage.
    """
    method, peer, count, size, iterations = _LARGE_STEP if large else _SMALL_STEP
    scenes = jax.vmap(lambda key: layered.flow_scene(key, size))(jax.random.split(jax.random.key(0), count))
    batch, options = (
        (np.array(scenes.frames), np.array(scenes.flow[:, 0])),
        {"training_batch": count, "iterations": iterations},
    )
    entries = [(name, options) for name in [method, *available([peer], pythons)]]
    job = f"training step, batch {count}, {size[0]}x{size[1]}, {iterations} updates"
    yield from race(pythons, job, batch, entries, 3 * repeats)


def wait_rows() -> Iterator[tuple[str, ...]]:
    """RAFT-small on generated pairs of FlyingChairs' size, files and layout. The first line of the log is left out."""
    with tempfile.TemporaryDirectory() as folder:
        for number in range(1, _PAIRS + 1):
            scene, stem = layered.flow_scene(jax.random.key(number), (384, 512)), f"{folder}/data/{number:05d}"
            io.write_flow(f"{stem}_flow.flo", scene.flow[0])
            for index, frame in enumerate(scene.frames, start=1):
                io.write_image(f"{stem}_img{index}.ppm", frame)
        for job, settings in _RUNS.items():
            workdir, chosen = Path(folder, job), settings | {"method": "raft-small", "data": folder}
            command = [sys.executable, "-m", "jaxcorr", "train", "raft", "--workdir", str(workdir)]
            subprocess.run([*command, *(f"--set={k}={v}" for k, v in chosen.items())], check=True, capture_output=True)
            lines = list(map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines()))[1:]
            seconds, waits = np.transpose([(1 / line["steps_per_second"], line["data_wait"]) for line in lines])
            yield job, f"{seconds.mean():.2f} s", f"{np.average(waits, weights=seconds):.2%}"
