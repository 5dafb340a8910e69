"""Warm time, compile time and peak memory, on generated input of the benchmarks' sizes."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxcorr
from experiments.benchmarks.contenders import Pythons, available, start
from jaxcorr.data import synthetic
from jaxcorr.registry import find_method

HEADER = ("Method", "Job", "Device", "Warm", "Compile", "Peak memory", "Peer", "Peer's time", "Peer's memory", "Ratio")

_PEERS = {
    "variational": ("OpenCV DeepFlow", "OpenCV DIS"),
    "horn-schunck": ("scikit-image TV-L1",),
    "sgm": ("OpenCV SGBM", "OpenCV SGBM, colour"),
    "block-matching": ("OpenCV BM",),
    "raft": ("torchvision raft_large",),
    "raft-small": ("torchvision raft_small",),
    "pwcnet": ("ptlflow pwcnet",),
    **{
        name: (f"ptlflow {name.replace('-', '_')}",)
        for name in ("flownets", "flownetc", "flownet2", "liteflownet", "irr-pwc", "maskflownet", "vcn", "dicl")
    },
    "spynet": ("PyTorch SPyNet",),
    "mvsnet": ("PyTorch MVSNet",),
}
_DEFAULT_PEERS = {"flow": ("OpenCV DeepFlow",), "stereo": ("OpenCV SGBM",), "mvs": ()}

Entry = tuple[str, dict[str, Any]]
"""A contender's name and options."""


_MVSNET: Entry = "mvsnet", {"weights": "random", "refine": False}


def _views(height: int, width: int) -> tuple[Any, ...]:
    images, cameras, depth_range = synthetic.calibrated_views(height, width)[0]
    return ((images, tuple(cameras), depth_range),)  # The peers know no type of ours.


def _at_one_resolution(pythons: Pythons) -> Iterator[tuple[str, ...]]:
    yield from race(pythons, "Depth of 384x288", _views(288, 384), [("casmvsnet", {"weights": "random"})], 1)
    yield from race(pythons, "Depth of 384x288, from 1536x1152", _views(1152, 1536), [_MVSNET], 1)


def rows(method: str, pythons: Pythons, repeats: int) -> Iterator[tuple[str, ...]]:
    """The rows of one method, under `HEADER`. Networks get random weights."""
    row = find_method(method)
    peers, few = available(_PEERS.get(method, _DEFAULT_PEERS[row.task]), pythons), min(repeats, 3)
    compare = functools.partial(race, pythons)

    def entries(names: list[str], **options: Any) -> list[Entry]:
        return [
            (name, options | ({"weights": "random"} if name == method and row.is_network else {})) for name in names
        ]

    if row.is_network and row.task == "mvs":
        views = _views(512, 640)
        own = entries([method], **({"refine": False} if method == "mvsnet" else {}))
        yield from compare("640x512, 5 views", views, [*own, *entries(peers)], min(repeats, 5))
        if method == "casmvsnet":  # MVSNet's own depth map has a quarter of its images' sides.
            yield from compare("The same images", views, [*own, _MVSNET], 1)
            yield from _at_one_resolution(pythons)
        if method == "r-mvsnet":
            both = [*entries([method], planes=512), *entries([method], planes=64)]
            yield from compare("640x512, 512 planes against 64", views, both, 1)
    elif row.is_network and row.task == "flow":
        height = 440 if "correlation" in row.defaults else 436  # torchvision's RAFT does not pad.
        pair = synthetic.flow_pair(height, 1024)[:2]
        yield from compare(f"1024x{height}", pair, entries([method, *peers]), min(repeats, 7))
        if "correlation" in row.defaults:
            both = [*entries([method], correlation="low-memory"), *entries([method], correlation="dense")]
            yield from compare("1920x1080, low-memory against dense", synthetic.flow_pair(1080, 1920)[:2], both, few)
        if method == "raft":
            yield from compare("3840x2160", synthetic.flow_pair(2160, 3840)[:2], entries([method]), 1)
    elif row.task == "flow":
        yield from compare("1024x436", synthetic.flow_pair(436, 1024)[:2], entries([method, *peers]), repeats)
        if "preset" in row.defaults:
            both = [*entries([method], preset="fast"), *entries(peers[1:])]
            yield from compare("640x480, preset fast", synthetic.flow_pair(480, 640)[:2], both, 3 * repeats)
    elif row.task == "mvs":
        yield from compare("640x480, 5 views", synthetic.calibrated_views(480, 640)[:1], entries([method]), few)
    else:
        pair = synthetic.stereo_pair(500, 741, disparity=48)[:2]
        slow = row.is_network or method == "belief-propagation"
        yield from compare("741x500x64", pair, entries([method, *peers], max_disparity=64), few if slow else repeats)
        if method == jaxcorr.methods("stereo")[0]:
            yield from compare("741x500, range found", pair, entries([method]), repeats)
            large = synthetic.stereo_pair(1500, 2000, disparity=200)[:2]
            yield from compare("2000x1500x256", large, entries([method, *peers[:1]], max_disparity=256), few)


def race(
    pythons: Pythons, job: str, inputs: tuple[Any, ...], entries: list[Entry], repeats: int
) -> Iterator[tuple[str, ...]]:
    """All take turns, so that a busy moment of the machine slows each of them."""
    (method, options), peers = entries[0], [name for name, _ in entries[1:]]
    with contextlib.ExitStack() as stack:
        contenders = [stack.enter_context(start(name, pythons)) for name, _ in entries]
        calls = [functools.partial(run, inputs, **own) for run, (_, own) in zip(contenders, entries, strict=True)]
        runs = np.array([[call()[1:] for call in calls] for _ in range(1 + repeats)])
    warm, peak = np.median(runs[1:, :, 0], axis=0), runs[-1, :, 1]
    memory = [f"{size / 2**20:.0f} MiB" for size in peak]
    if "max_disparity" in options:
        cells = np.prod(inputs[0].shape[:2]) * options["max_disparity"]
        memory = [f"{text} ({size / cells:.1f} B/cell)" for text, size in zip(memory, peak, strict=True)]
    own = (method, job, contenders[0].device, f"{warm[0]:.3g} s", f"{runs[0, 0, 0] - warm[0]:.1f} s", memory[0])
    if not peers:
        yield (*own, "-", "-", "-", "-")
    for i, peer in enumerate(peers, start=1):
        yield (*(own if i == 1 else [""] * len(own)), peer, f"{warm[i]:.3g} s", memory[i], f"{warm[0] / warm[i]:.2f}")
