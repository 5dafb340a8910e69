import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from jaxcorr import io


class Runs:
    """Starts `jaxcorr train`, and reads what it leaves."""

    toy = str(Path(__file__).with_name("toy.py"))

    def __init__(self):
        self.started = []

    def start(self, recipe, workdir, *, devices=1, processes=1, caches=None, **settings):
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        command = [sys.executable, "-m", "jaxcorr", "train", recipe, "--workdir", str(workdir)]
        command += [f"--set={name}={value}" for name, value in settings.items()]
        ranks = [[]]
        if processes > 1:
            with socket.create_server(("127.0.0.1", 0)) as free:
                command += [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", f"--processes={processes}"]
            ranks = [[f"--process-id={rank}"] for rank in range(processes)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        for rank, cache in zip(ranks, caches or [jax.config.jax_compilation_cache_dir] * processes, strict=True):
            own = environment | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
            self.started.append(subprocess.Popen(command + rank, env=own, **pipes))
        return self.started[-processes:]

    def finish(self, processes, status=0):
        printed = [process.communicate(timeout=600)[0] for process in processes]
        assert [process.returncode for process in processes] == [status] * len(processes), "\n".join(printed)
        return printed

    def run(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    def lines(self, workdir):
        return list(map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines()))

    def losses(self, workdir):
        lines = self.lines(workdir)
        assert [line["step"] for line in lines] == list(range(1, len(lines) + 1))
        return [line["loss"] for line in lines]

    def weights(self, workdir):
        return dict(io.read_weights(workdir / "weights.safetensors").arrays)

    def checkpoints(self, workdir):
        return sorted(int(path.name) for path in workdir.glob("checkpoints/*") if path.name.isdigit())


@pytest.fixture
def runs():
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    yield (runs := Runs())
    signal.signal(signal.SIGINT, handler)
    for process in runs.started:
        process.kill()
        process.communicate()
