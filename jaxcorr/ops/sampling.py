"""Reading and writing images between pixel centres."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxcorr.ops.batching import Scalar, batched

Interpolation: TypeAlias = Literal["linear", "cubic"]


def pixel_grid(height: int, width: int) -> Float[Array, "H W 2"]:
    """The `(x, y)` position of every pixel, in float32."""
    y, x = jnp.indices((height, width), dtype=jnp.float32)
    return jnp.stack([x, y], axis=-1)


def inside(
    points: Float[Array, "*S 2"], height: int | Int[Array, ""], width: int | Int[Array, ""]
) -> Bool[Array, "*S"]:
    """Whether each `(x, y)` lies on an image of this size, which reaches half a pixel past its outer centres."""
    x, y = points[..., 0], points[..., 1]
    return (x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5)


def _kernel(t: Float[Array, "*S"], interpolation: Interpolation) -> dict[int, Float[Array, "*S"]]:
    """For a point `t` past a pixel, the weights of the pixels at each offset from that one."""
    if interpolation == "linear":
        return {0: 1 - t, 1: t}
    if interpolation == "cubic":  # Catmull-Rom.
        s = 1 - t
        return {-1: -t * s * s / 2, 0: 1 + t * t * (1.5 * t - 2.5), 1: 1 + s * s * (1.5 * s - 2.5), 2: -s * t * t / 2}
    raise ValueError(f"The interpolation must be 'linear' or 'cubic', got {interpolation!r}.")


def _footprint(
    x: Float[Array, "*S"], y: Float[Array, "*S"], height: int, width: int, interpolation: Interpolation = "linear"
) -> Iterator[tuple[Int[Array, "*S"], Float[Array, "*S"], Bool[Array, "*S"]]]:
    """The pixels around each point: flat index (of the nearest real pixel), weight, and whether the pixel exists."""

    def neighbours(position: Array, size: int) -> list[tuple[Array, Array, Array]]:
        position = jnp.clip(position, -3, size + 2)  # Far points would overflow the index.
        below = jnp.floor(position)
        taps = ((below.astype(jnp.int32) + i, weight) for i, weight in _kernel(position - below, interpolation).items())
        return [(jnp.clip(i, 0, size - 1), weight, (i >= 0) & (i < size)) for i, weight in taps]

    columns = neighbours(x, width)
    for row, row_weight, row_exists in neighbours(y, height):
        for column, column_weight, column_exists in columns:
            yield row * width + column, row_weight * column_weight, row_exists & column_exists


@batched
def sample_at(
    image: Float[Array, "H W C"],
    x: Float[Array, "h w"],
    y: Float[Array, "h w"],
    *,
    fill: Scalar | None = 0.0,
    interpolation: Interpolation = "linear",
) -> Float[Array, "h w C"]:
    """`sample`, with the two coordinates in separate arrays, which is faster on a CPU, and a choice of kernel."""
    height, width, channels = image.shape
    pixels = image.reshape(height * width, channels)
    precise = jnp.promote_types(x.dtype, jnp.float32)
    result = jnp.zeros((), precise)
    for index, weight, exists in _footprint(x.astype(precise), y.astype(precise), height, width, interpolation):
        value = pixels.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        result += weight[..., None] * (value if fill is None else jnp.where(exists[..., None], value, fill))
    return result.astype(image.dtype)


@batched
def sample(
    image: Float[Array, "H W C"], points: Float[Array, "h w 2"] | Float[Array, "N 2"], *, fill: Scalar | None = 0.0
) -> Float[Array, "*S C"]:
    """Interpolates an image bilinearly.

    Args:
        image: Values at integer positions.
        points: A grid or a list of `(x, y)`, in pixels.
        fill: The value of every pixel outside the frame, or None to repeat the edge.

    Returns:
        One value for each point, in the type of `image`. Differentiable in `image` and `points`.

    Examples:
        >>> sample(jnp.array([[[0.0], [10.0]]]), jnp.array([[0.25, 0.0]])).tolist()
        [[2.5]]
    """
    grid = points.reshape(-1, *points.shape[-2:])
    return sample_at(image, grid[..., 0], grid[..., 1], fill=fill).reshape(*points.shape[:-1], image.shape[-1])


@batched
def warp(
    image: Float[Array, "H W C"], flow: Float[Array, "H W 2"], *, fill: Scalar | None = 0.0
) -> Float[Array, "H W C"]:
    """Pulls the second frame back onto the first: samples `image` at `(x + dx, y + dy)` for every pixel `(x, y)`.

    Args:
        image: The second frame.
        flow: Motion from the first frame to the second, in pixels.
        fill: The value of every pixel outside the frame, or None to repeat the edge.

    References:
        Jaderberg et al., "Spatial Transformer Networks", NeurIPS 2015.

    Examples:
        >>> row = jnp.array([[[0.0], [10.0], [20.0]]])
        >>> warp(row, jnp.tile(jnp.array([0.5, 0.0]), (1, 3, 1)))[0, :, 0].tolist()
        [5.0, 15.0, 10.0]
    """
    y, x = jnp.indices(image.shape[:2], dtype=jnp.float32)
    return sample_at(image, x + flow[..., 0], y + flow[..., 1], fill=fill)


@batched
def warp_within(image: Float[Array, "H W C"], flow: Float[Array, "H W 2"]) -> Float[Array, "H W C"]:
    """`warp`, but 0 wherever a pixel outside the frame would take part, as in PWC-Net and its heirs.

    Examples:
        >>> warp_within(jnp.array([[[2.0], [4.0]]]), jnp.tile(jnp.array([0.5, 0.0]), (1, 2, 1)))[0, :, 0].tolist()
        [3.0, 0.0]
    """
    points, last = pixel_grid(*image.shape[:2]) + flow, jnp.array(image.shape[1::-1]) - 1
    overlap = (1 - jnp.maximum(-points, points - last).clip(0, 1)).prod(axis=-1, keepdims=True)
    return jnp.where(overlap >= 0.9999, warp(image, flow), 0)


@batched
def splat(image: Float[Array, "H W C"], flow: Float[Array, "H W 2"]) -> Float[Array, "H W C"]:
    """Pushes the first frame onto the second: spreads each pixel bilinearly around `(x + dx, y + dy)`.

    This is the transpose of `warp`. Values that meet are summed, and those that leave the frame are dropped. For an
    average, divide by the splat of an image of ones, which is also the count of pixels that land on each place.

    Examples:
        >>> row = jnp.array([[[8.0], [0.0], [0.0]]])
        >>> splat(row, jnp.tile(jnp.array([1.25, 0.0]), (1, 3, 1)))[0, :, 0].tolist()
        [0.0, 6.0, 2.0]
    """
    height, width, channels = image.shape
    target = pixel_grid(height, width) + flow
    total = jnp.zeros((height * width, channels), jnp.promote_types(image.dtype, target.dtype))
    for index, weight, exists in _footprint(target[..., 0], target[..., 1], height, width):
        total = total.at[index].add(jnp.where(exists, weight, 0)[..., None] * image)
    return total.reshape(image.shape).astype(image.dtype)


@batched
def advance_flow(flow: Float[Array, "H W 2"]) -> Float[Array, "H W 2"]:
    """The next flow of a video if every pixel keeps its velocity: each vector is moved to where it points.

    Vectors that meet are averaged. A place that none reaches keeps the one it had.

    Examples:
        >>> advance_flow(jnp.array([[[2.0, 0.0], [0.0, 0.0], [1.0, 0.0]]]))[0, :, 0].round(2).tolist()
        [2.0, 0.0, 2.0]
    """
    weighted = jnp.concatenate([flow, jnp.ones_like(flow[..., :1])], axis=-1)
    total = splat(weighted, flow) + 1e-3 * weighted
    return total[..., :2] / total[..., 2:]
