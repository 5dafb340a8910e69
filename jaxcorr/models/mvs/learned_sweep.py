"""A plane sweep of learned descriptors, whose two-view volumes are merged by a learned confidence, and then SGM.

References:
    Choi et al., "Learning Descriptor, Confidence, and Depth Estimation in Multi-view Stereo", CVPR Workshops 2018.
"""

from typing import Annotated, Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxcorr import geometry, layers, ops
from jaxcorr.classical.plane_sweep import choose_planes
from jaxcorr.geometry import Camera, Views
from jaxcorr.layers.memory import rematerialised
from jaxcorr.models.mvs.network import DepthNetwork, range_ends
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.loops import map_in_groups
from jaxcorr.results import Prediction

_STRIDE = 2
_WIDTHS = (24, 32, 48)  # At a half, a quarter and an eighth of the size.
_CHANNELS = 16
_SHARPNESS = 24.0  # From the merged similarity to logits.
_COST_STEPS = 8  # SGM counts a logit in this many steps.
_COST_FLOOR = 16  # The best plane's cost. Margins are ratios, and over 0 any lead would look decisive.
_MIN_MARGIN = 0.2  # Pixels with less take their depth from the background beside them.
_JUMP = 1 / 40  # Neighbours that differ by more than this share of the range lie on different surfaces.


def _halve(image: Float[Array, "*B H W C"]) -> Float[Array, "*B h w C"]:
    return ops.gaussian_filter(image, 0.8)[..., ::2, ::2, :]


class Descriptor(nn.Module):
    """A small U-Net, of which each level sees one octave of the image's detail. The coarse ones match faint shading."""

    dtype: str = "float32"

    @nn.compact
    def __call__(self, image: Float[Array, "*B H W 3"]) -> Float[Array, "*B h w C"]:
        skips = []
        for level, width in enumerate(_WIDTHS):
            # Detail is shown at the local contrast and on a logarithmic scale, so exposure hardly matters.
            image = _halve(image)
            detail = image - ops.box_filter(image, 5)
            contrast = jnp.sqrt(ops.box_filter((detail**2).mean(axis=-1, keepdims=True), 5) + 0.002**2)
            x = jnp.concatenate([detail / contrast, jnp.arcsinh(detail / 0.01) / 2], axis=-1).astype(self.dtype)
            x = layers.Conv(width, name=f"detail{level}")(x)
            if skips:
                x += layers.Conv(width, stride=2, name=f"down{level}")(skips[-1])
            skips.append(layers.LeakyConv(width, name=f"level{level}")(nn.leaky_relu(x, 0.1)))
        x = skips.pop()
        for level, skip in reversed(list(enumerate(skips))):
            coarse = ops.enlarge_channels(layers.Conv(skip.shape[-1], 1, name=f"up{level}")(x), 2)
            x = layers.LeakyConv(skip.shape[-1], name=f"merge{level}")(skip + coarse)
        x = layers.Conv(_CHANNELS, 1, name="projection")(x)
        return ops.unit_vectors(x.astype(jnp.float32), 1e-6).astype(self.dtype)


@ops.batched
def _homographies(cameras: Annotated[Camera, "V"], planes: Float[Array, " D"]) -> Float[Array, "V-1 D 3 3"]:
    return geometry.plane_homography(cameras.select(0), cameras.select(slice(1, None)), planes[:, None]).swapaxes(0, 1)


@ops.batched
def two_view_volume(
    own: Float[Array, "H W C"], other: Float[Array, "H W C"], homographies: Float[Array, "D 3 3"]
) -> tuple[Float[Array, "D H W"], Bool[Array, "D H W"]]:
    """The cosine between unit descriptors and the source's on each plane, and where the source sees the point."""

    def compare(homography: Float[Array, "3 3"]) -> tuple[Float[Array, "H W"], Bool[Array, "H W"]]:
        warped, seen = geometry.warp_homography(other, homography, fill=None)
        warped = materialize(warped)
        # Interpolation shortens a vector, which would favour the planes that land on whole pixels.
        return (own * warped).sum(axis=-1) * lax.rsqrt((warped**2).sum(axis=-1) + 1e-6), seen

    return map_in_groups(compare, homographies, 8)


class Confidence(nn.Module):
    """From a two-view volume to its weight at each pixel, and the cosine that speaks neither for a plane nor against.

    It reads only means and maxima over the planes, so their number may differ from that in training.
    """

    dtype: str = "float32"

    @nn.compact
    def __call__(
        self, cosine: Float[Array, "*B D h w"], seen: Bool[Array, "*B D h w"], own: Float[Array, "*B h w C"]
    ) -> tuple[Float[Array, "*B h w"], Float[Array, "*B h w"]]:
        cosine = jnp.where(seen, lax.stop_gradient(cosine), -1)
        best, count = cosine.max(axis=-3), seen.sum(axis=-3) + 1e-3
        gap = jnp.where(seen, best[..., None, :, :] - cosine, 0)
        rivals = [(seen / (1 + (gap / reach) ** 2)).sum(axis=-3) / count for reach in (0.03, 0.15)]
        cues = [best, jnp.log(1.01 - best) / 2 + 1, gap.sum(axis=-3) / count, count / seen.shape[-3], *rivals]
        x = jnp.concatenate([2 * jnp.stack(cues, axis=-1) - 1, own], axis=-1).astype(self.dtype)
        x = layers.LeakyConv(12, 1, name="cues")(x)
        for dilation in (1, 3):
            x += layers.LeakyConv(12, dilation=dilation, gain=0.5, name=f"around{dilation}")(x)
        weight, neutral = jnp.unstack(layers.Conv(2, 1, gain=0.1, name="output")(x).astype(jnp.float32), axis=-1)
        return jnp.exp(4 * jnp.tanh(weight / 4) - 1) * seen.any(axis=-3), best - 0.3 * nn.softplus(neutral)


class AddSource(nn.Module):
    """Adds one source's weighted evidence for each plane, and its weight, to those of the sources before it."""

    dtype: str = "float32"

    @nn.compact
    def __call__(
        self,
        sums: tuple[Float[Array, "*B D h w"], Float[Array, "*B h w"]],
        source: tuple[Float[Array, "*B h w C"], Float[Array, "*B D 3 3"]],
        own: Float[Array, "*B h w C"],
    ) -> tuple[tuple[Float[Array, "*B D h w"], Float[Array, "*B h w"]], None]:
        cosine, seen = two_view_volume(own, source[0].astype(jnp.float32), source[1])
        weight, neutral = Confidence(self.dtype, name="confidence")(cosine, seen, own)
        evidence = jnp.where(seen, cosine - neutral[..., None, :, :], 0)
        return (sums[0] + weight[..., None, :, :] * evidence, sums[1] + weight), None


class LearnedSweep(DepthNetwork):
    """Its estimates are the best plane of the merged volume at half the size, and the depth after SGM.

    Neither has a gradient. It learns from its `logits`, which with `keep_all` are in the extras beside the depths of
    the `planes`. The confidence is the margin of the best plane after SGM.

    Attributes:
        planes: How many depths to try, evenly spaced in inverse depth.
        p1: SGM's penalty for a step of one plane. A factor of e between two planes' probabilities costs 8.
        p2: The penalty for a larger jump, where the image is flat. Across edges it falls towards `p1`.
        contrast: The step in intensity that halves `p2`, in standard deviations of the image.
    """

    planes: int = 128
    p1: float = 12.0
    p2: float = 500.0
    contrast: float = 0.2
    min_confidence: float = _MIN_MARGIN

    stride: ClassVar[int] = 8
    run_options: ClassVar[tuple[str, ...]] = (*DepthNetwork.run_options, "planes", "p1", "p2", "contrast")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> Float[Array, "*B h w C"]:
        return rematerialised(Descriptor, self.remat)(self.dtype, name="descriptor")(image)

    @nn.compact
    def match(
        self,
        features: Float[Array, "*B V h w C"],
        views: Views,
        key: PRNGKeyArray | None = None,
        keep_all: bool = False,
    ) -> Prediction:
        planes = geometry.depth_planes(views.depth_range[..., 0], views.depth_range[..., 1], self.planes)
        homographies = _homographies(geometry.subsample_camera(views.cameras, _STRIDE), planes)
        own, others = features[..., 0, :, :, :].astype(jnp.float32), features[..., 1:, :, :, :]
        sums = jnp.zeros((*planes.shape, *own.shape[-3:-1]), jnp.float32), jnp.zeros(own.shape[:-1], jnp.float32)
        step = nn.remat(AddSource, prevent_cse=False) if self.remat else AddSource
        axes: Any = (planes.ndim - 1, nn.broadcast)
        merge = nn.scan(step, variable_broadcast="params", split_rngs={"params": False}, in_axes=axes)
        (evidence, weight), _ = merge(self.dtype, name="merge")(sums, (others, homographies), own)
        # With the 1, sources that are all unsure leave the volume flat, and the choice to SGM.
        logits = jnp.moveaxis(_SHARPNESS * evidence / (1 + weight[..., None, :, :]), -3, -1)

        image = lax.stop_gradient(views.images[..., 0, :, :, :])
        label, confidence = self.read_out(lax.stop_gradient(logits), image)
        depth = geometry.interpolate_depth(*range_ends(views), label / (self.planes - 1))
        if not keep_all:
            return Prediction((depth,), {"confidence": confidence})
        best = geometry.interpolate_depth(*range_ends(views), logits.argmax(axis=-1) / (self.planes - 1))
        return Prediction((best, depth), {"confidence": confidence, "logits": logits, "planes": planes})

    @nn.nowrap
    def read_out(
        self, logits: Float[Array, "*B h w D"], image: Float[Array, "*B H W 3"]
    ) -> tuple[Float[Array, "*B H W"], Float[Array, "*B H W"]]:
        """The fractional plane of each pixel of the image, and the confidence."""
        cost = _COST_FLOOR + _COST_STEPS * (logits.max(axis=-1, keepdims=True) - logits)
        cost, grey = jnp.round(cost).clip(0, 255).astype(jnp.uint8), ops.standard_grey(_halve(image))
        label, margin, _ = choose_planes(cost, grey, self.p1, self.p2, self.contrast, 3)
        label = -ops.fill_holes(-label, margin > _MIN_MARGIN)  # Like disparity, the negative falls with distance.
        label = ops.guided_median(label, grey, margin + 0.05, size=7)
        # SGM makes stairs of a slanted surface.
        label = ops.bilateral_filter(label, label, sigma=2.5, threshold=max(_JUMP * self.planes, 1.0))
        return ops.enlarge(label, _STRIDE), ops.enlarge(margin, _STRIDE)
