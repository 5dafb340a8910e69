"""Losses of a depth map that need no truth, only the other views.

A point is often hidden in some sources and seen in others. So each pixel is judged by the sources that suit it best.
"""

from typing import Annotated

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcorr import geometry, ops
from jaxcorr.geometry import Camera
from jaxcorr.geometry.rendering import render_depth
from jaxcorr.losses.photometric import Distance, census_distance, weighted_mean
from jaxcorr.ops import Scalar, batched
from jaxcorr.ops.vectors import length


@batched
def unoccluded(
    depth: Float[Array, "H W"], cameras: Annotated[Camera, "V"], *, tolerance: Scalar = 0.05
) -> Bool[Array, "S H W"]:
    """Which pixels each source shows: those in its frame, and not behind another point of the same depth map.

    Args:
        depth: That of the first camera.
        cameras: For images of its size.
        tolerance: A point hides another only if it is nearer by this share. A slanted surface must not hide itself.

    Examples:
        >>> eyes = jnp.stack([jnp.eye(3)] * 2)
        >>> cameras = Camera(eyes, eyes, jnp.array([[0.0, 0, 0], [1, 0, 0]]))
        >>> unoccluded(jnp.array([[1.0, 8.0, 8.0, 1.0]]), cameras).tolist()
        [[[True, False, True, False]]]
    """
    depth, own = lax.stop_gradient(depth), cameras.select(0)

    def shown(source: Camera) -> Bool[Array, "H W"]:
        front, _ = render_depth(depth, depth > 0, own, source)
        pixels, there = geometry.project(source, geometry.depth_to_points(depth, own))
        in_sight = (depth > 0) & (there > 0) & ops.inside(pixels, *depth.shape)
        column, row = jnp.unstack(jnp.where(in_sight[..., None], jnp.round(pixels), 0).astype(int), axis=-1)
        return in_sight & (front[row, column] >= (1 - tolerance) * there)

    return jax.vmap(shown)(cameras.select(slice(1, None)))


@batched
def _best_of(
    errors: Float[Array, "S H W"], usable: Bool[Array, "S H W"], count: int
) -> tuple[Float[Array, "H W"], Bool[Array, "H W"]]:
    """The mean of each pixel's `count` lowest usable errors, or of all that there are; and where there are any."""
    keys, order = lax.stop_gradient(jnp.where(usable, errors, jnp.inf)), jnp.arange(len(errors))[:, None, None]
    ranks = sum((key < keys) | ((key == keys) & (index < order)) for index, key in enumerate(keys))
    chosen = usable & (ranks < count)
    return jnp.where(chosen, errors, 0).sum(axis=0) / jnp.maximum(chosen.sum(axis=0), 1), chosen.any(axis=0)


@batched
def _synthesis_errors(
    images: Float[Array, "V H W C"], cameras: Annotated[Camera, "V"], depth: Float[Array, "H W"], distance: Distance
) -> tuple[Float[Array, "V-1 H W"], Bool[Array, "V-1 H W"]]:
    if len(images) < 2:
        raise ValueError("Image synthesis needs at least 2 views.")
    reference, sources = cameras.select(0), cameras.select(slice(1, None))
    warped, seen = geometry.warp_by_depth(images[1:], reference, sources, depth[..., None], fill=None)
    return distance(jnp.broadcast_to(images[0], images[1:].shape), warped[..., 0, :]), seen[..., 0]


def synthesis_loss(
    images: Float[Array, "*B V H W C"],
    cameras: Camera,
    depth: Float[Array, "*B H W"],
    visible: Bool[Array, "*B S H W"] | None = None,
    *,
    distance: Distance = census_distance,
    best: int | None = None,
) -> Float[Array, ""]:
    """How unlike the first image the others are, once its depth has pulled them back.

    A pixel that is in no source's frame, or visible in none, is left out.

    Args:
        images: In 0..1, the reference view's first.
        cameras: One for each image.
        depth: Of the reference view, above 0.
        visible: For each source, such as from `unoccluded`.
        distance: Such as `census_distance`, `ssim_distance` or `charbonnier_distance`.
        best: Each pixel counts only this many sources, those that match it best; by default half of them. That also
            leaves out the occlusions which the depth does not explain yet, and reflections.

    References:
        Khot et al., "Learning Unsupervised Multi-View Stereopsis via Robust Photometric Consistency", 2019.
    """
    errors, seen = _synthesis_errors(images, cameras, depth, distance)
    if visible is not None and visible.shape != seen.shape:
        raise ValueError(f"These views need a mask of shape {seen.shape}, one for each source; got {visible.shape}.")
    if (best := images.shape[-4] // 2 if best is None else best) < 1:
        raise ValueError(f"Each pixel needs at least 1 source, got best={best}.")
    return weighted_mean(*_best_of(errors, seen if visible is None else seen & visible, best))


@batched
def _flow_errors(
    cameras: Annotated[Camera, "V"], depth: Float[Array, "H W"], flows: Float[Array, "S H W 2"]
) -> tuple[Float[Array, "S H W"], Bool[Array, "S H W"]]:
    if len(flows) != (sources := len(cameras.translation) - 1):
        raise ValueError(f"Need a flow for each of the {sources} sources, got {len(flows)}.")
    implied, in_front = geometry.motion_field(depth, cameras.select(0), cameras.select(slice(1, None)))
    return length(implied - flows), in_front


def depth_flow_loss(
    cameras: Camera,
    depth: Float[Array, "*B H W"],
    flows: Float[Array, "*B S H W 2"],
    visible: Bool[Array, "*B S H W"] | None = None,
) -> Float[Array, ""]:
    """The mean distance in pixels from the flow that the depth implies to a measured one, in each pixel's best source.

    Args:
        cameras: The reference view's first.
        depth: Of the reference view.
        flows: From it to each source.
        visible: Where each can be trusted, such as by `ops.forward_backward_check`.

    References:
        Xu et al., "Digging into Uncertainty in Self-supervised Multi-view Stereo", ICCV 2021.

    Examples:
        >>> eyes = jnp.stack([jnp.eye(3)] * 2)
        >>> cameras = Camera(eyes, eyes, jnp.array([[0.0, 0, 0], [6, 0, 0]]))
        >>> float(depth_flow_loss(cameras, jnp.array([[2.0]]), jnp.array([[[[3.5, 0.0]]]])))
        0.5
    """
    errors, in_front = _flow_errors(cameras, depth, flows)
    if visible is not None and visible.shape != errors.shape:
        raise ValueError(f"These flows need a mask of shape {errors.shape}, got {visible.shape}.")
    return weighted_mean(*_best_of(errors, in_front if visible is None else in_front & visible, 1))
