"""Variational flow as a layer: one level, any features and weights, and a gradient from the adjoint system."""

import functools
from typing import Literal

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.classical.constancy import Constraint, MotionTensor
from jaxcorr.classical.relaxation import relax
from jaxcorr.ops import Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.cost_volumes import channels_first

_DAMPING = 1e-3


@batched
def refine_flow(
    features1: Float[Array, "H W C"],
    features2: Float[Array, "H W C"],
    flow: Float[Array, "H W 2"] | None = None,
    *,
    data: float | Float[Array, ""] | Float[Array, "H W K"] = 1.0,
    smoothness: float | Float[Array, ""] | Float[Array, "H W L"] = 0.1,
    epsilon: Scalar | None = None,
    warps: int = 1,
    iterations: int = 200,
    gradient: Literal["implicit", "unrolled"] = "implicit",
) -> Float[Array, "H W 2"]:
    """Lowers `Σ data (features2(x + flow) - features1(x))² + Σ smoothness |flow(x) - flow(neighbour)|²`.

    Each warp linearises the first term, solves the linear system, and moves by at most a pixel along each axis. For
    larger motion, call it on a pyramid. Where the match leaves the frame, only smoothness counts.

    Args:
        features1: Any channels. They are not rescaled.
        features2: Those of the next frame.
        flow: Where to start; by default at zero.
        data: One weight, or one for each pixel `(H, W, 1)`, or for each channel too `(H, W, C)`. None may be negative.
        smoothness: Likewise; `(H, W, 2)` has one for each pixel's link to the right, and one for that down.
        epsilon: None is Horn and Schunck's quadratic energy. With a number, each pixel's data term and each link is
            under a Charbonnier penalty of that `epsilon`, whose weights are updated at each warp.
        warps: How often to linearise.
        iterations: The relaxation sweeps for each system.
        gradient: `implicit` solves the same system once more for the gradient, and stores no sweep. It is exact as far
            as the sweeps converge. `unrolled` differentiates the sweeps themselves.

    References:
        Horn and Schunck, "Determining Optical Flow", Artificial Intelligence 17, 1981.
        Christianson, "Reverse Accumulation and Attractive Fixed Points", Optimization Methods and Software 3, 1994.

    Examples:
        >>> y, x = jnp.indices((16, 24))[..., None]
        >>> scene = lambda x: jnp.sin(x / 3) + jnp.cos(y / 4)
        >>> round(float(refine_flow(scene(x), scene(x - 0.5), warps=2)[8, 12, 0]), 1)
        0.5
    """
    height, width, channels = features1.shape
    if gradient not in ("implicit", "unrolled") or warps < 1 or iterations < 1:
        raise ValueError(
            f"Need 'implicit' or 'unrolled', and counts from 1; got {gradient!r}, {warps} and {iterations}."
        )
    if jnp.shape(data)[2:] not in ((), (1,), (channels,)) or jnp.shape(smoothness)[2:] not in ((), (1,), (2,)):
        raise ValueError(
            f"data needs 1 or {channels} weights for each pixel, and smoothness 1 or 2; got shapes {jnp.shape(data)} "
            f"and {jnp.shape(smoothness)}."
        )
    precise = jnp.result_type(features1, features2, jnp.float32)
    first, second, grid = features1.astype(precise), features2.astype(precise), ops.pixel_grid(height, width)
    linked = grid < jnp.array([width - 1, height - 1])

    def robust(squared: Array) -> Array | float:
        if epsilon is None:
            return 1.0
        return ops.penalty_weight(functools.partial(ops.charbonnier, epsilon=epsilon), squared)

    def planes(image: Array) -> Array:
        """On the canvas that `relax` takes. Its extra pixels have no data and no links."""
        return channels_first(jnp.pad(image.astype(precise), ((0, height % 2), (0, 1 - width % 2), (0, 0))))

    def warp(_: Array, flow: Float[Array, "H W 2"]) -> Float[Array, "H W 2"]:
        warped = ops.warp(second, flow, fill=None)
        trust = data * robust((data * (warped - first) ** 2).sum(axis=-1, keepdims=True))
        trust = jnp.broadcast_to(trust * ops.inside(grid + flow, height, width)[..., None], first.shape)
        # Stored channel by channel, each one's gradient is summed on its own, and not within the whole stack.
        fields = (*ops.derivatives((first + warped) / 2), warped - first, trust)
        *terms, weights = (materialize(jnp.split(planes(field), channels)) for field in fields)
        tensor = MotionTensor.of([Constraint(*own) for own in zip(*terms, strict=True)], weights)
        steps = jnp.stack([((jnp.roll(flow, -1, axis) - flow) ** 2).sum(axis=-1) for axis in (1, 0)], axis=-1)
        links = planes(smoothness * robust(steps) * linked)
        change = relax(planes(flow), tensor, links, iterations, _DAMPING, implicit=gradient == "implicit")
        return flow + jnp.moveaxis(change, 0, -1)[:height, :width].clip(-1, 1)

    start = jnp.zeros((height, width, 2), precise) if flow is None else flow.astype(precise)
    return lax.fori_loop(0, warps, warp, start)
