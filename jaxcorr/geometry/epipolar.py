"""The geometry of two uncalibrated views of a rigid scene."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxcorr.geometry.cameras import homogeneous, matmul, transform
from jaxcorr.geometry.consensus import ransac
from jaxcorr.ops import Scalar, batched


def _normalizer(points: Float[Array, "N 2"], weights: Float[Array, " N"]) -> Float[Array, "3 3"]:
    """The map that centres the points and gives them a spread of about 1, without which float32 is not enough."""
    share = weights[:, None] / (weights.sum() + 1e-12)
    centre = (share * points).sum(axis=0)
    scale = 1 / jnp.sqrt((share * (points - centre) ** 2).sum() / 2 + 1e-6)
    return jnp.array([[scale, 0, -scale * centre[0]], [0, scale, -scale * centre[1]], [0, 0, 1]])


def _eight_point(matches: Float[Array, "N 4"], weights: Float[Array, " N"]) -> Float[Array, "3 3"]:
    """The matrix of rank 2 and norm 1 that best meets the linear equation of each match."""
    first, second = matches[:, :2], matches[:, 2:]
    map1, map2 = _normalizer(first, weights), _normalizer(second, weights)
    products = transform(map2, homogeneous(second))[:, :, None] * transform(map1, homogeneous(first))[:, None]
    equations = jnp.pad(jnp.sqrt(weights)[:, None] * products.reshape(-1, 9), ((0, max(9 - len(matches), 0)), (0, 0)))
    u, values, vt = jnp.linalg.svd(jnp.linalg.svd(equations, full_matrices=False)[2][-1].reshape(3, 3))
    matrix = matmul(matmul(map2.T, matmul(u * values.at[2].set(0), vt)), map1)
    return matrix / jnp.linalg.norm(matrix)


@batched
def epipolar_distance(
    fundamental: Float[Array, "3 3"], points1: Float[Array, "N 2"], points2: Float[Array, "N 2"]
) -> Float[Array, " N"]:
    """Sampson's distance: to first order, how far the two ends of each match must move to fit the matrix.

    Examples:
        >>> rectified = jnp.array([[0.0, 0, 0], [0, 0, -1], [0, 1, 0]])
        >>> epipolar_distance(rectified, jnp.array([[9.0, 4.0]]), jnp.array([[2.0, 4.0]])).tolist()
        [0.0]
    """
    first, second = homogeneous(points1), homogeneous(points2)
    line2, line1 = transform(fundamental, first), transform(fundamental.T, second)
    slope = jnp.sqrt((line1[:, :2] ** 2 + line2[:, :2] ** 2).sum(axis=1) + 1e-30)
    return jnp.abs((line2 * second).sum(axis=1)) / slope


@batched
def fundamental_matrix(
    points1: Float[Array, "N 2"],
    points2: Float[Array, "N 2"],
    valid: Bool[Array, " N"] | None = None,
    *,
    threshold: Scalar = 1.0,
    trials: int = 512,
    key: PRNGKeyArray | None = None,
) -> tuple[Float[Array, "3 3"], Bool[Array, " N"]]:
    """The `F` for which most matches have `(x2, y2, 1) F (x1, y1, 1)ᵀ = 0`, by `ransac` on the eight-point algorithm.

    No motion, a pure rotation or a flat scene leave `F` undefined. The result is then one of the many that fit: its
    lines pass through the matches, but its epipoles mean nothing.

    Args:
        points1: `(x, y)` in the first image.
        points2: Their matches in the second.
        valid: The matches to use; by default all that are finite.
        threshold: The largest `epipolar_distance` of an inlier.
        trials: How many samples are drawn.
        key: For the samples. By default it is always the same.

    Returns:
        A matrix of rank 2 and norm 1, and its inliers. With fewer than 8 matches there are none.

    References:
        Hartley, "In Defense of the Eight-Point Algorithm", TPAMI 1997.
    """
    return ransac(
        _eight_point,
        lambda matrix, matches: epipolar_distance(matrix, matches[:, :2], matches[:, 2:]),
        jnp.concatenate([points1, points2], axis=1),
        jnp.ones(len(points1), bool) if valid is None else valid,
        key,
        size=8,
        threshold=threshold,
        trials=trials,
    )


def plane_and_parallax(
    fundamental: Float[Array, "3 3"],
    points1: Float[Array, "N 2"],
    points2: Float[Array, "N 2"],
    inliers: Bool[Array, " N"],
) -> tuple[Float[Array, "3 3"], Float[Array, "3"]]:
    """A homography `H` and the second image's epipole `e`, such that `x1` is seen at `H x1 + parallax * e`.

    Parallax then plays the part of disparity: it runs along the epipolar line, and on any plane it is affine in `x1`.
    `H` is that of the plane which is nearest to the inliers, so it holds all of a motion that leaves `F` undefined. It
    is scaled to give them a third coordinate of about 1.

    References:
        Hartley and Zisserman, "Multiple View Geometry in Computer Vision", 2nd edition, chapter 13.
    """
    weights = inliers.astype(points1.dtype)
    map1, map2 = _normalizer(points1, weights), _normalizer(points2, weights)
    first, second = (
        jnp.where(inliers[:, None], transform(own, homogeneous(points)), 0)
        for own, points in ((map1, points1), (map2, points2))
    )
    undo2 = jnp.linalg.inv(map2)
    u, values, vt = jnp.linalg.svd(matmul(matmul(undo2.T, fundamental), jnp.linalg.inv(map1)))
    epipole = u[:, 2]
    base = jnp.cross(epipole, matmul(u * values / values[0], vt), axis=0)  # All others add `epipole` times a row.
    lever, offset = jnp.cross(second, epipole), jnp.cross(second, transform(base, first))
    normal = matmul(first.T * (lever**2).sum(axis=1), first) + 1e-6 * jnp.eye(3)
    plane = base - jnp.outer(epipole, jnp.linalg.solve(normal, matmul((lever * offset).sum(axis=1), first)))
    scale = jnp.where(jnp.abs(plane[2, 2]) < 1e-6, 1, plane[2, 2])
    return matmul(matmul(undo2, plane / scale), map1), transform(undo2, epipole)
