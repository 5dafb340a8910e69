"""The peak memory of `jaxcorr mvs` on many views, against that on few."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from experiments.benchmarks.contenders import command_peak
from jaxcorr import io
from jaxcorr.data import synthetic

HEADER = ("Job", "Peak memory on 200 views", "On 20", "Ratio")


def _peak(count: int) -> int:
    """On a ring of generated views, whose cloud hardly grows with their number."""
    images, cameras, _ = synthetic.calibrated_views(240, 320, sources=count - 1)[0]
    lines = [str(count)]
    with tempfile.TemporaryDirectory() as folder:
        for view, image in enumerate(images):
            io.write_image(Path(folder, f"{view}.png"), image)
            lines.append(" ".join([f"{view}.png", *map(str, np.vstack(cameras.select(view)).ravel())]))
        Path(folder, "ring_par.txt").write_text("\n".join(lines))
        return command_peak(["mvs", folder])


def rows() -> Iterator[tuple[str, ...]]:
    """With the default method, and the cloud included."""
    many, few = _peak(200), _peak(20)
    yield "jaxcorr mvs, 320x240", f"{many / 2**20:.0f} MiB", f"{few / 2**20:.0f} MiB", f"{many / few:.2f}"
