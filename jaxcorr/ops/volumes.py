"""Convolutions of volumes."""

import functools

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
