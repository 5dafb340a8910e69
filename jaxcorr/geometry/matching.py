"""The cost volumes of multi-view networks: how well the views' features agree at each depth."""

from typing import Annotated, Literal, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr.geometry.cameras import Camera, crop_camera
from jaxcorr.geometry.sweep import warp_by_depth
from jaxcorr.ops import batched, group_correlation
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.loops import at_once

Metric: TypeAlias = Literal["variance", "mean", "correlation"]

_BAND = 2**20  # About this many numbers are worked on at a time.


@batched
def compare_views(
    features: Float[Array, "V H W C"],
    cameras: Annotated[Camera, "V"],
    depths: Float[Array, "H W D"],
    *,
    metric: Metric = "variance",
    groups: int = 8,
) -> Float[Array, "H W D K"]:
    """Warps every source onto the reference view at each pixel's `depths`, and merges the views.

    It adds up one view and one band of rows at a time, also for the gradient. So memory does not grow with the number
    of views, and nothing but the result is as large as it.

    Args:
        features: The reference view's first. Outside its frame, a source has zeros.
        cameras: For the features' grid.
        depths: What to try.
        metric: The `variance` or the `mean` of each channel over all views; or `ops.group_correlation` with the
            reference, averaged over the sources.
        groups: How many channels `correlation` gives.

    References:
        Yao et al., "MVSNet: Depth Inference for Unstructured Multi-view Stereo", ECCV 2018, section 3.2.
    """
    count, height, width, channels = features.shape
    if metric not in ("variance", "mean", "correlation") or count < 2:
        raise ValueError(f"Need 2 or more views and 'variance', 'mean' or 'correlation', got {count} and {metric!r}.")
    precise = jnp.promote_types(features.dtype, jnp.float32)

    def compare_row(row: tuple[Array, Array, Array]) -> Float[Array, "W D K"]:
        own, tried, y = row
        own, camera = own[:, None].astype(precise), crop_camera(cameras.select(0), jnp.stack([0 * y, y]))

        def add(sums: tuple[Array, Array], source: tuple[Array, Camera]) -> tuple[tuple[Array, Array], None]:
            # Counted from the reference, the squares stay small where the views agree, and do not cancel.
            difference = warp_by_depth(source[0], camera, source[1], tried[None])[0][0] - own
            return (sums[0] + difference, sums[1] + difference**2), None

        zeros = jnp.zeros((*tried.shape, channels), precise)
        (total, squares), _ = lax.scan(add, (zeros, zeros), (features[1:], cameras.select(slice(1, None))), unroll=4)
        if metric == "correlation":
            merged = group_correlation(own, own + total / (count - 1), groups)
        else:
            merged = own + total / count if metric == "mean" else squares / count - (total / count) ** 2
        return materialize(merged.astype(features.dtype))

    most = max(_BAND * at_once(32) // (width * depths.shape[-1] * channels), 1)
    band = max(rows for rows in range(1, most + 1) if height % rows == 0)
    rows = features[0], depths, jnp.arange(height, dtype=jnp.float32)
    return lax.map(jax.checkpoint(compare_row, prevent_cse=False), rows, batch_size=band)


@batched
def correlate_views(
    features: Float[Array, "V H W C"],
    cameras: Annotated[Camera, "V"],
    depths: Float[Array, "H W D"],
    *,
    groups: int = 8,
) -> Float[Array, "V-1 H W D G"]:
    """`compare_views` by correlation for each source on its own, for a network that weighs its views."""

    def correlate(source: Array) -> Float[Array, "H W D G"]:
        two, their_cameras = jax.tree.map(lambda leaf: jnp.stack([leaf[0], leaf[source]]), (features, cameras))
        return compare_views(two, their_cameras, depths, metric="correlation", groups=groups)

    return lax.map(correlate, jnp.arange(1, len(features)))
