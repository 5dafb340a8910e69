"""Losses of a frame between its two neighbours. What the next frame hides, the previous one mostly shows.

`shares` say how far each pixel trusts the past and the future frame, in that order. They sum to 1.

References:
    Janai, Güney, Ranjan, Black and Geiger, "Unsupervised Learning of Multi-Frame Optical Flow with Occlusions",
    ECCV 2018.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr.losses.photometric import Distance, charbonnier_distance, pull_back
from jaxcorr.metrics import endpoint_error
from jaxcorr.ops import Scalar


def three_frame_loss(
    frames: Float[Array, "*B 3 H W C"],
    past: Float[Array, "*B H W 2"],
    future: Float[Array, "*B H W 2"],
    shares: Float[Array, "*B H W 2"],
    *,
    distance: Distance = charbonnier_distance,
    outside: Scalar = 0.1,
) -> Float[Array, ""]:
    """The distances of the middle frame from both warped neighbours, mixed by the shares, as a mean over all pixels.

    The gradient does reach the shares. They cannot hide a pixel, only choose the frame that it is compared with.

    Args:
        frames: In order of time, in 0..1.
        past: Flow from the middle frame to the first.
        future: Flow from the middle frame to the last.
        shares: See above.
        distance: As in `photometric_loss`.
        outside: The distance of a pixel that leaves the frame.
    """
    warped, inside = pull_back(frames[..., ::2, :, :, :], jnp.stack([past, future], axis=-4))
    distances = jnp.where(inside, distance(jnp.broadcast_to(frames[..., 1:2, :, :, :], warped.shape), warped), outside)
    return (jnp.moveaxis(distances, -3, -1) * shares).sum(axis=-1).mean()


def occlusion_prior(shares: Float[Array, "*B H W 2"]) -> Float[Array, ""]:
    """The mean of a quarter less the product of the shares: 0 if all pixels trust both frames alike."""
    return (0.25 - shares[..., 0] * shares[..., 1]).mean()


def constant_velocity_loss(past: Float[Array, "*B H W 2"], future: Float[Array, "*B H W 2"]) -> Float[Array, ""]:
    """The mean length of the sum of the two flows, which is the acceleration."""
    return endpoint_error(future, -past).mean()
