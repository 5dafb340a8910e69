"""Errors of each pixel. `evaluate` averages them by the benchmarks' protocols."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxcorr.ops import batched, length


@batched
def endpoint_error(flow: Float[Array, "H W 2"], truth: Float[Array, "H W 2"]) -> Float[Array, "H W"]:
    """The length of the difference. Its gradient is zero, not NaN, where the two are equal.

    Examples:
        >>> endpoint_error(jnp.array([[[3.0, 4.0]]]), jnp.zeros((1, 1, 2))).tolist()
        [[5.0]]
    """
    return length(flow - truth)


def kitti_outliers(
    error: Float[Array | np.ndarray, "*S"], magnitude: Float[Array | np.ndarray, "*S"]
) -> Bool[Array | np.ndarray, "*S"]:
    """KITTI 2015's Fl and D1: errors above 3 px and also above 5% of the true flow's length or the true disparity."""
    return (error > 3) & (error > 0.05 * abs(magnitude))


class SceneFlowOutliers(NamedTuple):
    """KITTI 2015's scene-flow score is the share of each of these among the pixels whose truth is known.

    Attributes:
        d1: The first disparity is wrong.
        d2: The second is.
        fl: The flow is.
        sf: Any of the three is.
    """

    d1: Bool[Array, "*B H W"]
    d2: Bool[Array, "*B H W"]
    fl: Bool[Array, "*B H W"]
    sf: Bool[Array, "*B H W"]


@batched
def scene_flow_outliers(
    disparity1: Float[Array, "H W"],
    disparity2: Float[Array, "H W"],
    flow: Float[Array, "H W 2"],
    true_disparity1: Float[Array, "H W"],
    true_disparity2: Float[Array, "H W"],
    true_flow: Float[Array, "H W 2"],
) -> SceneFlowOutliers:
    """`kitti_outliers` of a scene flow, whose second disparity is given at the pixels of the first image.

    An estimate that is not finite is wrong.

    References:
        Menze and Geiger, "Object Scene Flow for Autonomous Vehicles", CVPR 2015.

    Examples:
        >>> true, still = jnp.array([[20.0, 100.0]]), jnp.zeros((1, 2, 2))
        >>> scene_flow_outliers(true, true + 4, still, true, true, still).sf.tolist()
        [[True, False]]
    """
    errors = abs(disparity1 - true_disparity1), abs(disparity2 - true_disparity2), endpoint_error(flow, true_flow)
    sizes = true_disparity1, true_disparity2, jnp.linalg.norm(true_flow, axis=-1)
    d1, d2, fl = (jnp.isnan(error) | kitti_outliers(error, size) for error, size in zip(errors, sizes, strict=True))
    return SceneFlowOutliers(d1, d2, fl, d1 | d2 | fl)
