"""Dense Lucas-Kanade flow: each pixel takes the one motion that best explains its window."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.classical.coarse_to_fine import repeat_warps
from jaxcorr.classical.constancy import Frames, MotionTensor
from jaxcorr.classical.levels import solve_levels
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.ops.filters import window_radius


@batched
def lucas_kanade(
    image1: Image,
    image2: Image,
    *,
    window: int = 25,
    damping: Scalar = 3e-4,
    warps: int = 3,
    initial_flow: Float[Array, "H W 2"] | None = None,
) -> Float[Array, "H W 2"]:
    """Solves the brightness constraints of a Gaussian window by least squares, coarse to fine with warping.

    Args:
        image1: Grey, RGB or any number of feature channels.
        image2: The next frame. Both are scaled together to a standard deviation of 1.
        window: The window's side, which is odd. It reaches three standard deviations to each side.
        damping: Above 0. Where the mean squared slope is below this, the flow stays near the coarser level's.
        warps: How often the constraints are linearised at the full size. Smaller levels do it more often.
        initial_flow: A guess that the coarsest level starts from.

    References:
        Lucas and Kanade, "An Iterative Image Registration Technique with an Application to Stereo Vision", IJCAI 1981.
    """
    sigma = window_radius(window) / 3

    def solve(frames: Frames, flow: Float[Array, "2 h w"], _: Array) -> Float[Array, "2 h w"]:
        level = frames.level

        def warp(flow: Float[Array, "2 h w"]) -> Float[Array, "2 h w"]:
            values, _, weight = frames.linearize(flow)
            u, v = level.crop(flow)
            # Each pixel was warped by its own flow. Stated for the whole flow, the constraints can be pooled.
            whole = values._replace(t=values.t - values.x * u - values.y * v)
            entries = jnp.stack(MotionTensor.of([whole], [weight]))
            pooled = MotionTensor(*ops.gaussian_filter(entries[..., None], sigma)[..., 0])
            (xx, xy, yy), bu, bv = pooled.inverse(damping), damping * u - pooled.xt, damping * v - pooled.yt
            return level.extend(jnp.stack([xx * bu + xy * bv, xy * bu + yy * bv]))

        return repeat_warps(warp, flow, level, warps)

    return solve_levels(solve, image1, image2, initial_flow)
