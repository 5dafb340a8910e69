"""Reference flow from a clip of a high frame rate: small motions are easy, and many of them make a large one."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Real

from jaxcorr import ops
from jaxcorr.classical.variational import polish_flow, variational_flow
from jaxcorr.ops import Scalar, batched

_UNLIKE = 0.3  # A difference in colour, in standard deviations of the clip, from which on it is another surface.
_SAMPLES = 4  # Of each step, for motion blur.
_RETURN = 0.5  # How near, in pixels, the backward flow must bring a step back.


class SlowFlow(NamedTuple):
    """A pair of frames as a slower camera would take them, with its reference flow.

    Attributes:
        image1: The first, in floats as `ops.to_float` gives them.
        image2: The second.
        flow: From the first to the second.
        visible: False where the second, or the frame before it, hides the point. Its flow is then in part a prediction.
    """

    image1: Float[Array, "*B H W C"]
    image2: Float[Array, "*B H W C"]
    flow: Float[Array, "*B H W 2"]
    visible: Bool[Array, "*B H W"]


@batched
def slow_flow(
    frames: Real[Array, "T H W C"] | Real[Array, "T H W"],
    *,
    blur: int = 0,
    forward: Float[Array, "S H W 2"] | None = None,
    backward: Float[Array, "S H W 2"] | None = None,
    acceleration: Scalar = 0.5,
) -> SlowFlow:
    """Follows every pixel through a clip, also behind other things and out of the frame.

    A pixel takes the small flow at its place if the backward flow undoes it, its colour stays, and its velocity does
    not jump. Otherwise it is hidden: it goes on as it did, speeding up as the whole image does, until it is seen again.

    Args:
        frames: At least `2 * blur + 2`, between which things move by a few pixels.
        blur: The shutter is open for so many frames before and after each of the two images, which are then those of
            `frames[blur]` and `frames[-1 - blur]`.
        forward: The flow from each frame to the next, of any method. By default it is `variational_flow`.
        backward: The flow from each frame but the first to the one before. Give both or neither.
        acceleration: The largest change of a point's velocity, in pixels a frame, beyond that of the whole image. A
            larger one is taken for that of something that has moved in front of it, unless the point's surroundings
            clearly follow it.

    References:
        Janai et al., "Slow Flow: Exploiting High-Speed Cameras for Accurate and Diverse Optical Flow Reference Data",
        CVPR 2017.
    """
    frames, last = ops.to_float(frames.reshape(*frames.shape[:3], -1)), len(frames) - 1 - blur
    if not 0 <= blur < last:
        raise ValueError(f"Need a blur from 0 and at least 2 * blur + 2 frames, got {blur} and {len(frames)} frames.")
    if forward is None and backward is None:
        pairs = jnp.concatenate([frames[:-1], frames[1:]]), jnp.concatenate([frames[1:], frames[:-1]])
        forward, backward = jnp.split(lax.map(lambda pair: variational_flow(*pair), pairs), 2)
    if forward is None or backward is None or len(forward) != len(frames) - 1:
        raise ValueError(f"Give {len(frames) - 1} forward flows and as many backward ones, or neither.")

    clip = frames[blur : last + 1] / ops.contrast(frames)
    flow, visible = _chain(clip, forward[blur:last], backward[blur:last], acceleration)
    flow = jnp.where(visible[..., None], polish_flow(clip[0], clip[-1], flow, levels=1), flow)  # That removes drift.
    flow = jnp.moveaxis(ops.guided_median(jnp.moveaxis(flow, -1, 0), clip[0]), 0, -1)
    visible &= ops.inside(ops.pixel_grid(*visible.shape) + flow, *visible.shape)
    image1, image2 = (
        _expose(frames[t - blur : t + blur + 1], forward[t - blur : t + blur], backward[t - blur : t + blur])
        for t in (blur, last)
    )
    return SlowFlow(image1, image2, flow, visible)


def _difference(
    first: Float[Array, "H W C"], frame: Float[Array, "H W C"], flow: Float[Array, "H W 2"]
) -> Float[Array, "H W"]:
    """Of each pixel's colour from that at the end of its flow."""
    return jnp.abs(ops.warp(frame, flow, fill=None) - first).mean(axis=-1)


def _chain(
    frames: Float[Array, "T H W C"], forward: Float[Array, "S H W 2"], backward: Float[Array, "S H W 2"], limit: Scalar
) -> tuple[Float[Array, "H W 2"], Bool[Array, "H W"]]:
    """The flow from the first frame to the last, and whether the last step was seen."""
    size = frames.shape[1:3]

    def advance(state: tuple[Array, ...], clip: tuple[Array, ...]) -> tuple[tuple[Array, ...], None]:
        (flow, velocity, _), (frame, ahead, back) = state, clip
        step = ops.warp(ahead, flow, fill=None)
        unlike = _difference(frames[0], frame, flow + step)
        returns = ((step + ops.warp(back, flow + step, fill=None)) ** 2).sum(axis=-1) < _RETURN**2
        trusted = returns & (unlike < _UNLIKE) & ops.inside(ops.pixel_grid(*size) + flow + step, *size)

        changes = jnp.where(trusted[..., None], step - velocity, jnp.nan)[::8, ::8]
        expected = velocity + jnp.nan_to_num(jnp.nanmedian(changes, axis=(0, 1)))
        smooth = ((step - expected) ** 2).sum(axis=-1) < limit**2
        patches = ops.box_filter(jnp.dstack([unlike, _difference(frames[0], frame, flow + expected)]), 5)
        bounced = patches[..., 0] < patches[..., 1] / 3

        seen = trusted & (smooth | bounced)
        step = jnp.where(seen[..., None], step, expected)
        return (flow + step, jnp.where(smooth[..., None], (step + expected) / 2, step), seen), None

    start = jnp.zeros_like(forward[0]), forward[0], jnp.ones(size, bool)
    flow, _, seen = lax.scan(advance, start, (frames[1:], forward, backward))[0]
    return flow, seen


def _expose(
    frames: Float[Array, "T H W C"], forward: Float[Array, "S H W 2"], backward: Float[Array, "S H W 2"]
) -> Float[Array, "H W C"]:
    """The mean over the time from the first frame to the last. Frames are made in between, or edges would repeat."""
    if len(frames) == 1:
        return frames[0]

    def add(total: Array, index: Array) -> tuple[Array, None]:
        step, time = index // _SAMPLES, (index % _SAMPLES + 0.5) / _SAMPLES
        velocity = (1 - time) * forward[step] - time * backward[step]
        before = ops.warp(frames[step], -time * velocity, fill=None)
        after = ops.warp(frames[step + 1], (1 - time) * velocity, fill=None)
        return total + (1 - time) * before + time * after, None

    count = _SAMPLES * len(forward)
    return lax.scan(add, jnp.zeros_like(frames[0]), jnp.arange(count))[0] / count
