"""Upsampling the result of a network."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr.ops.batching import batched
from jaxcorr.ops.resizing import resize


@batched
def convex_upsample(field: Float[Array, "H W C"], logits: Float[Array, "H W K"]) -> Float[Array, "h w C"]:
    """Makes each coarse pixel `f` by `f` fine ones, each a weighted mean of the 3x3 coarse pixels around it.

    Args:
        field: The coarse values. They are not scaled, so multiply a flow by `f`. Outside the frame they are 0.
        logits: `K = 9 * f * f` channels, laid out as (neighbour, fine row, fine column). Neighbours run row by row,
            and a softmax over them gives the weights.

    References:
        Teed and Deng, "RAFT: Recurrent All-Pairs Field Transforms for Optical Flow", ECCV 2020, appendix B.

    Examples:
        >>> convex_upsample(jnp.full((1, 1, 1), 9.0), jnp.zeros((1, 1, 36)))[..., 0].tolist()
        [[1.0, 1.0], [1.0, 1.0]]
    """
    height, width, channels = field.shape
    factor = math.isqrt(logits.shape[-1] // 9)
    if logits.shape[-1] != 9 * factor**2 or not factor:
        raise ValueError(f"convex_upsample needs 9 * factor**2 logits for each pixel, got {logits.shape[-1]}.")
    # Pixels share one axis. With eight in all, batch axes included, the gradient crashes JAX 0.10's CPU runtime.
    weights = jax.nn.softmax(logits.astype(field.dtype).reshape(-1, 9, factor**2), axis=1)
    padded = jnp.pad(field, ((1, 1), (1, 1), (0, 0)))
    around = [padded[y : y + height, x : x + width].reshape(-1, channels, 1) for y in range(3) for x in range(3)]
    terms = [weights[:, place, None] * values for place, values in enumerate(around)]
    fine = sum(terms[1:], terms[0]).reshape(height, width, channels, factor, factor)
    return fine.transpose(0, 3, 1, 4, 2).reshape(height * factor, width * factor, channels)


@batched
def enlarge(field: Float[Array, "h w"], stride: int) -> Float[Array, "H W"]:
    """Interpolates values that lie on every `stride`-th pixel from the first, as after strided convolutions.

    Examples:
        >>> enlarge(jnp.array([[0.0, 4.0]]), 2)[0].tolist()
        [0.0, 2.0, 4.0, 4.0]
    """
    return enlarge_channels(field[..., None], stride)[..., 0]


@batched
def enlarge_channels(image: Float[Array, "h w C"], stride: int) -> Float[Array, "H W C"]:
    """`enlarge` of each."""
    spanned = (stride * image.shape[0] + 1, stride * image.shape[1] + 1)
    return resize(jnp.pad(image, ((0, 1), (0, 1), (0, 0)), mode="edge"), spanned, align_corners=True)[:-1, :-1]


def double(values: Float[Array, "..."], axes: tuple[int, int] = (-3, -2)) -> Float[Array, "..."]:
    """Makes each pixel 2x2. The `axes` are those of the rows and the columns."""
    return values.repeat(2, axis=axes[0]).repeat(2, axis=axes[1])
