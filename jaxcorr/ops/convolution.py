"""The convolution of the networks. On a CPU, wide ones use Winograd's algorithm, which needs fewer products.

To make `m` outputs of a kernel with `r` taps, Winograd's algorithm evaluates both the kernel and `m + r - 1` inputs as
polynomials at as many points, multiplies point by point, and interpolates. With `m = 4`, a 3x3 kernel takes 36 products
for each 16 outputs instead of 144. The transforms are sums with small constants, and their cost is shared by all the
channels. The result is the same but for rounding.

References:
    Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxcorr.ops.barrier import materialize

# By the number of taps. Points of moderate size, with their reciprocals, keep the rounding errors small.
_POINTS = {1: (), 3: (0, 1, -1, 0.5, -2), 5: (0, 1, -1, 2, -2, 0.5, -0.5)}


class _Transform(NamedTuple):
    """The three matrices of one axis."""

    inputs: Float[np.ndarray, "n n"]
    kernel: Float[np.ndarray, "n r"]
    outputs: Float[np.ndarray, "m n"]


def _transform(taps: int) -> _Transform:
    points = np.array(_POINTS[taps], float)

    def evaluation(terms: int) -> Float[np.ndarray, "n terms"]:
        """The last row is the point at infinity, where only the highest coefficient counts."""
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    size = len(points) + 1
    return _Transform(np.linalg.inv(evaluation(size)).T, evaluation(taps), evaluation(size - taps + 1).T)


def _mix(matrix: Float[np.ndarray, "I J"], terms: Sequence[Float[Array, "..."]], axis: int) -> Float[Array, "..."]:
    """The matrix times the stack of the terms, as a new axis. Written out, it is one pass of vector instructions."""
    if matrix.shape == (1, 1):
        return jnp.expand_dims(terms[0], axis)
    columns = matrix.T.astype(terms[0].dtype).reshape(*matrix.T.shape, *[1] * (terms[0].ndim - axis))
    products = (column * jnp.expand_dims(term, axis) for column, term in zip(columns, terms, strict=True))
    return materialize(functools.reduce(jnp.add, products))


def _winograd(images: Float[Array, "N H W C"], kernel: Float[Array, "Y X C O"]) -> Float[Array, "N H W O"]:
    count, height, width, channels = images.shape
    down, across = _transform(kernel.shape[0]), _transform(kernel.shape[1])
    (step_y, span_y), (step_x, span_x) = down.outputs.shape, across.outputs.shape
    rows, columns = -(-height // step_y), -(-width // step_x)
    top, left = kernel.shape[0] // 2, kernel.shape[1] // 2
    margins = ((0, 0), (top, top + -height % step_y), (left, left + -width % step_x), (0, 0))

    kernel = _mix(down.kernel, jnp.unstack(_mix(across.kernel, jnp.unstack(kernel, axis=1), 1)), 0)
    padded = materialize(jnp.pad(images, margins))
    tiles = _mix(down.inputs, [padded[:, y::step_y][:, :rows] for y in range(span_y)], 0)
    tiles = _mix(across.inputs, [tiles[..., x::step_x, :][..., :columns, :] for x in range(span_x)], 1)
    tiles = tiles.reshape(span_y * span_x, -1, channels) @ kernel.reshape(span_y * span_x, channels, -1)
    tiles = materialize(tiles.reshape(span_y, span_x, count, rows, columns, -1))
    tiles = _mix(across.outputs, [tiles[:, x] for x in range(span_x)], 4)
    tiles = _mix(down.outputs, list(tiles.reshape(span_y, count, rows, columns * step_x, -1)), 2)
    return tiles.reshape(count, rows * step_y, columns * step_x, -1)[:, :height, :width]


def _direct(
    images: Float[Array, "N H W C"], kernel: Float[Array, "Y X C O"], stride: int = 1, dilation: int = 1
) -> Float[Array, "N h w O"]:
    margins = [(taps // 2 * dilation, taps // 2 * dilation) for taps in kernel.shape[:2]]
    axes = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(images, kernel, (stride, stride), margins, None, (dilation, dilation), axes)


def _winograd_pays(images: Float[Array, "N H W C"], kernel: Float[Array, "Y X C O"]) -> bool:
    """Products grow with `C * O`, and transforms with `C + O`.

    Small images would not repay the compile time or the kernel's transform, and huge ones would need too much memory.
    """
    *taps, inputs, outputs = kernel.shape
    suits = max(taps) > 1 and set(taps) <= _POINTS.keys() and taps != [5, 5] and images.itemsize >= 4
    enough = max(500, 4 * min(inputs, outputs)) * inputs
    return suits and inputs * outputs >= 42 * (inputs + outputs) and enough <= images.size <= 2**26


def _fastest(images: Float[Array, "N H W C"], kernel: Float[Array, "Y X C O"], stride: int, dilation: int) -> Array:
    if stride == dilation == 1 and _winograd_pays(images, kernel):
        return _winograd(images, kernel)
    return _direct(images, kernel, stride, dilation)


def _tap_products(
    shifted: Float[Array, "N H W C"], fixed: Float[Array, "N h w O"], taps: tuple[int, ...], stride: int, dilation: int
) -> Float[Array, "Y X C O"]:
    """For each tap, the sum over the pixels of `fixed` of their outer products with what that tap reads."""
    top, left = (count // 2 * dilation for count in taps)
    padded = materialize(jnp.pad(shifted, ((0, 0), (top, top), (left, left), (0, 0))))
    height, width = shifted.shape[1:3]

    def row(y: int | Array) -> Float[Array, "X C O"]:
        band = lax.dynamic_slice_in_dim(padded, y * dilation, height, axis=1)[:, ::stride]
        patches = jnp.concatenate([band[:, :, x * dilation :][:, :, :width:stride] for x in range(taps[1])], axis=-1)
        products = patches.reshape(-1, patches.shape[-1]).T @ fixed.reshape(-1, fixed.shape[-1])
        return products.reshape(taps[1], shifted.shape[-1], -1)

    return lax.map(row, jnp.arange(taps[0])) if taps[0] > 1 else row(0)[None]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _on_cpu(images: Float[Array, "N H W C"], kernel: Float[Array, "Y X C O"], stride: int, dilation: int) -> Array:
    """JAX's own gradients are convolutions with other axis orders, which inside a loop XLA runs many times slower."""
    return _fastest(images, kernel, stride, dilation)


def _pull_back(stride: int, dilation: int, inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    images, kernel = inputs
    taps, mirrored = kernel.shape[:2], jnp.flip(kernel, (0, 1)).swapaxes(2, 3)
    spread = cotangent
    if stride > 1:
        gaps = [(0, (side - 1) % stride, stride - 1) for side in images.shape[1:3]]
        spread = materialize(lax.pad(cotangent, jnp.zeros((), cotangent.dtype), [(0, 0, 0), *gaps, (0, 0, 0)]))
    if stride == 1 and cotangent.shape[-1] < images.shape[-1]:  # Shift the one with fewer channels.
        products = jnp.flip(_tap_products(cotangent, images, taps, 1, dilation), (0, 1)).swapaxes(2, 3)
    else:
        products = _tap_products(images, cotangent, taps, stride, dilation)
    return _fastest(spread, mirrored, 1, dilation), products


_on_cpu.defvjp(lambda images, kernel, *steps: (_fastest(images, kernel, *steps), (images, kernel)), _pull_back)


@functools.partial(jax.jit, static_argnames=("stride", "dilation"))
def convolve(
    image: Float[Array, "*B H W C"], kernel: Float[Array, "Y X K O"], *, stride: int = 1, dilation: int = 1
) -> Float[Array, "*B h w O"]:
    """Cross-correlates with a kernel of odd size, centred on every `stride`-th pixel from the first. Outside is 0.

    That is PyTorch's symmetric padding; at a stride of 2 it differs from `"SAME"`. The result has the image's type.
    It has gradients in reverse mode only.

    Examples:
        >>> convolve(jnp.arange(4.0).reshape(1, 4, 1), jnp.ones((1, 3, 1, 1)), stride=2)[0, :, 0].tolist()
        [1.0, 6.0]
    """
    if image.ndim < 3 or kernel.shape[2:3] != image.shape[-1:] or kernel.shape[0] * kernel.shape[1] % 2 == 0:
        raise ValueError(
            f"convolve needs image (..., H, W, C) and kernel (odd, odd, C, O), got {image.shape} and {kernel.shape}."
        )
    images, kernel = image.reshape(-1, *image.shape[-3:]), kernel.astype(image.dtype)
    result = lax.platform_dependent(
        images,
        kernel,
        cpu=lambda *arrays: _on_cpu(*arrays, stride, dilation),
        default=functools.partial(_direct, stride=stride, dilation=dilation),
    )
    return result.reshape(*image.shape[:-3], *result.shape[1:])
