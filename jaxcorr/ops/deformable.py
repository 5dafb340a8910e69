"""The convolution whose taps move."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import batched
from jaxcorr.ops.loops import at_once
from jaxcorr.ops.sampling import warp


@batched
def convolve_deformable(
    image: Float[Array, "H W C"],
    kernel: Float[Array, "Y X C O"],
    offsets: Float[Array, "H W K 2"],
    modulation: Float[Array, "H W K"],
) -> Float[Array, "H W O"]:
    """`convolve` in which each pixel moves and scales every tap in its own way. Outside the frame the image is 0.

    Args:
        image: It is read bilinearly.
        kernel: With odd sides, and `K` taps in all.
        offsets: `(dx, dy)` for each tap, row by row.
        modulation: A factor for each.

    References:
        Zhu, Hu, Lin and Dai, "Deformable ConvNets v2: More Deformable, Better Results", CVPR 2019.
    """
    rows, columns, channels, outputs = kernel.shape
    if rows * columns != offsets.shape[2] or rows * columns % 2 == 0:
        raise ValueError(
            f"Need a kernel of odd sides with a tap for each offset, got {kernel.shape} and {offsets.shape}."
        )
    places = jnp.indices((rows, columns))[::-1].reshape(2, -1).T - jnp.array([columns // 2, rows // 2])

    def add(total: Array, tap: tuple[Array, Array, Array]) -> tuple[Array, None]:
        weights, shift, factor = tap
        return total + materialize(warp(image, shift) * factor[..., None]) @ weights, None

    weights, factors = kernel.reshape(-1, channels, outputs).astype(image.dtype), modulation.astype(image.dtype)
    taps = weights, jnp.moveaxis(offsets + places, 2, 0), jnp.moveaxis(factors, 2, 0)
    add = jax.checkpoint(add, prevent_cse=False)  # Sampling again is faster than keeping four corners of every tap.
    return lax.scan(add, jnp.zeros((*image.shape[:2], outputs), image.dtype), taps, unroll=at_once(9))[0]
