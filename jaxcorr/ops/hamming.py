"""The distance between two images' soft census transforms, without storing either.

The term that pixel `p` gets from its neighbour `q` is the one that `q` gets from `p`. So the gradient of a pixel is a
sum over its own window, and takes one pass like the distance itself. JAX's would keep several maps for each neighbour.
"""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import batched
from jaxcorr.ops.descriptors import SOFTNESS, soft_sign
from jaxcorr.ops.filters import neighbours
from jaxcorr.ops.intensity import Image, to_grey
from jaxcorr.ops.penalties import geman_mcclure

_KNEE = 0.1  # The squared difference of two soft signs that counts as half a mismatch.


def _mismatch(step1: Float[Array, "H W"], step2: Float[Array, "H W"]) -> Float[Array, "H W"]:
    return geman_mcclure((soft_sign(step1) - soft_sign(step2)) ** 2, scale=_KNEE**0.5)


def _slope(step: Float[Array, "H W"], other: Float[Array, "H W"]) -> Float[Array, "H W"]:
    """The derivative of `_mismatch` by one step."""
    scale = lax.rsqrt(step**2 + SOFTNESS**2)
    difference = step * scale - soft_sign(other)
    return 2 * _KNEE * SOFTNESS**2 * difference * scale**3 / (difference**2 + _KNEE) ** 2


def _steps(grey1: Float[Array, "H W"], grey2: Float[Array, "H W"], size: int) -> Iterator[tuple[Array, Array]]:
    """For each place in the window, both images less their neighbours there; 0 where that is outside."""
    y, x = jnp.indices(grey1.shape, sparse=True)
    offsets = np.array(list(np.ndindex(size, size))) - size // 2
    for (dy, dx), other1, other2 in zip(offsets, neighbours(grey1, size), neighbours(grey2, size), strict=True):
        exists = (y + dy >= 0) & (y + dy < grey1.shape[0]) & (x + dx >= 0) & (x + dx < grey1.shape[1])
        yield jnp.where(exists, grey1 - other1, 0), jnp.where(exists, grey2 - other2, 0)


def _total(grey1: Float[Array, "H W"], grey2: Float[Array, "H W"], size: int) -> Float[Array, "H W"]:
    return materialize(functools.reduce(jnp.add, (_mismatch(*steps) for steps in _steps(grey1, grey2, size))))


def _pull_back(size: int, greys: tuple[Array, Array], cotangent: Float[Array, "H W"]) -> tuple[Array, Array]:
    greys, cotangent = materialize((greys, cotangent))  # Or XLA would keep the forward roots, to share them.

    def gradient(own: Array, other: Array) -> Array:
        terms = zip(_steps(own, other, size), neighbours(cotangent, size), strict=True)
        return materialize(functools.reduce(jnp.add, ((cotangent + far) * _slope(*steps) for steps, far in terms)))

    return gradient(*greys), gradient(*greys[::-1])


_distance = jax.custom_vjp(_total, nondiff_argnums=(2,))
_distance.defvjp(lambda grey1, grey2, size: (_total(grey1, grey2, size), (grey1, grey2)), _pull_back)


@batched
def soft_hamming(image1: Image, image2: Image, size: int = 7) -> Float[Array, "H W"]:
    """About how many neighbours of each pixel are brighter than it in one image, and darker in the other.

    It sums `d² / (d² + 0.1)` over the differences `d` of the two `soft_census`, without neighbours outside the image.
    It has gradients in reverse mode only.

    References:
        Meister, Hur and Roth, "UnFlow", AAAI 2018.

    Examples:
        >>> soft_hamming(jnp.array([[0.0, 1.0, 1.0]]), jnp.array([[0.5, 0.2, 0.2]]), 3).round().tolist()
        [[1.0, 1.0, 0.0]]
    """
    grey1, grey2 = materialize((to_grey(image1)[..., 0], to_grey(image2)[..., 0]))
    return jnp.asarray(_distance(grey1, grey2, size))
