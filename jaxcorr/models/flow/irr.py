"""IRR-PWC: PWC-Net with one decoder for all levels, which corrects flow and occlusion side by side.

References:
    Hur and Roth, "Iterative Residual Refinement for Joint Optical Flow and Occlusion Estimation", CVPR 2019.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcorr import ops
from jaxcorr.layers import ContextNetwork, Conv, FeaturePyramid, FlowDecoder, GuidedSmoothing, LeakyConv, rematerialised
from jaxcorr.layers.pyramids import PWC_DECODER, PWC_PYRAMID, flow_unit
from jaxcorr.models.flow.pyramid import PyramidNetwork, grid_of, mismatch
from jaxcorr.ops.upsampling import double
from jaxcorr.results import Prediction

_Levels = dict[int, dict[str, Array]]


class _Correction(nn.Module):
    """PWC-Net's decoder and context network, each adding to a flow or to the logits of occlusion."""

    @nn.compact
    def __call__(self, evidence: Float[Array, "*B h w E"], field: Float[Array, "*B h w C"]) -> Float[Array, "*B h w C"]:
        decoder = FlowDecoder(PWC_DECODER, dense=True, outputs=field.shape[-1], name="decoder")
        for block in (decoder, ContextNetwork(outputs=field.shape[-1], name="context")):
            step, evidence = block(jnp.concatenate([evidence, field], axis=-1, dtype=evidence.dtype))
            field += step
        return field


class _Sharpening(nn.Module):
    """Doubles the size of the logits of occlusion, and corrects them with one residual block, used three times."""

    @nn.compact
    def __call__(self, logits: Float[Array, "*B h w 1"], guide: Float[Array, "*B H W C"]) -> Float[Array, "*B H W 1"]:
        logits = double(logits)
        x = stem = LeakyConv(32, name="stem")(jnp.concatenate([logits, guide], axis=-1, dtype=guide.dtype))
        inner, outer = LeakyConv(32, name="inner"), Conv(32, name="outer")
        for _ in range(3):
            x += 0.1 * outer(inner(x))
        return logits + LeakyConv(1, gain=0.1, name="output")(stem + LeakyConv(32, name="end")(x))


class IRRPWC(PyramidNetwork):
    """The estimates are those of levels 6 to 0; the last two are only enlarged.

    The flow does not depend on the occlusion, which costs three times as much again: it needs the flow back too.
    So the extras come only with `keep_all`. `occlusion` is the chance of it, at full size. `occlusion_logits` has
    each level's, and `occlusion_drafts` and `drafts` what levels 6 to 2 had before their smoothing.

    Attributes:
        quirks: As the authors' code and ptlflow do, divide by the flow's unit once too often, and scale a level's
            warps by the span between its corners. Their weights make up for both.
    """

    quirks: bool = False

    @property
    def framing(self) -> ops.Framing:
        return ops.Framing(64, "stretch")

    @nn.compact
    def encode(self, image: Float[Array, "*B H W 3"]) -> _Levels:
        pyramid = rematerialised(FeaturePyramid, self.remat)(PWC_PYRAMID, depth=2, name="pyramid")
        return {
            level: {
                "image": ops.resize(image, grid_of(x), align_corners=True, antialias=False),
                "features": x,
                "narrow": LeakyConv(32, 1, name=f"narrow{level}")(x) if level > 2 else x,  # What all levels can share.
            }
            for level, x in ({0: image} | pyramid(image.astype(self.dtype))).items()
        }

    @nn.compact
    def estimate(self, first: _Levels, second: _Levels, keep_all: bool) -> Prediction:
        if not keep_all:
            return Prediction(tuple(self._flows(first, second)[0].values()), {})
        both = jax.tree.map(lambda *maps: jnp.stack(maps, axis=-4), first, second)
        swapped = jax.tree.map(lambda maps: jnp.flip(maps, -4), both)
        flows, drafts, evidence = self._flows(both, swapped)
        logits, rough = self._occlusions(both, swapped, flows, evidence)
        outputs = tuple(flows.values()), (tuple(drafts),), tuple(logits), tuple(rough)
        estimates, drafts, logits, rough = jax.tree.map(lambda maps: maps[..., 0, :, :, :], outputs)
        extras = {"drafts": drafts, "occlusion_logits": logits, "occlusion_drafts": rough}
        return Prediction(estimates, extras | {"occlusion": nn.sigmoid(logits[-1][..., 0])})

    def _warp(
        self, x: Float[Array, "*B h w C"], flow: Float[Array, "*B h w 2"], level: int
    ) -> Float[Array, "*B h w C"]:
        sides = jnp.array(grid_of(x)[::-1])
        return ops.warp_within(x, flow * (sides - 1) / (sides - 2.0**-level) if self.quirks else flow)

    def _shared(self, name: str) -> tuple[nn.Module, nn.Module]:
        return (
            rematerialised(_Correction, self.remat)(name=name),
            rematerialised(GuidedSmoothing, self.remat)(slope=0.1, name=f"{name}_smoothing"),
        )

    def _flows(self, first: _Levels, second: _Levels) -> tuple[dict[int, Array], list[Array], dict[int, Array]]:
        (correct, smooth), flows, drafts, evidence = self._shared("motion"), {}, [], {}
        flow = jnp.zeros_like(first[6]["image"][..., :2])
        for level in range(6, -1, -1):
            own, other = first[level], second[level]
            flow = ops.resize_flow(flow, grid_of(own["image"]), align_corners=True)
            if level >= 2:
                costs = ops.local_correlation(own["features"], self._warp(other["features"], flow, level), radius=4)
                evidence[level] = self.join(nn.leaky_relu(costs, 0.1), own["narrow"])
                flow = correct(evidence[level], flow)
                error = mismatch(own["image"], self._warp(other["image"], flow, level))
                drafts.append(flow := flow / (flow_unit(level) if self.quirks else 1))
                flow = smooth(flow, self.join(flow - flow.mean(axis=(-3, -2), keepdims=True), error, own["narrow"]))
            flows[level] = flow
        return flows, drafts, evidence

    def _occlusions(
        self, first: _Levels, second: _Levels, flows: dict[int, Array], evidence: dict[int, Array]
    ) -> tuple[list[Array], list[Array]]:
        """Both directions are stacked before the rows."""
        (correct, smooth), logits, drafts = self._shared("occlusion"), [jnp.zeros_like(flows[6][..., :1])], []
        for level, seen in evidence.items():
            drafts.append(correct(seen, ops.resize(logits[-1], grid_of(seen), align_corners=True)))
            own, other = first[level]["narrow"], self._warp(second[level]["narrow"], flows[level], level)
            logits.append(smooth(drafts[-1], self.join(drafts[-1], own, own - other)))
        sharpen, squeeze = rematerialised(_Sharpening, self.remat)(name="sharpening"), LeakyConv(3, 1, name="squeeze")
        for level in (1, 0):
            flow = flows[level]
            looks = first[level]["features"], self._warp(second[level]["features"], flow, level)
            motions = (each / flow_unit(level) for each in (flow, self._warp(jnp.flip(flow, -4), flow, level)))
            logits.append(sharpen(logits[-1], self.join(*(map(squeeze, looks) if level else looks), *motions)))
        return logits[1:], drafts
