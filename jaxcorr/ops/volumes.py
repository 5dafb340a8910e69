"""Convolutions of volumes, and transposed ones."""

import functools
import itertools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.convolution import convolve

_BAND = 2**22  # About this many numbers of a large volume are worked on at a time.


def _by_rows(band: Float[Array, "N H W D C"], kernel: Float[Array, "Y X Z C O"], stride: int) -> Array:
    """Each row, padded already, is an image. The kernel's rows become channels, on the side that has fewer."""
    taps = len(kernel)
    rows = [jnp.s_[:, tap : band.shape[1] - taps + 1 + tap : stride] for tap in range(taps)]
    if stride > 1 or kernel.shape[3] < kernel.shape[4]:
        stacked = jnp.concatenate([band[own] for own in rows], axis=-1)
        return convolve(stacked, jnp.concatenate(list(kernel), axis=2), stride=stride)
    shares = jnp.split(convolve(band, jnp.concatenate(list(kernel), axis=3)), taps, axis=-1)
    return functools.reduce(jnp.add, (share[own] for share, own in zip(shares, rows, strict=True)))


def _in_bands(volumes: Float[Array, "N H W D C"], kernel: Float[Array, "Y X Z C O"], stride: int) -> Array:
    """`_by_rows`, without its copies of a whole large volume."""
    reach, height = len(kernel) // 2, volumes.shape[1]
    count, rows = -(-height // stride), max(_BAND * height // volumes.size, 16)

    def band(first: Array) -> Array:
        wanted = first * stride - reach + jnp.arange((rows - 1) * stride + len(kernel))
        return _by_rows(
            materialize(volumes.at[:, wanted].get(mode="fill", fill_value=0, wrap_negative_indices=False)),
            kernel,
            stride,
        )

    if count <= 2 * rows:
        return _by_rows(jnp.pad(volumes, [(0, 0), (reach, reach), (0, 0), (0, 0), (0, 0)]), kernel, stride)
    bands = lax.map(band, jnp.arange(0, count, rows)).swapaxes(0, 1)
    return bands.reshape(len(volumes), -1, *bands.shape[3:])[:, :count]


def _natively(volumes: Float[Array, "N H W D C"], kernel: Float[Array, "Y X Z C O"], stride: int) -> Array:
    margins, axes = [(taps // 2, taps // 2) for taps in kernel.shape[:3]], ("NHWDC", "HWDIO", "NHWDC")
    return lax.conv_general_dilated(volumes, kernel, (stride,) * 3, margins, dimension_numbers=axes)


@functools.partial(jax.jit, static_argnames="stride")
def convolve_volume(
    volume: Float[Array, "*B H W D C"], kernel: Float[Array, "Y X Z K O"], *, stride: int = 1
) -> Float[Array, "*B h w d O"]:
    """`convolve` along three axes. On a CPU, where XLA's own is several times slower, it is a sum of 2D ones.

    Examples:
        >>> convolve_volume(jnp.ones((1, 1, 3, 1)), jnp.ones((3, 3, 3, 1, 1))).ravel().tolist()
        [2.0, 3.0, 2.0]
    """
    if volume.ndim < 4 or kernel.shape[3:4] != volume.shape[-1:] or not all(taps % 2 for taps in kernel.shape[:3]):
        raise ValueError(
            "convolve_volume needs volume (..., H, W, D, C) and kernel (odd, odd, odd, C, O), got "
            f"{volume.shape} and {kernel.shape}."
        )
    volumes, kernel = volume.reshape(-1, *volume.shape[-4:]), kernel.astype(volume.dtype)
    if kernel.shape[:3] == (1, 1, 1):
        return materialize(materialize(volume[..., ::stride, ::stride, ::stride, :]) @ kernel[0, 0, 0])
    on_cpu, elsewhere = (functools.partial(way, stride=stride) for way in (_in_bands, _natively))
    result = lax.platform_dependent(volumes, kernel, cpu=on_cpu, default=elsewhere)
    return result.reshape(*volume.shape[:-4], *result.shape[1:])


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
