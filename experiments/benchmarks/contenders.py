"""Starting workers, and talking to them."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

import jaxcorr

# The command's own peak; that of a child process would also count this one's.
_MEASURED = """
import atexit, jaxcorr.cli
from experiments.benchmarks.worker import host_peak
atexit.register(lambda: print(host_peak()))
jaxcorr.cli.main()
"""


class Run(NamedTuple):
    """A worker's answer."""

    result: np.ndarray
    seconds: float
    peak_bytes: int


class Contender:
    """A method of jaxcorr or of a peer, in its own process."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self.requests, self.replies = requests, replies
        self.device: str = pickle.load(replies)

    def __call__(self, inputs: tuple[Any, ...], **options: Any) -> Run:
        pickle.dump((inputs, options), self.requests)
        self.requests.flush()
        return Run(*pickle.load(self.replies))


Pythons = Mapping[str, str | None]
"""The interpreter of each file of peers, `peers` and `torch_peers`, or None to leave them out."""


def library_of(name: str) -> str:
    """Where a contender is defined."""
    if name in jaxcorr.methods():
        return "jaxcorr"
    return "torch_peers" if name.startswith(("torchvision", "ptlflow", "PyTorch")) else "peers"


def available(names: Iterable[str], pythons: Pythons) -> list[str]:
    """Those of the peers that have an environment."""
    return [name for name in names if pythons[library_of(name)]]


@contextlib.contextmanager
def start(name: str, pythons: Pythons) -> Iterator[Contender]:
    """Starts a method of the table with this Python, and any other with its own."""
    library = library_of(name)
    python = pythons.get(library) or sys.executable
    command = [python, str(Path(__file__).with_name("worker.py")), library, name]
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # The contenders share a GPU.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdin and process.stdout
        yield Contender(process.stdin, process.stdout)


def command_peak(arguments: list[str]) -> int:
    """The peak memory of a command of jaxcorr, which gets a temporary folder for its output."""
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-c", _MEASURED, *arguments, "--output", output]
        return int(subprocess.check_output(command, env=environment, text=True).split()[-1])
