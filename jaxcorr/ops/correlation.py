"""Dot products between the features of two images: within a small window, or of all pairs. Higher is better."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import batched
from jaxcorr.ops.resizing import halve
from jaxcorr.ops.windows import over_window


@batched
def local_correlation(
    features1: Float[Array, "H W C"],
    features2: Float[Array, "H W C"],
    *,
    radius: int = 4,
    stride: int = 1,
    dilation: int = 1,
) -> Float[Array, "h w K"]:
    """The mean product of each feature with those of the second image within `radius`, and 0 outside the frame.

    Offset `(dx, dy)` is channel `(2 * radius + 1) * (dy + radius) + (dx + radius)`: y is the slow axis.

    Args:
        features1: Of the first image.
        features2: Of the second.
        radius: How many offsets to try in each direction.
        stride: Match only every so many pixels of the first image, from its first.
        dilation: The pixels from one offset to the next, which widens the search at the same cost.

    References:
        Dosovitskiy et al., "FlowNet: Learning Optical Flow with Convolutional Networks", ICCV 2015.

    Examples:
        >>> first, second = jnp.array([[[1.0], [0.0]]]), jnp.array([[[0.0], [3.0]]])
        >>> local_correlation(first, second, radius=1)[0, 0].reshape(3, 3).tolist()
        [[0.0, 0.0, 0.0], [0.0, 0.0, 3.0], [0.0, 0.0, 0.0]]
    """
    if stride < 1:
        raise ValueError(f"The stride must be at least 1, got {stride}.")
    common = math.gcd(stride, dilation)  # The pixels in between are never read.
    own, other, stride = features1[::stride, ::stride], features2[::common, ::common], stride // common
    planes = over_window(lambda moved: (own * moved[::stride, ::stride]).mean(-1), other, radius, dilation // common)
    return jnp.moveaxis(planes, 0, -1)


@batched
def correlation_pyramid(
    features1: Float[Array, "H W C"], features2: Float[Array, "H2 W2 C"], levels: int = 4
) -> list[Float[Array, "H W _h _w"]]:
    """The dot product of every pair of features, over `sqrt(C)`, at `levels` resolutions of the second image.

    Each level is the last one through `halve`. Averaging commutes with the product, so it is the features that are
    halved, and not the volume.

    References:
        Teed and Deng, "RAFT: Recurrent All-Pairs Field Transforms for Optical Flow", ECCV 2020, section 3.2.
    """
    return [jnp.einsum("yxc,vuc->yxvu", features1, keys) for keys in pooled_keys(features2, levels)]


def pooled_keys(features: Float[Array, "H W C"], levels: int) -> list[Float[Array, "_h _w C"]]:
    """What the first image's features are multiplied with at each level."""
    if levels < 1:
        raise ValueError(f"A pyramid needs at least 1 level, got {levels}.")
    keys = [features / math.sqrt(features.shape[-1])]
    while len(keys) < levels:
        keys.append(halve(keys[-1]))
    return keys


def _window_by_gather(maps: Float[Array, "N h w"], points: Float[Array, "N 2"], radius: int) -> Float[Array, "N S S"]:
    """A window's points all lie at the same fraction of a pixel, so one patch of whole pixels serves them all."""
    count, height, width = maps.shape
    points = jnp.clip(points, -radius - 2, max(height, width) + radius + 1)
    corner = jnp.floor(points)
    steps = jnp.arange(-radius, radius + 2)
    x, y = corner[:, 0, None, None].astype(int) + steps[:, None], corner[:, 1, None, None].astype(int) + steps
    index = (jnp.clip(y, 0, height - 1) * width + jnp.clip(x, 0, width - 1)).reshape(count, -1)
    patch = jnp.take_along_axis(maps.reshape(count, -1), index, axis=1, mode="promise_in_bounds")
    exists = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    patch = materialize(jnp.where(exists, patch.reshape(exists.shape), 0))
    right, down = (points - corner).T[..., None, None]
    patch = (1 - right) * patch[:, :-1] + right * patch[:, 1:]
    return (1 - down) * patch[..., :-1] + down * patch[..., 1:]


def _window_by_products(maps: Float[Array, "N h w"], points: Float[Array, "N 2"], radius: int) -> Float[Array, "N S S"]:
    """Bilinear interpolation is separable: a matrix of weights on each side of the map."""

    def weights(centres: Float[Array, " N"], size: int) -> Float[Array, "N S size"]:
        below = jnp.floor(centres)[:, None, None]
        fraction = centres[:, None, None] - below
        distance = jnp.arange(size) - jnp.arange(-radius, radius + 1)[:, None] - below
        return jnp.where(distance == 0, 1 - fraction, jnp.where(distance == 1, fraction, 0))

    columns, rows = weights(points[:, 0], maps.shape[2]), weights(points[:, 1], maps.shape[1])
    return jnp.einsum("niw,nhw,njh->nij", columns, maps, rows, precision=lax.Precision.HIGHEST)


@batched
def lookup_window(
    volume: Float[Array, "H W h w"], points: Float[Array, "H W 2"], *, radius: int = 4
) -> Float[Array, "H W K"]:
    """Reads each pixel's own map bilinearly, in a square window around its point. Outside the map it is 0.

    Offset `(dx, dy)` is channel `(2 * radius + 1) * (dx + radius) + (dy + radius)`: x is the slow axis, as RAFT's
    weights expect. On a TPU, where gathers are slow, this runs as matrix products.
    """
    maps = volume.reshape(-1, *volume.shape[2:])
    centres = points.reshape(-1, 2).astype(jnp.promote_types(points.dtype, jnp.float32))
    windows = lax.platform_dependent(
        tpu=lambda: _window_by_products(maps, centres, radius),
        default=lambda: _window_by_gather(maps, centres, radius),
    )
    return windows.reshape(*volume.shape[:2], -1).astype(volume.dtype)


def lookup_pyramid(
    pyramid: Sequence[Float[Array, "*B H W _h _w"]], points: Float[Array, "*B H W 2"], *, radius: int = 4
) -> Float[Array, "*B H W K"]:
    """`lookup_window` at `points / 2**level` in every level of a `correlation_pyramid`, finest first.

    Examples:
        >>> features = jnp.eye(4).reshape(2, 2, 4)
        >>> lookup_pyramid(correlation_pyramid(features, features, 2), jnp.zeros((2, 2, 2)), radius=0)[0].tolist()
        [[0.5, 0.125], [0.0, 0.125]]
    """
    windows = [lookup_window(volume, points / 2**level, radius=radius) for level, volume in enumerate(pyramid)]
    return jnp.concatenate(windows, axis=-1)


def group_correlation(
    first: Float[Array, "... C"], second: Float[Array, "... C"], groups: int
) -> Float[Array, "... G"]:
    """The mean product within each of `groups` equal runs of channels. The two broadcast against each other.

    References:
        Guo et al., "Group-wise Correlation Stereo Network", CVPR 2019.

    Examples:
        >>> group_correlation(jnp.arange(4.0), jnp.full(4, 2.0), 2).tolist()
        [1.0, 5.0]
    """
    products = materialize(first * second)
    if groups < 1 or products.shape[-1] % groups:
        raise ValueError(f"{products.shape[-1]} channels do not make {groups} equal groups.")
    size = products.shape[-1] // groups  # Over so few, a sum of slices is faster than a reduction.
    return sum((products[..., i::size] for i in range(1, size)), products[..., ::size]) / size
