"""The transposed convolutions that double the size of an image or a volume."""

import functools
import itertools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr.ops.barrier import materialize


def _interleave(children: Float[Array, "..."]) -> Float[Array, "..."]:
    """From `(N, *sides, *twos, O)` to twice the sides."""
    rank = children.ndim // 2 - 1
    order = [axis for side in range(1, 1 + rank) for axis in (side, side + rank)]
    sides = [2 * side for side in children.shape[1 : 1 + rank]]
    return children.transpose(0, *order, -1).reshape(len(children), *sides, -1)


def _gather_children(arrays: Float[Array, "..."], kernel: Float[Array, "*T O C"]) -> Float[Array, "..."]:
    """With 3 taps, an element's children read it and the next, each with every other tap. That is one product."""
    rank, (outputs, channels) = kernel.ndim - 2, kernel.shape[-2:]
    coarse, fine = range(0, 2 * rank, 2), range(1, 2 * rank, 2)
    plain = jnp.flip(jnp.pad(kernel, [(1, 0)] * rank + [(0, 0)] * 2).reshape(*[2, 2] * rank, outputs, channels), coarse)
    plain = plain.transpose(*coarse, -1, *fine, -2).reshape(-1, 2**rank * outputs)
    padded = materialize(jnp.pad(arrays, [(0, 0), *[(0, 1)] * rank, (0, 0)]))
    corners = itertools.product(*[(slice(None, -1), slice(1, None))] * rank)
    children = jnp.concatenate([padded[:, *corner] for corner in corners], axis=-1) @ plain
    return _interleave(children.reshape(*arrays.shape[:-1], *[2] * rank, outputs))


def _overlap_taps(images: Float[Array, "N h w C"], kernel: Float[Array, "4 4 O C"]) -> Float[Array, "N H W O"]:
    """One product gives what each pixel adds to 4x4 others. Each 2x2 quarter of that is added to a neighbour's."""
    (count, height, width, channels), padded = images.shape, jnp.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    shares = materialize(jnp.einsum("nyxc,tc->nyxt", padded, kernel.reshape(-1, channels)))
    shares = shares.reshape(count, height + 2, width + 2, 4, 4, -1)
    quarters = (
        shares[:, 1 - y : height + 2 - y, 1 - x : width + 2 - x, 2 * y : 2 * y + 2, 2 * x : 2 * x + 2]
        for y, x in itertools.product(range(2), repeat=2)
    )
    return _interleave(functools.reduce(jnp.add, quarters))[:, 1:-1, 1:-1]


@jax.jit
def convolve_up(array: Float[Array, "*S C"], kernel: Float[Array, "*T O K"]) -> Float[Array, "*s O"]:
    """The transposed convolution that doubles every side of an image or a volume.

    Element `i` adds tap `t` of the kernel to element `2 * i + t - 1` of the result. That is PyTorch's, with a stride
    of 2 and a padding of 1. The kernel is `(3, 3, O, C)`, `(4, 4, O, C)` or `(3, 3, 3, O, C)`.

    Examples:
        >>> convolve_up(jnp.array([[[1.0], [10.0]]]), jnp.ones((3, 3, 1, 1)))[0, :, 0].tolist()
        [1.0, 11.0, 10.0, 10.0]
    """
    *taps, _, channels = kernel.shape
    if taps not in ([3, 3], [4, 4], [3, 3, 3]) or array.ndim <= len(taps) or array.shape[-1] != channels:
        raise ValueError(
            "convolve_up needs an array (..., C) and a kernel (3, 3, O, C), (4, 4, O, C) or (3, 3, 3, O, C), got "
            f"{array.shape} and {kernel.shape}."
        )
    flat = array.reshape(-1, *array.shape[-1 - len(taps) :])
    doubled = (_overlap_taps if taps[0] == 4 else _gather_children)(flat, kernel.astype(array.dtype))
    return doubled.reshape(*array.shape[: -1 - len(taps)], *doubled.shape[1:])
