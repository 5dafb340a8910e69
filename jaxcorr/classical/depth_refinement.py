"""Moving a depth map that was chosen among planes to where the images agree best."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import geometry, ops
from jaxcorr.geometry import Camera, Views
from jaxcorr.geometry.sweep import depth_fraction
from jaxcorr.ops import Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.cost_volumes import zncc_against
from jaxcorr.ops.filters import shifts

_FIRST_STEP, _DECAY = 0.25, 0.9  # In planes.
_EDGE = 0.3  # In standard deviations of the image.
_JUMP = 3.0  # In planes.


@batched
def refine_depth(
    views: Views,
    depth: Float[Array, "H W"],
    *,
    planes: int = 192,
    inverse: bool = True,
    iterations: int = 20,
    window: int = 5,
    smoothness: Scalar = 0.1,
) -> Float[Array, "H W"]:
    """R-MVSNet's variational refinement: gradient descent on the ZNCC with each source, and a bilateral smoothness.

    Depth is counted in planes, so the scene's scale does not matter. No pixel moves by more than one plane.

    Args:
        views: The reference view and its sources.
        depth: Of the reference view.
        planes: How many there were in the views' depth range.
        inverse: Whether they were spaced evenly in inverse depth.
        iterations: The steps. Each is 0.9 times as long as the last.
        window: The side of the square that is correlated.
        smoothness: The weight of the squared difference between two neighbours, against one minus the ZNCC.

    References:
        Yao et al., "Recurrent MVSNet for High-resolution Multi-view Stereo Depth Inference", CVPR 2019, section 4.
    """
    images, (near, far) = ops.standard_grey(views.images), views.depth_range
    start = (planes - 1) * depth_fraction(near, far, depth, inverse=inverse)
    correlation = zncc_against(images[:1, ..., 0], window, 1e-4)

    def to_depth(label: Float[Array, "H W"]) -> Float[Array, "H W"]:
        return geometry.interpolate_depth(near, far, (label / (planes - 1)).clip(0, 1), inverse=inverse)

    def mismatch(label: Float[Array, "H W"], image: Float[Array, "H W 1"], camera: Camera) -> Float[Array, ""]:
        tried = to_depth(label)[..., None]
        warped, seen = geometry.warp_by_depth(image, views.cameras.select(0), camera, tried, fill=None)
        return jnp.where(seen[..., 0], 1 - correlation(materialize(warped)[None, ..., 0, 0]), 0).sum()

    def differences(field: Float[Array, "H W"]) -> list[Float[Array, "H W"]]:
        return [field - other for axis in (0, 1) for other in shifts(field, 1, axis)[::2]]

    sides = zip(differences(images[0, ..., 0]), differences(start), strict=True)
    bonds = [jnp.exp(-((shade / _EDGE) ** 2) - (jump / _JUMP) ** 2) for shade, jump in sides]

    def descend(label: Float[Array, "H W"], length: Array) -> tuple[Float[Array, "H W"], None]:
        def add(total: Array, source: tuple[Array, Camera]) -> tuple[Array, None]:
            return total + jax.grad(mismatch)(label, *source) / (len(images) - 1), None

        roughness = 2 * smoothness * (jnp.stack(bonds) * jnp.stack(differences(label))).sum(axis=0)
        slope, _ = lax.scan(add, roughness, (images[1:], views.cameras.select(slice(1, None))))
        # How steep the energy is depends on the texture and the baseline, so only gentle slopes shorten the step.
        return (label - length * slope / (jnp.abs(slope) + 0.1)).clip(start - 1, start + 1), None

    return to_depth(lax.scan(descend, start, _FIRST_STEP * _DECAY ** jnp.arange(iterations))[0])
