"""Which pixels the other frame shows, judged by the flows in both directions.

No gradient passes through these masks. Otherwise a network could lower its loss by hiding what it gets wrong.
"""

from typing import Literal, TypeAlias

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr import ops
from jaxcorr.ops import Scalar, batched

Occlusion: TypeAlias = Literal["range-map", "forward-backward", "none"]


@batched
def range_map(backward: Float[Array, "H W 2"]) -> Float[Array, "H W"]:
    """How many pixels of the second frame lead back to each one of the first, up to 1.

    References:
        Wang et al., "Occlusion Aware Unsupervised Learning of Optical Flow", CVPR 2018.

    Examples:
        >>> range_map(jnp.array([[[0.0, 0.0], [0.0, 0.0], [-0.75, 0.0]]])).tolist()
        [[1.0, 1.0, 0.25]]
    """
    return jnp.minimum(ops.splat(jnp.ones_like(backward[..., :1]), lax.stop_gradient(backward))[..., 0], 1)


@batched
def visibility(
    forward: Float[Array, "H W 2"],
    backward: Float[Array, "H W 2"],
    method: Occlusion = "range-map",
    *,
    active: bool | Bool[Array, ""] = True,
    beyond: bool = False,
) -> Float[Array, "H W"]:
    """From 0 at the first frame's pixels that the second one hides, to 1 at those that it shows.

    Args:
        forward: Flow from the first frame to the second.
        backward: Flow from the second to the first.
        method: By `range_map`, by `ops.forward_backward_check`, or `none`.
        active: While this is false, it is as with `none`. An untrained network fails the forward-backward check
            everywhere, so give `step >= start`.
        beyond: Count the pixels that leave the frame as visible, for full-image warping. Otherwise they never are.
    """
    if method == "range-map":
        shown = range_map(backward)
    elif method == "forward-backward":
        shown = ops.forward_backward_check(forward, backward)
    elif method == "none":
        shown = 1.0
    else:
        raise ValueError(f"The occlusion must be 'range-map', 'forward-backward' or 'none', got {method!r}.")
    stays = ops.inside(ops.pixel_grid(*forward.shape[:2]) + forward, *forward.shape[:2])
    return jnp.where(stays, jnp.where(active, shown, 1), beyond).astype(forward.dtype)


@batched
def consistency(forward: Float[Array, "H W 2"], backward: Float[Array, "H W 2"], scale: Scalar) -> Float[Array, "H W"]:
    """UFlow's soft forward-backward check: `exp(-(e / scale)²)` of the error `e` of going there and back, in pixels.

    It is 0 where the flow leaves the frame.
    """
    flows = lax.stop_gradient((forward, backward))
    confidence = ops.forward_backward_confidence(*flows, relative=0.0, absolute=scale**2)  # 1 / (1 + (e / scale)²).
    return jnp.exp(1 - 1 / confidence)
