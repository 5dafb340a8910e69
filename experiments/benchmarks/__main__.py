"""Prints accuracy, warm time, compile time and peak memory beside the peers, as Markdown. Run `make benchmark`."""

import argparse
import os
import platform
from collections.abc import Iterable, Sequence
from pathlib import Path

import jax

import jaxcorr
from experiments.benchmarks import (
    accuracy,
    motion,
    overfitting,
    scenes,
    short_runs,
    solvers,
    speed,
    tracking,
    training,
    unsupervised,
    video,
    whole,
)
from experiments.benchmarks.contenders import available
from jaxcorr.registry import TASKS, find_method

_PARTS = (
    "accuracy",
    "speed",
    "whole",
    "video",
    "scenes",
    "tracking",
    "motion",
    "solvers",
    "training",
    "large-step",
    "overfitting",
    "short-runs",
    "unsupervised",
)
_CHECKPOINTS = {
    "mc-cnn": "mccnn-fast-middlebury.pt",
    "mvsnet": "mvsnet.ckpt",
    "r-mvsnet": "rmvsnet.pth",
    "patchmatchnet": "patchmatchnet.ckpt",
    "aa-rmvsnet": "aa-rmvsnet-dtu.ckpt",
}


def _print_table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def _usable_weights(methods: list[str], samples: Path | None) -> dict[str, Path | None]:
    """The methods that need no download, and the networks whose weights lie beside the samples."""
    files = {name: samples and samples.parent / "weights" / _CHECKPOINTS.get(name, f"{name}.pth") for name in methods}
    networks = {name: file for name, file in files.items() if file and file.exists()}
    return {name: None for name in methods if find_method(name).is_self_contained} | networks


def main() -> None:
    """Parses the options, and runs the chosen parts."""
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="the Python of an environment with requirements-peers.txt")
    parser.add_argument("--torch", metavar="PYTHON", help="the Python of an environment with requirements-torch.txt")
    parser.add_argument("--method", action="append", choices=jaxcorr.methods(), help="repeatable; by default all")
    parser.add_argument("--only", choices=_PARTS)
    parser.add_argument("--repeats", type=int, default=15, help="warm runs, of which the median is taken")
    options = parser.parse_args()
    methods = options.method or jaxcorr.methods()
    samples = Path(folder, "data") if (folder := os.environ.get("JAXCORR_SAMPLES")) else None
    jax.config.update("jax_platforms", "cpu")  # An accelerator is left to the workers.

    def asked(part: str) -> bool:
        """For a part that `--method` does not choose from."""
        return options.only == part or not (options.only or options.method)

    print(f"JAX {jax.__version__}, Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}")
    pythons = {"peers": options.peers, "torch_peers": options.torch}
    weights = _usable_weights(methods, samples)
    for task in TASKS if options.only in (None, "accuracy") else ():
        if names := [name for name in jaxcorr.methods(task) if name in weights]:
            columns = accuracy.columns(task, samples)
            names += available(accuracy.PEERS[task], pythons)
            rows = (accuracy.row(name, weights.get(name), columns, pythons) for name in names)
            _print_table(["Method", *(column.title for column in columns)], rows)
            if (default := jaxcorr.methods(task)[0]) in names:
                distinct = [column for column in columns if column.measure not in ("bad_0.5", "within_1")]
                halves = ([column.title, f"{accuracy.confidence(default, column):.3f}"] for column in distinct)
                _print_table(["Samples", f"Error of {default}'s most confident half, against all"], halves)
    if options.only in (None, "speed"):
        _print_table(speed.HEADER, (row for name in methods for row in speed.rows(name, pythons, options.repeats)))
    if asked("whole"):
        _print_table(whole.START_HEADER, whole.start_rows(min(options.repeats, 7)))
        _print_table(whole.SCALE_HEADER, whole.scale_rows(min(options.repeats, 3)))
    streamed = {name: file for name, file in weights.items() if name in ("variational", "raft-small")}
    if options.only in (None, "video") and streamed:
        _print_table(video.HEADER, video.rows(streamed, samples))
    if options.only in (None, "scenes") and "plane-sweep" in methods:
        _print_table(scenes.HEADER, scenes.rows())
    if asked("tracking"):
        _print_table(tracking.HEADER, tracking.rows(samples, options.repeats))
    if asked("motion"):
        _print_table(motion.HEADER, motion.rows(samples))
    if asked("solvers"):
        _print_table(solvers.HEADER, solvers.rows(options.repeats))
    if options.only in (None, "training") and "raft-small" in methods:
        _print_table(speed.HEADER, training.step_rows(pythons, options.repeats))
        _print_table(training.WAIT_HEADER, training.wait_rows())
    if options.only == "large-step":  # It needs an accelerator.
        _print_table(speed.HEADER, training.step_rows(pythons, options.repeats, large=True))
    if options.only == "overfitting" and samples:  # It takes minutes for each network.
        _print_table(overfitting.HEADER, overfitting.rows(methods, samples))
    if options.only == "short-runs":  # Likewise.
        _print_table(short_runs.HEADER, short_runs.rows(methods))
    if asked("unsupervised"):
        _print_table(unsupervised.MASK_HEADER, unsupervised.mask_rows())
        _print_table(unsupervised.HEADER, unsupervised.rows())


if __name__ == "__main__":
    main()
