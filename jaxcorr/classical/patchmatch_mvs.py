"""Depth and normals from calibrated views, by a slanted plane at every pixel."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxcorr import geometry, ops
from jaxcorr.classical.slanted_planes import Cost, Level, Planes, Windows, search_planes
from jaxcorr.geometry import Camera, Views
from jaxcorr.geometry.cameras import matmul, transform
from jaxcorr.geometry.sweep import pixels_of
from jaxcorr.ops import Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.loops import at_once, map_in_groups
from jaxcorr.results import OrientedDepthResult

_LEVELS = (
    Level(stride=9, radius=3, spacing=3, rounds=8, jumps=(5, 1), guesses=6, reach=None, stiffness=0.5),
    Level(stride=3, radius=2, spacing=2, rounds=3, jumps=(3, 1), guesses=3, reach=4.0, stiffness=1.0),
    Level(stride=1, radius=1, spacing=2, rounds=1, jumps=(3,), guesses=0, reach=None, stiffness=2.0),
)
_UNSEEN_COST = 0.8  # About that of a chance match. If it were lower, planes would flee from the sources' frames.
_NOISE = 1e-5  # A window whose variance is lower is flat.
_GOOD_COST = 0.25  # At this cost, the trust in a source has fallen by a factor of e.
_LEAST_TRUST = 0.03  # So that a source which was dropped for a wrong plane can come back.
_MIN_CONFIDENCE = 0.55
_OVERSHOOTS = (0.5, 1.5)  # In pixels of disparity.


class _Source(NamedTuple):
    """It sees the reference pixel `p` of disparity `d` at `at_infinity @ p + d * epipole`."""

    image: Float[Array, "*S H W 1"]
    at_infinity: Float[Array, "*S 3 3"]
    epipole: Float[Array, "*S 3"]


@batched
def patchmatch_mvs(
    views: Views, *, smoothness: Scalar = 0.1, contrast: Scalar = 0.6, key: PRNGKeyArray | None = None
) -> OrientedDepthResult:
    """Finds for each pixel the slanted plane on which the sources that see it agree. It has no gradient.

    The cost is one minus the weighted ZNCC. Before each round, each pixel weights the sources by how well they match
    the planes around it, so that those to which it is hidden drop out.

    Args:
        views: The reference view and at least one source. Their exposures may differ.
        smoothness: The cost of a plane that agrees with none of its neighbours'.
        contrast: A pixel counts less in a window, by a factor of e, for each such difference from the colour of the
            middle; in standard deviations of the image.
        key: Decides the random start and search; by default a fixed one.

    References:
        Galliani, Lasinger and Schindler, "Massively Parallel Multiview Stereopsis by Surface Normal Diffusion",
        ICCV 2015.
        Xu and Tao, "Multi-Scale Geometric Consistency Guided Multi-View Stereo", CVPR 2019.
    """
    if len(views.images) < 2:
        raise ValueError("Depth needs the reference view and at least one source.")
    views = views._replace(images=ops.to_float(views.images))
    inputs = jax.tree.map(lambda leaf: lax.stop_gradient(jnp.float32(leaf)), (views, smoothness, contrast))
    (images, cameras, (near, far)), smoothness, contrast = inputs
    greys, guide = ops.standard_grey(images), ops.standard_channels(images[0])
    reference, others = cameras.select(0), cameras.select(slice(1, None))

    # Disparity is `parallax / depth`, as in a rectified pair with the mean baseline.
    translations = geometry.relative_pose(reference, others)[1]
    parallax = reference.intrinsics[0, 0] * jnp.maximum(jnp.linalg.norm(translations, axis=-1).mean(), 1e-6 * near)
    epipoles = matmul(others.intrinsics, translations[..., None])[..., 0] / parallax
    sources = _Source(materialize(greys[1:]), geometry.plane_homography(reference, others, jnp.inf), epipoles)

    span, key = (parallax / far, parallax / near), jax.random.key(0) if key is None else key
    matcher = functools.partial(_matcher, sources)
    planes, windows = search_planes(matcher, greys[0, ..., 0], guide, span, key, _LEVELS, smoothness, contrast)
    costs, leverage = _costs(sources, windows, planes), _leverage(sources, windows, planes)
    depth = (parallax / planes[0]).clip(near, far)
    # A match says little if the source barely moves, against the others or over the whole range.
    telling = (leverage * jnp.minimum(span[1] - span[0], 10)).clip(max=1)
    trust = _select_views(costs, leverage)
    agreement = (trust * (1 - costs) * telling).sum(axis=0)
    agreement = ops.box_filter((agreement * _continuity(planes))[..., None], 5)[..., 0]
    measured = geometry.seen_by_any(depth, cameras) & geometry.inside_range(depth, jnp.stack([near, far]))
    measured &= ~_better_outside(sources, windows, planes, trust, costs, span)
    confidence = jnp.where(measured, agreement.clip(0, 1), 0)
    return OrientedDepthResult(depth, confidence, confidence > _MIN_CONFIDENCE, _normals(planes, reference))


def _matcher(sources: _Source, windows: Windows, best: Planes) -> Cost:
    trust = _select_views(_costs(sources, windows, best), _leverage(sources, windows, best))
    # Python's sum is one vector loop on a CPU, unlike a reduction over the first axis.
    return lambda planes: sum(trust * _costs(sources, windows, planes), jnp.zeros(()))


def _select_views(costs: Float[Array, "S h w"], leverage: Float[Array, "S h w"]) -> Float[Array, "S h w"]:
    """The weight of each source at each pixel. While the planes are random, all are about equal."""
    trust = ops.box_filter(jnp.exp(-((costs / _GOOD_COST) ** 2))[..., None], 3)[..., 0] + _LEAST_TRUST
    trust *= leverage + 1e-3
    return materialize(trust / sum(trust))


def _project(
    source: _Source, x: Float[Array, "1 w"], y: Float[Array, "h 1"], disparity: Float[Array, "h w"]
) -> list[Float[Array, "h w"]]:
    """Where a source sees these pixels."""
    rows = zip(source.at_infinity, source.epipole, strict=True)
    return pixels_of([row[0] * x + row[1] * y + row[2] + shift * disparity for row, shift in rows])


def _leverage(sources: _Source, windows: Windows, planes: Planes) -> Float[Array, "S h w"]:
    """How far a match moves in each source for one pixel of disparity, up to 1. With none, any depth matches well."""

    def motion(source: _Source) -> Float[Array, "h w"]:
        (x, y), (u, v) = (_project(source, windows.x, windows.y, planes[0] + step) for step in (0, 1))
        return jnp.hypot(u - x, v - y).clip(max=1)

    return materialize(jax.vmap(motion)(sources))


def _costs(sources: _Source, windows: Windows, planes: Planes) -> Float[Array, "S h w"]:
    """One minus the correlation of each window with what each source sees of it, if it lies on its plane."""

    def source_cost(source: _Source) -> Float[Array, "h w"]:
        def add(sums: list[Array], sample: tuple[Array, Array, Array]) -> tuple[list[Array], None]:
            (dx, dy), own, weight = sample
            place = _project(source, windows.x + dx, windows.y + dy, planes[0] + planes[1] * dx + planes[2] * dy)
            other = ops.sample_at(source.image, *materialize(place), fill=None)[..., 0]
            other = materialize(other - windows.values[len(windows.values) // 2])
            own = own - windows.values[len(windows.values) // 2]
            terms = own, other, own * own, other * other, own * other
            return [total + weight * term for total, term in zip(sums, terms, strict=True)], None

        samples = windows.offsets, windows.values, windows.weights
        a, b, aa, bb, ab = lax.scan(add, [jnp.zeros_like(planes[0])] * 5, samples, unroll=at_once(8))[0]
        correlation = (ab - a * b) * lax.rsqrt(
            (jnp.maximum(aa - a * a, 0) + _NOISE) * (jnp.maximum(bb - b * b, 0) + _NOISE)
        )
        seen = ops.inside(
            jnp.stack(_project(source, windows.x, windows.y, planes[0]), axis=-1), *source.image.shape[:2]
        )
        return jnp.where(seen, 1 - correlation.clip(0, 1), _UNSEEN_COST)

    return map_in_groups(source_cost, sources, 4)


def _better_outside(
    sources: _Source,
    windows: Windows,
    planes: Planes,
    trust: Float[Array, "S H W"],
    costs: Float[Array, "S H W"],
    span: tuple[Array, Array],
) -> Bool[Array, "H W"]:
    """Where the planes match better just past the closer end of the range. A surface there settles near that end."""
    end, outwards = (jnp.where(2 * planes[0] < span[0] + span[1], *pair) for pair in (span, (-1, 1)))

    def gain(overshoot: Array) -> Float[Array, "H W"]:
        moved = _costs(sources, windows, planes.at[0].set(end + outwards * overshoot))
        return ops.box_filter((trust * (costs - moved)).sum(axis=0)[..., None], 5)[..., 0]

    return lax.map(gain, jnp.array(_OVERSHOOTS, jnp.float32)).max(axis=0) > 0


def _continuity(planes: Planes) -> Float[Array, "H W"]:
    """Near 1 where the disparity changes as its planes' slopes say, and near 0 at a step. Chance matches have many."""
    along, down = (slope[..., 0] for slope in ops.derivatives(planes[0, ..., None], 3))
    return 1 / (1 + (along - planes[1]) ** 2 + (down - planes[2]) ** 2)


def _normals(planes: Planes, camera: Camera) -> Float[Array, "H W 3"]:
    """If disparity is `c · (x, y, 1)`, the plane's normal is `Kᵀ c` in the camera's axes, and points away from it."""
    y, x = jnp.indices(planes.shape[1:], dtype=jnp.float32)
    coefficients = jnp.stack([planes[1], planes[2], planes[0] - planes[1] * x - planes[2] * y], axis=-1)
    normals = -transform(matmul(camera.intrinsics, camera.rotation).T, coefficients / planes[0, ..., None])
    return normals / jnp.linalg.norm(normals, axis=-1, keepdims=True)
