"""The peak memory of `jaxcorr flow` on a whole video, against that on its first 30 frames."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from experiments.benchmarks.contenders import command_peak
from jaxcorr import io
from jaxcorr.data import synthetic

HEADER = ("Method", "Frames", "Peak memory", "On the first 30", "Ratio")


def rows(weights: dict[str, Path | None], samples: Path | None) -> Iterator[tuple[str, ...]]:
    """A row for each method, given with its weights."""
    with tempfile.TemporaryDirectory() as folder:
        video = samples / "video/intel_sample_videos/car-detection.mp4" if samples else Path(folder, "generated.mp4")
        if not samples:
            scene = synthetic.flow_pair(240, 920)[0]
            io.write_video(video, (scene[:, 2 * step : 2 * step + 320] for step in range(300)))
        for method, file in weights.items():
            options = ["flow", str(video), "--method", method, *(["--weights", str(file)] if file else [])]
            whole, start = command_peak(options), command_peak([*options, "--stop", "30"])
            memory = (f"{size / 2**20:.0f} MiB" for size in (whole, start))
            yield method, str(len(io.read_video(video))), *memory, f"{whole / start:.2f}"
