"""From scattered matches to a dense flow that breaks at the image's edges."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxcorr import ops
from jaxcorr.classical.geodesic import UNREACHED, nearest_several
from jaxcorr.classical.patchmatch import patchmatch
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.resizing import cell_centres, scaled_size

Fit = Literal["affine", "robust"]

_CELL = 4  # The side, in pixels, of the cells that a list of matches is gathered in.
_RIDGE = 12.0  # In squared pixels. Along a direction in which the matches spread less, the model's slope fades.
_TOLERANCE = 3.0  # In pixels. The robust fit takes matches that miss a model by more for those of another motion.


class _Support(NamedTuple):
    """The matches that each cell's model is fitted to. `x` and `y` are their offsets from the cell, in pixels."""

    x: Float[Array, "K h w"]
    y: Float[Array, "K h w"]
    u: Float[Array, "K h w"]
    v: Float[Array, "K h w"]
    weight: Float[Array, "K h w"]


@batched
def interpolate_matches(
    image: Image,
    flow: Float[Array, "h w 2"],
    valid: Bool[Array, "h w"],
    *,
    fit: Fit = "affine",
    neighbours: int = 32,
    reach: Scalar = 120.0,
    edge: Scalar = 200.0,
) -> Float[Array, "H W 2"]:
    """Gives every pixel the affine motion of the matches nearest to it, where crossing an edge counts as a long way.

    Args:
        image: The first frame.
        flow: Matches on a grid of cells that covers the image as `ops.resize` does, in the image's pixels. Time and
            memory grow with the number of cells, which are best 3 or 4 pixels wide.
        valid: The cells that have one. With none, the flow is zero.
        fit: `affine` is EpicFlow's weighted least squares. `robust` is RICFlow's: each cell takes, from the models of
            the cells around it, the one that most of its matches agree with. That bears many false matches.
        neighbours: How many matches each model is fitted to.
        reach: The distance, in pixels, over which a match's weight falls by a factor of e.
        edge: The distance that a step in colour of one standard deviation counts as.

    Returns:
        The flow at the image's size. It is differentiable in `flow`.

    References:
        Revaud et al., "EpicFlow: Edge-Preserving Interpolation of Correspondences for Optical Flow", CVPR 2015.
        Hu, Li and Song, "Robust Interpolation of Correspondences for Large Displacement Optical Flow", CVPR 2017.

    Examples:
        >>> image, flow = jnp.array([[0.0, 1, 1, 1, 1]]), jnp.array([[[9.0, 0], [0, 0], [0, 0], [0, 0], [2, 0]]])
        >>> interpolate_matches(image, flow, flow[..., 0] > 0, reach=10.0)[0, :, 0].round().tolist()
        [9.0, 2.0, 2.0, 2.0, 2.0]
    """
    return _interpolate(image, cell_centres(valid.shape, image.shape), flow, valid, fit, neighbours, reach, edge)


@batched
def interpolate_points(
    image: Image,
    points: Float[Array, "N 2"],
    targets: Float[Array, "N 2"],
    valid: Bool[Array, " N"] | None = None,
    *,
    fit: Fit = "affine",
    neighbours: int = 32,
    reach: Scalar = 120.0,
    edge: Scalar = 200.0,
) -> Float[Array, "H W 2"]:
    """`interpolate_matches` for a list: the `(x, y)` of `points` in `image` match the `targets` in the second frame.

    Any that is not `valid`, not finite or outside `image` is left out. Those in one 4x4 cell are averaged.
    """
    size, grid = image.shape[:2], scaled_size(image.shape, 1 / _CELL)
    usable = ops.inside(points, *size) & jnp.isfinite(targets).all(axis=-1) & (True if valid is None else valid)
    entries = jnp.where(usable[:, None], jnp.concatenate([points, targets, jnp.ones_like(points[:, :1])], axis=-1), 0)
    x, y = ((entries[:, i] + 0.5) * grid[1 - i] / size[1 - i] for i in (0, 1))
    sums = jnp.zeros((*grid, 5), entries.dtype).at[y.astype(int), x.astype(int)].add(entries, mode="clip")
    means = sums / jnp.maximum(sums[..., 4:], 1)
    places, ends = means[..., :2], means[..., 2:4]
    return _interpolate(image, places, ends - places, sums[..., 4] > 0, fit, neighbours, reach, edge)


def _interpolate(
    image: Image,
    places: Float[Array, "h w 2"],
    flow: Float[Array, "h w 2"],
    valid: Bool[Array, "h w"],
    fit: Fit,
    neighbours: int,
    reach: Scalar,
    edge: Scalar,
) -> Float[Array, "H W 2"]:
    """Each cell has at most one match, which starts at its entry of `places`."""
    if fit not in ("affine", "robust") or not 1 <= neighbours <= 256:
        raise ValueError(f"Need a fit of 'affine' or 'robust', and 1 to 256 neighbours; got {fit!r} and {neighbours}.")
    size, grid = image.shape[:2], valid.shape
    pitch = size[1] / grid[1], size[0] / grid[0]
    colours = ops.resize(lax.stop_gradient(ops.to_float(image)), grid)
    colours = colours / ops.contrast(colours[None])
    across, down = (
        side + edge * jnp.sqrt(((colours - jnp.roll(colours, 1, axis)) ** 2).mean(axis=-1))
        for side, axis in zip(pitch, (1, 0), strict=True)
    )
    distance, index = nearest_several(valid, across, down, neighbours)
    weight = jnp.where(distance < UNREACHED, jnp.exp((distance.min(axis=0) - distance) / reach), 0)

    def gathered(pairs: Float[Array, "h w 2"]) -> Float[Array, "2 K h w"]:
        return jnp.moveaxis(jnp.where(valid[..., None], pairs, 0), -1, 0).reshape(2, -1).take(index, 1, mode="clip")

    (x, y), (u, v) = gathered(places) - jnp.moveaxis(cell_centres(grid, size), -1, 0)[:, None], gathered(flow)
    support = materialize(_Support(x, y, u, v, weight))
    model = _least_squares(support) if fit == "affine" else _consensus(support, distance.argmin(axis=0), pitch)
    return ops.resize(jnp.moveaxis(model[:2], 0, -1), size)


def _least_squares(support: _Support) -> Float[Array, "6 h w"]:
    """Each cell's affine model: its flow `(u, v)`, their slopes along x, and those along y."""
    weight = materialize(support.weight / (support.weight.sum(axis=0) + 1e-12))

    def mean(values: Float[Array, "K h w"]) -> Float[Array, "h w"]:
        return (weight * values).sum(axis=0)

    x0, y0, u0, v0 = centroid = [mean(values) for values in support[:4]]
    x, y, u, v = (values - centre for values, centre in zip(support, centroid, strict=False))
    xx, xy, yy = mean(x * x) + _RIDGE, mean(x * y), mean(y * y) + _RIDGE
    with_x, with_y = (jnp.stack([mean(offset * u), mean(offset * v)]) for offset in (x, y))
    determinant = jnp.maximum(xx * yy - xy**2, _RIDGE**2)
    along_x, along_y = (yy * with_x - xy * with_y) / determinant, (xx * with_y - xy * with_x) / determinant
    return jnp.concatenate([jnp.stack([u0, v0]) - along_x * x0 - along_y * y0, along_x, along_y])


def _consensus(support: _Support, nearest: Int[Array, "h w"], pitch: tuple[float, float]) -> Float[Array, "6 h w"]:
    """`_least_squares` of only the matches that agree with the best model that PatchMatch finds."""

    def misses(model: Float[Array, "6 h w"]) -> Float[Array, "K h w"]:
        """Squared, and 1 from the tolerance on."""
        u, v = (model[i] + model[2 + i] * support.x + model[4 + i] * support.y - support[2 + i] for i in (0, 1))
        return jnp.minimum((u**2 + v**2) / _TOLERANCE**2, 1)

    def refitted(model: Float[Array, "6 h w"]) -> Float[Array, "6 h w"]:
        return _least_squares(support._replace(weight=support.weight * lax.stop_gradient(1 + 1e-6 - misses(model))))

    def shift_of(match: Int[Array, "h w"]) -> Float[Array, "6 h w"]:
        shift = jnp.concatenate([jnp.take_along_axis(values, match[None], 0) for values in support[2:4]])
        return jnp.pad(shift, ((0, 4), (0, 0), (0, 0)))

    def propose(key: Array, best: Array, scale: Array) -> Array:
        """At a scale of 1, the shift of any one match; below it, the best model fitted to its own matches."""
        drawn = jax.random.randint(key, nearest.shape, 0, len(support.x))
        return lax.cond(scale < 1, lambda: refitted(best), lambda: shift_of(drawn))

    def adopt(model: Array, dx: Array, dy: Array) -> Array:
        return model.at[:2].add(-pitch[0] * dx * model[2:4] - pitch[1] * dy * model[4:])

    best, _ = patchmatch(
        lambda model: (support.weight * misses(model)).sum(axis=0),
        propose,
        shift_of(nearest),
        jax.random.key(0),
        jumps=((), (4,), (1,)),
        scales=((1, 1, 1, 0.5), (0.5,), ()),
        adopt=adopt,
    )
    return refitted(best)
