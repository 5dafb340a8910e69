"""What the parts of learning without truth achieve, on generated scenes whose flow and occlusion are exact."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxcorr
from jaxcorr import io, losses, ops, train
from jaxcorr.data import layered

MASK_HEADER = ("Mask", "F1 of all hidden pixels", "Of those that stay in the frame")
HEADER = ("Technique", "Flow of", "Pixels", "Without", "With")

_SIZE, _CROP, _WINDOW = (128, 160), (64, 96), np.s_[32:96, 32:128]


def _scenes(numbers: range) -> list[Any]:
    return [jax.device_get(layered.flow_scene(jax.random.key(n), _SIZE, frames=4, speed=10.0)) for n in numbers]


def _stays(flow: Any) -> np.ndarray:
    return np.asarray(ops.inside(ops.pixel_grid(*flow.shape[-3:-1]) + flow, *flow.shape[-3:-1]))


def _error(flows: Any, truths: Any, mask: Any) -> str:
    return f"{np.linalg.norm(np.array(flows) - truths, axis=-1)[np.array(mask)].mean():.2f} px"


def mask_rows() -> Iterator[tuple[str, ...]]:
    """Points keep their velocity, so the way back is the next flow, reversed."""
    _, flows, visible = jax.tree.map(lambda *leaves: np.stack(leaves), *_scenes(range(1000, 1064)))
    for method in ("range-map", "forward-backward"):
        found, hidden = np.array(losses.visibility(flows[:, 0], -flows[:, 1], method)) < 0.5, ~visible[:, 0]
        parts = [(found[among], hidden[among]) for among in (..., _stays(flows[:, 0]))]
        yield f"`{method}`", *(f"{2 * (a & b).sum() / (a.sum() + b.sum()):.3f}" for a, b in parts)


def _inpainting_row(name: str, estimator: Any, scenes: list[Any], last: int) -> tuple[str, ...]:
    """From frame 1 to the `last`. If that is 3, the next step is twice as long as the one before."""
    truths, hidden, plain, filled = np.stack([(last - 1) * scene.flow[1] for scene in scenes]), [], [], []
    for scene, truth in zip(scenes, truths, strict=True):
        frames, visible = [scene.frames[number] for number in (0, 1, last)], scene.visible[1]
        if last == 3:
            visible = visible & np.array(ops.warp(scene.visible[2][..., None], scene.flow[1])[..., 0] > 0.5)
        label, known = train.labels.label(estimator, frames)
        hidden.append(~visible & _stays(truth) & known)
        plain.append(estimator(*frames[1:]).flow)
        filled.append(label)
    pixels = "Occluded" if last == 2 else "Occluded, as the speed doubles"
    return "Inpainting", name, pixels, _error(plain, truths, hidden), _error(filled, truths, hidden)


def rows(steps: int = 2000) -> Iterator[tuple[str, ...]]:
    """Trains `uflow_small` twice, on the same crops of 100 scenes, and scores on others."""
    with tempfile.TemporaryDirectory() as folder:
        for number, scene in enumerate(_scenes(range(100))):
            for time, frame in enumerate(scene.frames):
                io.write_image(Path(folder, f"scenes/{number}/{time}.png"), frame)
        settings = {"data": Path(folder, "scenes"), "steps": steps, "crop": _CROP, "octaves": (0, 0), "shake": 0}
        trained = [train.fit("uflow_small", Path(folder, str(m)), margin=m, **settings) for m in (0, 32)]
    scenes = _scenes(range(1000, 1064))
    truths = np.stack([scene.flow[0][_WINDOW] for scene in scenes])
    flows = [[model(*(frame[_WINDOW] for frame in scene.frames[:2])).flow for scene in scenes] for model in trained]
    for pixels, mask in {"That leave the crop": ~_stays(truths), "The others": _stays(truths)}.items():
        yield "Full-image warping", "`uflow_small`", pixels, *(_error(own, truths, mask) for own in flows)
    for name, estimator in {"`uflow_small`": trained[1], "`variational`": jaxcorr.load("variational")}.items():
        yield from (_inpainting_row(name, estimator, scenes[:16], last) for last in (2, 3))
