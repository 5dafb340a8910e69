"""Flow of a scene made of rigid bodies: once a body's fundamental matrix is known, its flow is a stereo problem."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxcorr import ops
from jaxcorr.classical.interpolation import interpolate_matches
from jaxcorr.classical.sgm import BYTE_LIMIT, DIRECTIONS, edge_weights, semi_global_matching
from jaxcorr.classical.top_matches import top_matches
from jaxcorr.classical.variational import polish_flow
from jaxcorr.classical.vetting import credible, smooth_flow
from jaxcorr.geometry.cameras import homogeneous, transform
from jaxcorr.geometry.epipolar import fundamental_matrix, plane_and_parallax
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.filters import box_sum, neighbours
from jaxcorr.ops.resizing import cell_centres, resize_nearest, scaled_size

_POINTS = 16384  # At most about so many are matched in 2D.
_FEWEST_INLIERS = 24
_CHANCE_COST = 48  # That of unrelated features. Equal ones cost 0.
_OUTSIDE_COST = 20  # Between a good and a chance match, so that a surface can continue past the second image's edge.
_CLEARLY = 4  # How much cheaper a 2D match must be to overrule the one on the line.
_FINEST_STEP = 0.25  # Between labels, in cells.
_RIM = 3  # In cells. Matches nearer to the second image's edge are biased, and would tilt all that is filled in.


class _Lines(NamedTuple):
    """For each body, the match of `x` at a label is `plane @ x + (label - zero) * step`, in homogeneous pixels."""

    plane: Float[Array, "*N 3 3"]
    step: Float[Array, "*N 3"]
    zero: Float[Array, "*N"]
    found: Bool[Array, "*N"]

    def select(self, body: Int[Array, "h w"]) -> "_Lines":
        return _Lines(*(field[body] for field in self))

    def start(self, points: Float[Array, "h w 2"]) -> Float[Array, "h w 3"]:
        """The match at label 0."""
        return (self.plane * homogeneous(points)[..., None, :]).sum(axis=-1) - self.zero[..., None] * self.step


@batched
def epipolar_flow(
    image1: Image,
    image2: Image,
    masks: Bool[Array, "N H W"] | Bool[Array, "H W"] | None = None,
    *,
    features1: Float[Array, "h w F"] | None = None,
    features2: Float[Array, "h w F"] | None = None,
    max_motion: int = 256,
    candidates: int = 30,
    labels: int = 96,
    p1: Scalar = 8.0,
    p2: Scalar = 80.0,
    key: PRNGKeyArray | None = None,
) -> Float[Array, "H W 2"]:
    """Matches in 2D, fits a fundamental matrix to each rigid body, and then matches along its epipolar lines by SGM.

    A body with too few matches for a matrix keeps its 2D matches, and so does a patch whose 2D matches are clearly
    better, such as a car that has no mask. No motion and a pure rotation are fine: all then get one label.

    Args:
        image1: Grey or RGB.
        image2: The next frame.
        masks: Of the objects in `image1` that move on their own. The rest is the background. Masks may be empty; where
            they overlap, the last counts.
        features1: A feature map of `image1`, on any grid that covers it as `ops.resize` does. Features are compared by
            their angle. By default they are small DAISY descriptors at a third of the size.
        features2: The same of `image2`.
        max_motion: How far the 2D search reaches along each axis, in pixels.
        candidates: How many matches each point keeps until its neighbours have voted.
        labels: How many places along each line are tried. They span the range of the body's 2D matches.
        p1: SGM's penalty for a step of one label. Unrelated features cost 48, and penalties above 85 count as 85.
        p2: The penalty for a larger jump, where the image is flat.
        key: For RANSAC. By default it is always the same.

    Returns:
        The flow from `image1` to `image2`.

    References:
        Bai, Luo, Kundu and Urtasun, "Exploiting Semantic Information and Deep Matching for Optical Flow", ECCV 2016.
        Yamaguchi, McAllester and Urtasun, "Robust Monocular Epipolar Flow Estimation", CVPR 2013.
    """
    if (features1 is None) != (features2 is None):
        raise ValueError("Give both features1 and features2, or neither.")
    if min(max_motion, candidates) < 1 or not 3 <= labels <= 1024:
        raise ValueError(
            f"Need max_motion and candidates from 1, and 3 to 1024 labels, got {max_motion}, {candidates} and {labels}."
        )
    if features1 is None or features2 is None:
        features1, features2 = _describe(image1), _describe(image2)
    size, grid = image1.shape[:2], features1.shape[:2]
    features = _standardize(lax.stop_gradient(jnp.stack([features1, features2]).astype(jnp.float32)))
    cell = math.sqrt(math.prod(size) / math.prod(grid))

    masks = jnp.zeros((0, *size), bool) if masks is None else masks.astype(bool).reshape(-1, *size)
    body = (masks * jnp.arange(1, len(masks) + 1)[:, None, None]).max(axis=0, initial=0)

    matches, matched, likeness = _mutual_matches(features, math.ceil(max_motion / cell), candidates)
    matches *= jnp.array([size[1] / grid[1], size[0] / grid[0]])
    smooth = smooth_flow(image1, image2)

    def vetted(flow: Float[Array, "r c 2"], valid: Bool[Array, "r c"]) -> Bool[Array, "r c"]:
        """A mask says that something moves, so there even poor matches count."""
        return jnp.where(resize_nearest(body, valid.shape) > 0, valid, credible(image1, image2, smooth, flow, valid))

    matched = vetted(matches, matched)
    points, owner = cell_centres(matched.shape, size), resize_nearest(body, matched.shape)
    lines = lax.map(
        lambda own: _fit_lines(points, points + matches, matched & (owner == own), cell, labels, key),
        jnp.arange(len(masks) + 1),
    )

    cells, owner = cell_centres(grid, size), resize_nearest(body, grid)
    guide = ops.resize(ops.standard_grey(image1), grid)
    label, valid, cost = _match_along_lines(features, lines.select(owner), owner, guide, size, labels, p1, p2)
    bound = _follow(lines.select(owner), cells, label) - cells
    valid = vetted(bound, valid & lines.found[owner])

    # Where the 2D matches of a whole patch are clearly better than those on the lines, something else moves.
    agrees = matched & (jnp.linalg.norm(matches - resize_nearest(bound, matched.shape), axis=-1) < 1.5 * cell)
    better = matched & ~agrees & (_CHANCE_COST * (1 - likeness) < resize_nearest(cost, matched.shape) - _CLEARLY)
    free = ops.remove_speckles(jnp.zeros(matched.shape), better, max_size=_FEWEST_INLIERS)
    free |= matched & ~resize_nearest(lines.found[owner], matched.shape)
    near_free = box_sum(free.astype(int), 7) > 0
    seeds = jnp.where(resize_nearest(near_free, grid), resize_nearest(free | agrees, grid), valid)
    flow = interpolate_matches(
        image1, jnp.where(resize_nearest(near_free, grid)[..., None], resize_nearest(matches, grid), bound), seeds
    )

    pixels, background = ops.pixel_grid(*size), lines.select(jnp.zeros((1, 1), int))
    parallax = _fill_parallax(image1, label - background.zero, valid & (owner == 0) & ~resize_nearest(near_free, grid))
    rigid = _follow(background, pixels, parallax + background.zero) - pixels
    at_rest = (body == 0) & lines.found[0] & ~resize_nearest(near_free, size)
    return polish_flow(image1, image2, jnp.where(at_rest[..., None], rigid, flow))


def _describe(image: Image) -> Float[Array, "h w F"]:
    descriptors = ops.daisy(ops.standard_grey(image), 4.0, rings=1, petals=4)
    return ops.resize(descriptors, scaled_size(image.shape, 1 / 3), antialias=False)


def _standardize(features: Float[Array, "2 h w F"]) -> Float[Array, "2 h w F"]:
    """Gives equal features a product of 1, and unrelated ones about 0. Those of flat images become 0."""
    centred, floor = features - features.mean(axis=(0, 1, 2)), 1e-4 * (features**2).sum(axis=-1).mean() + 1e-12
    return centred * lax.rsqrt((centred**2).sum(axis=-1, keepdims=True) + floor)


def _follow(lines: _Lines, points: Float[Array, "h w 2"], label: Float[Array, "h w"]) -> Float[Array, "h w 2"]:
    return _in_image(lines.start(points) + label[..., None] * lines.step)


def _in_image(points: Float[Array, "*S 3"]) -> Float[Array, "*S 2"]:
    """The perspective division. Nothing grows more than five times, so a point that passes the camera stays finite."""
    return points[..., :2] / jnp.maximum(points[..., 2:], 0.2)


def _fill_parallax(image: Image, parallax: Float[Array, "h w"], valid: Bool[Array, "h w"]) -> Float[Array, "H W"]:
    """Unlike flow, parallax is affine on every plane, so a wide fit carries it far outside the second image."""
    coarse = scaled_size(valid.shape, 1 / 3)
    seeds = resize_nearest(jnp.dstack([parallax, jnp.zeros_like(parallax)]), coarse)
    filled = interpolate_matches(image, seeds, resize_nearest(valid, coarse), neighbours=64, reach=150.0)[..., 0]
    total, share = jnp.unstack(ops.resize(jnp.dstack([valid * parallax, valid]), image.shape[:2]), axis=-1)
    return jnp.where(share > 0.5, total / jnp.maximum(share, 0.5), filled)


def _mutual_matches(
    features: Float[Array, "2 h w F"], radius: int, candidates: int
) -> tuple[Float[Array, "r c 2"], Bool[Array, "r c"], Float[Array, "r c"]]:
    """A coarser grid's motion, in cells; where the motion back and the neighbours confirm it; and its score."""
    grid = features.shape[1:3]
    stride = math.ceil(math.sqrt(math.prod(grid) / _POINTS))
    points = cell_centres(scaled_size(grid, 1 / stride), grid).round()
    forward, backward = lax.map(
        lambda pair: top_matches(pair[0], pair[1], points, radius=radius, count=candidates), (features, features[::-1])
    )
    scale = jnp.array([points.shape[1] / grid[1], points.shape[0] / grid[0]])
    valid = ops.forward_backward_check(forward * scale, backward * scale, relative=0.0, absolute=1 / stride**2)
    valid = ops.remove_speckles(jnp.moveaxis(forward, -1, 0), valid, max_size=12, tolerance=stride, reach=6).all(axis=0)
    return forward, valid, (ops.sample(features[0], points) * ops.sample(features[1], points + forward)).sum(axis=-1)


def _fit_lines(
    points1: Float[Array, "r c 2"],
    points2: Float[Array, "r c 2"],
    valid: Bool[Array, "r c"],
    cell: float,
    labels: int,
    key: PRNGKeyArray | None,
) -> _Lines:
    """The lines of one body, with labels that span its matches."""
    first, second = points1.reshape(-1, 2), points2.reshape(-1, 2)
    fundamental, inliers = fundamental_matrix(first, second, valid.ravel(), threshold=cell / 3, key=key)
    plane, epipole = plane_and_parallax(fundamental, first, second, inliers)

    # A match solves `offset + parallax * lever = 0`. Near the epipole its lever is short, and it says little.
    start = transform(plane, homogeneous(first))
    offset, lever = start[:, :2] - second * start[:, 2:], epipole[:2] - second * epipole[2]
    length = jnp.linalg.norm(lever, axis=1)
    parallax = -(offset * lever).sum(axis=1) / (length**2 + 1e-12)
    typical = (length * inliers).sum() / inliers.sum()
    low, high = jnp.nanquantile(
        jnp.where(inliers & (length > typical / 4), parallax, jnp.nan), jnp.array([0.005, 0.995])
    )
    step = jnp.maximum(1.4 * (high - low) / (labels - 1), _FINEST_STEP * cell / typical)
    zero = jnp.round((labels - 1) / 2 - (low + high) / 2 / step)

    spread = jnp.linalg.eigvalsh(jnp.cov(first.T, aweights=inliers + 1e-12, ddof=0))[0]  # One row fits any matrix.
    found = (inliers.sum() >= _FEWEST_INLIERS) & (spread > cell**2 / 2) & jnp.isfinite(plane.sum() + step + zero)
    return _Lines(
        jnp.where(found, plane, jnp.eye(3)), jnp.where(found, step * epipole, 0), jnp.where(found, zero, 0), found
    )


def _match_along_lines(
    features: Float[Array, "2 h w F"],
    lines: _Lines,
    owner: Int[Array, "h w"],
    guide: Float[Array, "h w 1"],
    size: tuple[int, ...],
    labels: int,
    p1: Scalar,
    p2: Scalar,
) -> tuple[Float[Array, "h w"], Bool[Array, "h w"], Float[Array, "h w"]]:
    """Each cell's label, whether it is sure, and its cost. One SGM serves all bodies: paths start anew at outlines."""
    height, width = owner.shape
    start, scale = (
        materialize(lines.start(cell_centres(owner.shape, size))),
        jnp.array([width / size[1], height / size[0]]),
    )

    def target(label: Array) -> Float[Array, "h w 2"]:
        return materialize((_in_image(start + label[..., None] * lines.step) + 0.5) * scale - 0.5)

    def cost(label: Array) -> Array:
        points = target(label)
        other = materialize(ops.sample(features[1], points, fill=None))
        cosine = (features[0] * other).sum(axis=-1) * lax.rsqrt((other**2).sum(axis=-1) + 1e-3)
        costs = jnp.where(ops.inside(points, height, width), _CHANCE_COST * (1 - cosine.clip(0, 1)), _OUTSIDE_COST)
        return costs.round().astype(jnp.uint8)

    around = neighbours(owner, 3)
    linked = jnp.stack([around[4 - 3 * dy - dx] == owner for dx, dy in DIRECTIONS], axis=-1)
    jumps = jnp.maximum(p2 * edge_weights(guide, 0.5), p1)
    volume = jnp.moveaxis(lax.map(cost, jnp.arange(labels)), 0, -1)
    total = semi_global_matching(volume, linked * p1, linked * jumps, limit=BYTE_LIMIT)
    label = ops.winner_take_all(total)

    # The left-right check: each cell of the second image takes the cheapest of all the offers that reach it.
    def index(label: Array) -> Int[Array, "h w"]:
        x, y = jnp.unstack(target(label).clip(-1, max(height, width)).round().astype(int), axis=-1)
        return jnp.where((x >= 0) & (x < width) & (y >= 0) & (y < height), y * width + x, owner.size)

    def offer(best: Array, plane: tuple[Array, Array]) -> tuple[Array, None]:
        return best.at[index(plane[0])].min(plane[1], mode="drop"), None

    planes = jnp.moveaxis(total, -1, 0)
    best = lax.scan(offer, jnp.full(owner.size, 2**15 - 1, total.dtype), (jnp.arange(labels), planes))[0]
    taken = planes.min(axis=0) <= best.at[index(label)].get(mode="fill", fill_value=-_CHANCE_COST) + _CHANCE_COST / 2
    valid = taken & (ops.margin_confidence(total, label) > 0) & (label > 0) & (label < labels - 1)
    chosen = jnp.take_along_axis(volume, label.round().astype(int)[..., None], axis=-1)[..., 0].astype(label.dtype)
    rim = min(_RIM, min(height, width) // 8)
    valid &= (chosen < 0.8 * _CHANCE_COST) & ops.inside(target(label) - rim, height - 2 * rim, width - 2 * rim)
    return label, ops.remove_speckles(label, valid, max_size=min(40, owner.size // 16), tolerance=2.0, reach=10), chosen
