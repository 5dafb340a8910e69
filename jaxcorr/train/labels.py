"""SMURF's multi-frame stage: a trained network labels its own footage, and occlusions are filled in from the past.

What the next frame hides, the previous one mostly shows. For each frame, a tiny model learns how the flow to the past
turns into the flow to the future where both are visible, and then predicts it where only the past is.

References:
    Stone et al., "SMURF: Self-Teaching Multi-Frame Unsupervised RAFT with Full-Image Warping", CVPR 2021.
    Maurer and Bruhn, "ProFlow: Learning to Predict Optical Flow", BMVC 2018.
"""

import collections
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from tqdm.auto import tqdm

from jaxcorr import io, losses, metrics, ops
from jaxcorr.data import Dataset, Footage, Sample, Truth
from jaxcorr.data.footage import Window
from jaxcorr.io.arrays import digest
from jaxcorr.io.buckets import PathLike
from jaxcorr.layers import Conv
from jaxcorr.losses.photometric import weighted_mean
from jaxcorr.registry import Estimator
from jaxcorr.resumable import Result, estimator_origin
from jaxcorr.train import hosts
from jaxcorr.train.label_folders import label_folder

_PATCH, _PATCHES, _REACH = 16, 8, 3


class _Inverter(nn.Module):
    """From the flow to the past and the position, to the flow to the future. It starts at constant velocity."""

    @nn.compact
    def __call__(self, x: Float[Array, "*B H W 4"]) -> Float[Array, "*B H W 2"]:
        hidden = nn.relu(Conv(16)(nn.relu(Conv(16)(x))))
        return Conv(2, gain=0.01)(hidden) - x[..., :2]


@functools.partial(jax.jit, static_argnames="iterations")
def inpaint(
    key: PRNGKeyArray,
    future: Float[Array, "H W 2"],
    past: Float[Array, "H W 2"],
    future_visible: Bool[Array, "H W"],
    past_visible: Bool[Array, "H W"],
    *,
    iterations: int = 2000,
) -> tuple[Float[Array, "H W 2"], Bool[Array, "H W"]]:
    """Replaces the flow to the future where only the past is visible. Returns it, and where either is.

    Each iteration learns from a few random patches, so the time hardly depends on the frames' size.

    Args:
        key: For the model's weights, and the patches.
        future: A frame's flow to the next one.
        past: Its flow to the previous one.
        future_visible: Where `future` can be trusted.
        past_visible: Where `past` can.
        iterations: Of Adam, whose rate falls from 0.01 to a hundredth of that.
    """
    (height, width), both = future.shape[:2], future_visible & past_visible
    unit = 1 + weighted_mean(jnp.abs(past).sum(axis=-1), past_visible)  # So that one learning rate suits all speeds.
    inputs = jnp.concatenate([past / unit, 2 * ops.pixel_grid(height, width) / jnp.array([width, height]) - 1], axis=-1)
    inputs = jnp.pad(inputs, [(_REACH, _REACH)] * 2 + [(0, 0)], mode="edge")
    model, sides = _Inverter(), np.minimum((height, width), _PATCH)
    optimizer = optax.adam(optax.exponential_decay(0.01, max(iterations, 1), 0.01))

    def predict(params: Any, x: Array) -> Array:
        return unit * jnp.asarray(model.apply(params, x))[..., _REACH:-_REACH, _REACH:-_REACH, :]

    def learn(state: tuple[Any, Any], key: PRNGKeyArray) -> tuple[tuple[Any, Any], None]:
        corners = jax.random.randint(key, (_PATCHES, 2), 0, np.array([height, width]) - sides + 1)

        def cut(array: Array, rim: int = 0) -> Array:
            return jax.vmap(lambda at: lax.dynamic_slice(array, (*at, 0), (*sides + 2 * rim, array.shape[-1])))(corners)

        def loss(params: Any) -> Array:
            errors = metrics.endpoint_error(predict(params, cut(inputs, _REACH)), cut(future))
            return (errors * cut(both[..., None])[..., 0]).mean()

        updates, moments = optimizer.update(jax.grad(loss)(state[0]), state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    start_key, patch_key = jax.random.split(key)
    start = model.init(start_key, inputs[:1, :1])
    (params, _), _ = lax.scan(learn, (start, optimizer.init(start)), jax.random.split(patch_key, iterations))
    filled = jnp.where((past_visible & ~future_visible)[..., None], predict(params, inputs), future)
    return filled, future_visible | past_visible


def label(estimator: Estimator, frames: list[Any], iterations: int = 2000) -> tuple[Array, Bool[Array, "H W"]]:
    """The inpainted flow from the second of three frames to the third, and where it is known."""

    def checked(other: Any) -> tuple[Array, Array]:
        flow = estimator(frames[1], other).flow
        # As in SMURF, a flow that leaves the frame cannot be checked, and is believed.
        return flow, losses.visibility(flow, estimator(other, frames[1]).flow, "forward-backward", beyond=True) > 0

    (past, past_visible), (future, future_visible) = checked(frames[0]), checked(frames[2])
    return inpaint(jax.random.key(0), future, past, future_visible, past_visible, iterations=iterations)


def _triples(footage: Footage) -> Iterator[tuple[Window, list[np.ndarray]]]:
    """Each triple of frames without a cut, and the window of its last two."""
    for clip in footage.clips:
        frames = collections.deque[np.ndarray](maxlen=3)
        for number, frame in enumerate(clip):
            frames.append(frame)
            if len(frames) == 3 and not Window(clip, number - 2, 3).has_cut(frames):
                yield Window(clip, number - 1, 2), list(frames)


def _sample(window: Window, file: Path) -> Sample:
    return Sample(window.name, lambda: tuple(window.read()), lambda: Truth(*io.read_flow(file)))


def label_footage(estimator: Estimator, footage: Footage, folder: PathLike, *, iterations: int = 2000) -> Dataset:
    """Writes a `.flo` by `label` for each frame with two neighbours in its shot, and returns pairs for `flow.crops`.

    A file is named by a fingerprint of its frames, the teacher and the settings. So an interrupted run goes on, and
    labels of other inputs are never used. The hosts share the work, and must all see the folder.
    """
    if footage.frames != 3:
        raise ValueError("Labels need footage that was opened with frames=3.")
    origin, samples = estimator_origin(estimator, iterations=iterations), []
    triples = tqdm(_triples(footage), "Labelling", len(footage), unit="frame", disable=not hosts.is_leader())
    with label_folder(folder, origin) as output:
        for window, frames in triples:
            name = digest(frames)
            result = Result("label", (output.path / f"{name}.flo",), origin | {"frames": name})
            # Equal frames, as of a still scene, have one file, which only one host may write.
            if int(name, 16) % jax.process_count() == jax.process_index() and not output.is_current(result):
                with output.write(result) as (path,):
                    io.write_flow(path, *label(estimator, frames, iterations))
            samples.append(_sample(window, result.files[0]))
    hosts.meet("labelled")
    if not samples:
        raise ValueError(f"{footage.root} has no run of 3 frames without a cut; use longer shots.")
    return Dataset("folder", "flow", footage.root, "all", tuple(samples))
