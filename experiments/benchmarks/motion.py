"""Epipolar flow, slow flow and scene flow, each beside the plain answer that it must beat."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxcorr
from jaxcorr import classical, geometry, io, metrics
from jaxcorr.data import cards, layered
from jaxcorr.geometry.cameras import transform

HEADER = ("Function", "Data", "Measure", "Ours", "Baseline", "Which is")

_SIZE, _SCENES, _STEPS = (192, 256), 8, 12
_CARS = (np.s_[183:237, 328:430], np.s_[176:217, 563:691], np.s_[165:233, 725:898])  # Model-labelled, from the image.


def _length(vectors: Any) -> float:
    return float(np.linalg.norm(vectors, axis=-1).mean())


def epipolar_rows(samples: Path) -> Iterator[tuple[str, ...]]:
    """The sample comes without masks. The last row stands in for them with boxes."""
    folder = samples / "flow/kitti2015/training"
    first, second = (jax.numpy.asarray(io.read_image(folder / f"image_2/000010_{n}.png")) for n in (10, 11))
    truth, known = io.read_flow(folder / "flow_occ/000010_10.png")

    def outliers(flow: Any) -> str:
        error, length = (np.linalg.norm(vectors, axis=-1) for vectors in (flow - truth, truth))
        return f"{100 * metrics.kitti_outliers(error, length)[known].mean():.2f}"

    network: Any = jaxcorr.load("dc-flow")
    one, two = (
        network.model.apply(network.variables, jaxcorr.ops.to_float(image), method="encode").features
        for image in (first, second)
    )
    plain = outliers(classical.variational_flow(first, second))
    boxes = np.zeros((len(_CARS), *known.shape), bool)
    for mask, box in zip(boxes, _CARS, strict=True):
        mask[box] = True
    cases: dict[str, dict[str, Any]] = {
        "DAISY": {},
        "`dc-flow`'s features": {"features1": one, "features2": two},
        "those, and a box around each car": {"features1": one, "features2": two, "masks": boxes},
    }
    for name, options in cases.items():
        flow = classical.epipolar_flow(first, second, **options)
        yield f"`epipolar_flow`, {name}", "KITTI 2015, pair 10", "Fl, %", outliers(flow), plain, "`variational`"


def slow_rows(scenes: int = _SCENES) -> Iterator[tuple[str, ...]]:
    """Over all pixels, hidden ones too. Generated points keep their velocity, so a second clip leaves frames out."""
    clips = {"steady": np.arange(_STEPS + 1), "speeding up": np.array([0, 1, 2, 3, 5, 7, 9, 12])}
    errors: dict[str, list[tuple[float, float]]] = {name: [] for name in clips}
    for seed in range(scenes):
        frames, flows, _ = layered.flow_scene(jax.random.key(seed), _SIZE, frames=_STEPS + 1, speed=4.0)
        truth, direct = _STEPS * flows[0], classical.variational_flow(frames[0], frames[-1])
        for name, times in clips.items():
            errors[name].append((_length(classical.slow_flow(frames[times]).flow - truth), _length(direct - truth)))
    for name, times in clips.items():
        ours, plain = np.mean(errors[name], axis=0)
        data = f"{scenes} clips of {len(times)} frames, {name}"
        yield "`slow_flow`", data, "EPE, px", f"{ours:.2f}", f"{plain:.2f}", "`variational` between the ends"


def scene_rows(scenes: int = _SCENES) -> Iterator[tuple[str, ...]]:
    """Over all pixels. The nearest depth is 1. The baseline keeps our first depth."""
    figures: dict[tuple[str, str], list[Any]] = {}
    for seed in range(scenes):
        scene = cards.moving_scene(jax.random.key(seed), _SIZE)
        (first, second), (right1, right2), (depth1, depth2), intrinsics, baseline = scene[:5]
        points = geometry.depth_to_points(depth1, geometry.Camera.at_origin(intrinsics))
        motion = transform(scene.rotation, points + scene.independent) + scene.translation - points
        product = intrinsics[0, 0] * baseline
        truth = product / depth1, product / scene.next_depth, scene.flow
        inputs: dict[str, dict[str, Any]] = {
            "stereo": {"right1": right1, "right2": right2, "baseline": baseline, "max_disparity": 32},
            "RGB-D": {"depth1": depth1, "depth2": depth2},
        }
        for name, given in inputs.items():
            ours = classical.scene_flow(first, second, intrinsics, **given)
            before, after = product / ours.depth1, product / ours.depth2
            estimates = (before, after, ours.flow), (before, before, 0 * ours.flow)
            measures = {
                "Error in space": [[_length(ours.motion - motion)], [_length(motion)]],
                "That of the independent motion": [
                    [_length(ours.independent - scene.independent)],
                    [_length(scene.independent)],
                ],
                "D1, D2, Fl, SF, %": [
                    [100 * float(wrong.mean()) for wrong in metrics.scene_flow_outliers(*estimate, *truth)]
                    for estimate in estimates
                ],
            }
            for measure, pair in measures.items():
                figures.setdefault((name, measure), []).append(pair)
    for (name, measure), pairs in figures.items():
        digits = 1 if measure.endswith("%") else 4
        cells = (", ".join(f"{value:.{digits}f}" for value in own) for own in np.mean(pairs, axis=0))
        yield f"`scene_flow`, {name}", f"{scenes} scenes", measure, *cells, "No motion"


def rows(samples: Path | None) -> Iterator[tuple[str, ...]]:
    """Generated scenes are 256x192."""
    if samples:
        yield from epipolar_rows(samples)
    yield from slow_rows()
    yield from scene_rows()
