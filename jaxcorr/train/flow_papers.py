"""The supervised loss of each flow network's paper."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr import losses, models, ops
from jaxcorr.losses.supervised import LEVEL_WEIGHTS, pool_known
from jaxcorr.models.flow.vcn import RADIUS
from jaxcorr.results import Prediction
from jaxcorr.train.flow import Pair, on_pairs
from jaxcorr.train.recipe import Loss

_FINEST_WEIGHTS = (0.00125, 0.0003125)  # IRR's, for levels 1 and 0.


def _pyramids(prediction: Prediction) -> tuple[Sequence[Array], ...]:
    return (prediction.estimates, *prediction.extras.get("drafts", ()))


def _labels(batch: Pair) -> Array:
    return losses.unmatched(batch.frames[:, 0], batch.frames[:, 1], jnp.where(batch.valid[..., None], batch.flow, 0))


def _summed(flows: Sequence[Array], batch: Pair, **options: Any) -> Float[Array, ""]:
    return losses.multiscale_loss(flows, batch.flow, batch.valid, **options)


def _enlarged(flows: Sequence[Array], batch: Pair, **options: Any) -> Float[Array, ""]:
    return losses.upsampled_loss(flows, batch.flow, batch.valid, **options)


def _generic(prediction: Prediction, batch: Pair, robust: bool) -> Any:
    """RAFT's if all estimates have the full size. Otherwise FlowNet's, which PWC-Net and LiteFlowNet share."""
    if prediction.estimates[0].shape == batch.flow.shape:
        return losses.sequence_loss(prediction.estimates, batch.flow, batch.valid, gamma=0.85 if robust else 0.8)
    weights = LEVEL_WEIGHTS[-len(prediction.estimates) :]
    return sum(_summed(flows, batch, weights=weights, robust=robust) for flows in _pyramids(prediction))


def _flownet2(prediction: Prediction, batch: Pair, robust: bool) -> Any:
    """All five networks at once. That for small motion always has the robust penalty."""
    *stack, small = prediction.extras["drafts"]
    fusion = _summed(prediction.estimates, batch, weights=(LEVEL_WEIGHTS[-1], *_FINEST_WEIGHTS), robust=robust)
    return fusion + _summed(small, batch, robust=True) + sum(_summed(flows, batch, robust=robust) for flows in stack)


def _spynet(prediction: Prediction, batch: Pair, robust: bool) -> Any:
    """Each level's mean error, in its own pixels."""
    return sum(
        _summed([flow], batch, weights=[1 / math.prod(flow.shape[1:3])], unit=2**level, robust=robust)
        for level, flow in enumerate(reversed(prediction.estimates))
    )


def _irr(prediction: Prediction, batch: Pair, robust: bool) -> Any:
    """The smaller of the losses of flow and of occlusion is scaled up to the other."""
    extras, labels = prediction.extras, _labels(batch)[..., None].astype(float)
    halves = tuple(weight / 2 for weight in LEVEL_WEIGHTS)  # Those levels have a draft too.
    motion = _summed(prediction.estimates, batch, weights=halves + _FINEST_WEIGHTS, robust=robust)
    motion += _summed(extras["drafts"][0], batch, weights=halves, robust=robust)
    occlusion = jnp.zeros(())
    for levels in (extras["occlusion_logits"], extras["occlusion_drafts"]):
        for logits, weight in zip(levels, halves + _FINEST_WEIGHTS, strict=False):
            truth, known = pool_known(labels, batch.valid, logits.shape)
            level = losses.balanced_loss(logits[..., 0], truth[..., 0], known, with_predictions=True)
            occlusion += weight * math.prod(known.shape[1:]) * level
    both = jnp.stack([motion, occlusion])
    return (both * lax.stop_gradient(both.max() / jnp.maximum(both, 1e-12))).sum()


def _maskflownet(prediction: Prediction, batch: Pair, robust: bool) -> Any:
    def upsample(flow: Array, size: tuple[int, ...]) -> Array:
        return ops.enlarge_channels(flow, factor := size[0] // flow.shape[-3]) * factor

    options = {"weights": LEVEL_WEIGHTS[::-1], "upsample": upsample, "robust": robust}
    return sum(_enlarged(flows, batch, **options) for flows in _pyramids(prediction))


def _vcn(prediction: Prediction, batch: Pair, robust: bool) -> Any:
    """Each level also learns which pixels are occluded, or further from the last level's flow than it looks."""
    total = _enlarged(prediction.estimates, batch, weights=(0.25, 0.25, 0.25, 0.5, 1.0), robust=robust)
    size, occluded = batch.flow.shape[1:3], _labels(batch)
    starts = (0, *(ops.resize_flow(flow, size) for flow in prediction.estimates[:-2]))
    for start, logits in zip(starts, prediction.extras["out_of_range"], strict=True):
        too_far = (jnp.abs(batch.flow - start) > RADIUS * size[0] / logits.shape[1]).any(axis=-1)
        total += losses.balanced_loss(ops.resize(logits, size)[..., 0], occluded | too_far, batch.valid)
    return total


def _dicl(prediction: Prediction, batch: Pair, robust: bool) -> Any:
    upsample = functools.partial(ops.resize_flow, align_corners=True)
    return sum(
        _enlarged(flows, batch, weights=[share * w for w in (0.5, 0.5, 0.5, 0.75, 1)], upsample=upsample, robust=robust)
        for flows, share in zip(_pyramids(prediction), (0.1, 0.08), strict=True)
    )


_LOSSES = {
    models.FlowNet2: _flownet2,
    models.SPyNet: _spynet,
    models.IRRPWC: _irr,
    models.MaskFlownet: _maskflownet,
    models.VCN: _vcn,
    models.DICL: _dicl,
}


def paper_loss(model: Any, *, robust: bool = False) -> Loss:
    """The loss of a `FlowNetwork`'s paper, on a `Pair`. A network of your own gets RAFT's or FlowNet's.

    Args:
        model: The module, such as `estimator.model`.
        robust: Use the form for fine-tuning, whose penalty grows more slowly with the error.
    """
    loss = next((loss for kind, loss in _LOSSES.items() if isinstance(model, kind)), _generic)
    return on_pairs(functools.partial(loss, robust=robust))
