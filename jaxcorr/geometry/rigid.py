"""The rigid motion between two sets of points that a camera has measured."""

from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxcorr.geometry.cameras import divide, matmul, transform
from jaxcorr.geometry.consensus import ransac
from jaxcorr.ops import Scalar, batched

Pose: TypeAlias = tuple[Float[Array, "3 3"], Float[Array, "3"]]

_STEPS = 4


def _align(first: Float[Array, "N 3"], second: Float[Array, "N 3"], weights: Float[Array, " N"]) -> Pose:
    """Kabsch's least squares in space. Without any weight it is the identity."""
    share = weights / (weights.sum() + 1e-30)
    centre1, centre2 = matmul(share, first), matmul(share, second)
    covariance = matmul((second - centre2).T * share, first - centre1)
    u, _, vt = jnp.linalg.svd(covariance + (1e-6 * jnp.abs(covariance).max() + 1e-20) * jnp.eye(3))
    handedness = jnp.sign(jnp.linalg.det(u) * jnp.linalg.det(vt))
    rotation = matmul(u.at[:, 2].multiply(handedness), vt)
    return rotation, centre2 - transform(rotation, centre1)


def _rotation(turn: Float[Array, "3"]) -> Float[Array, "3 3"]:
    """Cayley's rotation about this axis, by about its length."""
    cross = jnp.cross(jnp.eye(3), turn)
    return jnp.eye(3) + (4 * cross + 2 * matmul(cross, cross)) / (4 + (turn**2).sum())


@batched
def rigid_motion(
    points1: Float[Array, "N 3"],
    points2: Float[Array, "N 3"],
    valid: Bool[Array, " N"] | None = None,
    *,
    focal: Scalar,
    baseline: Scalar,
    threshold: Scalar = 1.0,
    trials: int = 256,
    key: PRNGKeyArray | None = None,
) -> tuple[Float[Array, "3 3"], Float[Array, "3"], Bool[Array, " N"]]:
    """The rotation and translation that take most of `points1` to `points2`, by `ransac`.

    A camera measures far points much worse than near ones, and depth worse than direction. So errors are not taken in
    space, but in what a stereo rig sees: column, row and disparity.

    Args:
        points1: In the coordinates of the first camera.
        points2: The same points in those of the second.
        valid: The points to use; by default all that are finite and before both cameras.
        focal: The focal length in pixels.
        baseline: That of the rig, in the unit of the points. The larger it is, the more depth is trusted.
        threshold: The largest error of an inlier, in pixels.
        trials: How many samples are drawn.
        key: For the samples. By default it is always the same.

    Returns:
        The rotation, the translation and the inliers. With fewer than 3 points there are none, and no motion.

    References:
        Kabsch, "A Solution for the Best Rotation to Relate Two Sets of Vectors", Acta Crystallographica A, 1976.
    """

    def seen(points: Float[Array, "*S 3"]) -> Float[Array, "*S 3"]:
        return focal * divide(points.at[..., 2].set(1), points[..., 2:])

    def errors(pose: Pose, pairs: Float[Array, "M 6"]) -> Float[Array, "M 3"]:
        return seen(transform(pose[0], pairs[:, :3]) + pose[1]) - seen(pairs[:, 3:])

    def fit(pairs: Float[Array, "M 6"], weights: Float[Array, " M"]) -> Pose:
        pairs = jnp.where(weights[:, None] > 0, pairs, 1)

        def gauss_newton(pose: Pose, _: None) -> tuple[Pose, None]:
            def moved(step: Float[Array, "6"]) -> Pose:
                return matmul(_rotation(step[:3]), pose[0]), pose[1] + step[3:]

            def residuals(step: Float[Array, "6"]) -> Float[Array, " _"]:
                return (jnp.sqrt(weights)[:, None] * errors(moved(step), pairs)).ravel()

            slopes = jax.jacfwd(residuals)(jnp.zeros(6))
            normal = matmul(slopes.T, slopes)
            normal += jnp.diag(1e-5 * jnp.diag(normal) + 1e-12)
            return moved(-jnp.linalg.solve(normal, matmul(residuals(jnp.zeros(6)), slopes))), None

        start = _align(pairs[:, :3], pairs[:, 3:], weights / pairs[:, 2] ** 2)
        return lax.scan(gauss_newton, start, length=_STEPS)[0]

    ahead = (points1[:, 2] > 0) & (points2[:, 2] > 0)
    (rotation, translation), inliers = ransac(
        fit,
        lambda pose, pairs: jnp.linalg.norm(errors(pose, pairs), axis=1),
        jnp.concatenate([points1, points2], axis=1) / baseline,
        ahead if valid is None else ahead & valid,
        key,
        size=3,
        threshold=threshold,
        trials=trials,
    )
    found = inliers.any()
    return jnp.where(found, rotation, jnp.eye(3)), jnp.where(found, baseline * translation, 0), inliers
