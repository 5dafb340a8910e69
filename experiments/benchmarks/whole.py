"""What a user waits for beyond a warm call: a whole command, and larger images."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np

import jaxcorr
from experiments.benchmarks.contenders import start
from jaxcorr.data import synthetic

START_HEADER = ("Whole process", "Time", "Importing JAX and adding two arrays", "Ratio")
SCALE_HEADER = ("Method", "Sizes", "Times", "Ratio", "Peak memory", "Ratio")


def start_rows(repeats: int) -> Iterator[tuple[str, ...]]:
    """The first run, which fills a new cache, is left out. The two take turns."""
    with tempfile.TemporaryDirectory() as folder:
        for name, image in zip(("left", "right"), jaxcorr.data.motorcycle()[:2], strict=True):
            jaxcorr.io.write_image(f"{folder}/{name}.png", image)
        own = ["-m", "jaxcorr", "stereo", f"{folder}/left.png", f"{folder}/right.png", "-o", f"{folder}/d.pfm"]
        plain = ["-c", "import jax.numpy as jnp; (jnp.ones(2) + jnp.ones(2)).block_until_ready()"]
        environment = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}

        def seconds(arguments: list[str]) -> float:
            began = time.perf_counter()
            settings = environment | {"XDG_CACHE_HOME": folder}
            subprocess.run([sys.executable, *arguments], env=settings, check=True, stdout=subprocess.DEVNULL)
            return time.perf_counter() - began

        ours, theirs = np.median([[seconds(own), seconds(plain)] for _ in range(1 + repeats)][1:], axis=0)
    yield "A second `jaxcorr stereo` on Motorcycle", f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.1f}"


def scale_rows(repeats: int) -> Iterator[tuple[str, ...]]:
    """Each default method on ten times the pixels, with as many labels. The two sizes take turns."""
    jobs = {
        "variational": (lambda *size: synthetic.flow_pair(*size)[:2], {}),
        "sgm": (lambda *size: synthetic.stereo_pair(*size)[:2], {"max_disparity": 64}),
        "plane-sweep": (lambda *size: synthetic.calibrated_views(*size)[:1], {}),
    }
    for name, (make, options) in jobs.items():
        inputs = make(480, 640), make(1518, 2024)
        with start(name, {}) as small, start(name, {}) as large:
            runs = [[small(inputs[0], **options)[1:], large(inputs[1], **options)[1:]] for _ in range(1 + repeats)]
        (quick, slow), (little, much) = np.median(np.array(runs)[1:, :, 0], axis=0), np.array(runs)[-1, :, 1] / 2**20
        times, memory = f"{quick:.3f} s, {slow:.2f} s", f"{little:.0f} MiB, {much:.0f} MiB"
        yield f"`{name}`", "640x480, 2024x1518", times, f"{slow / quick:.1f}", memory, f"{much / little:.1f}"
