"""The loss of a multi-view network on photos with no truth: labels, image synthesis, and agreement with flow."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxcorr import losses, ops
from jaxcorr.geometry import Views
from jaxcorr.losses.photometric import Distance
from jaxcorr.registry import Estimator
from jaxcorr.results import Prediction
from jaxcorr.train.depth import Example
from jaxcorr.train.recipe import Loss, Scalars


def source_flows(
    estimator: Estimator, images: Float[Array, "B V H W C"]
) -> tuple[Float[Array, "B V-1 H W 2"], Bool[Array, "B V-1 H W"]]:
    """The flow from each sample's first image to its others, and where it passes the forward-backward check."""

    def both_ways(images: Float[Array, "V H W C"]) -> Float[Array, "S 2 H W 2"]:
        sources = jnp.arange(1, len(images))
        pairs = jnp.stack([0 * sources, sources, sources, 0 * sources], axis=-1).reshape(-1, 2)
        flows = jax.lax.map(lambda pair: estimator(images[pair[0]], images[pair[1]]).flow, pairs)
        return flows.reshape(-1, 2, *flows.shape[1:])

    forward, backward = jnp.unstack(jax.vmap(both_ways)(images), axis=2)
    return forward, ops.forward_backward_check(forward, backward)


def _mean_of(term: Callable[[Array], Array], estimates: tuple[Array, ...], views: Views) -> Float[Array, ""]:
    """The mean of a term over the estimates, each at the images' size. They run in a loop, which compiles once."""
    floor, width = views.depth_range.min(axis=-1)[..., None, None] / 2, views.images.shape[-2]
    depths = [1 / ops.enlarge(1 / jnp.maximum(depth, floor), width // depth.shape[-1]) for depth in estimates]
    return jax.lax.map(term, jnp.stack(depths)).mean()


@dataclasses.dataclass(frozen=True)
class SelfSupervised:
    """A `Loss` for a `DepthNetwork` on a `depth.Example`. It logs each term before its weight; 0 leaves one out.

    The network runs once. The terms other than `labels` need a depth with a gradient, and are means over its estimates.

    Attributes:
        labels: A loss on the example's depth, such as `depth.paper_loss`.
        synthesis: The weight of `losses.synthesis_loss`, over the pixels that are `losses.unoccluded`.
        distance: For that.
        consistency: The weight of `losses.depth_flow_loss`.
        flow: Any flow estimator, for that. It runs on each crop, in both directions.
        smoothness: The weight of the second-order `losses.smoothness_loss` of the inverse depth, in percent of its
            mean. Planes cost nothing.
    """

    labels: Loss | None = None
    synthesis: float = 1.0
    distance: Distance = losses.census_distance
    consistency: float = 0.0
    flow: Estimator | None = None
    smoothness: float = 0.0

    def __post_init__(self) -> None:
        if not all(weight >= 0 for weight in (self.synthesis, self.consistency, self.smoothness)):
            raise ValueError("The weights of synthesis, consistency and smoothness must not be negative.")
        if not (self.labels or self.synthesis or self.consistency):
            raise ValueError("There is nothing to learn from; use labels, or give synthesis or consistency a weight.")
        if self.consistency and (self.flow is None or self.flow.method.task != "flow"):
            raise ValueError("The consistency with flow needs a flow method, such as variational.")

    def __call__(self, model: Any, batch: Example, key: PRNGKeyArray, step: Array) -> tuple[Float[Array, ""], Scalars]:
        views, predictions = batch.views, list[Prediction]()

        def run(*arguments: Any, **options: Any) -> Prediction:
            predictions.append(model(*arguments, **options))
            return predictions[-1]

        terms, metrics = {}, {}
        if self.labels:
            result = self.labels(run, batch, key, step)
            terms["labels"], metrics = result if isinstance(result, tuple) else (result, {})
        estimates = (predictions[-1] if predictions else run(views, key=key, keep_all=True)).estimates

        def synthesis(depth: Array) -> Array:
            visible = losses.unoccluded(depth, views.cameras)
            return losses.synthesis_loss(views.images, views.cameras, depth, visible, distance=self.distance)

        if self.synthesis:
            terms["synthesis"] = _mean_of(synthesis, estimates, views)
        if self.consistency and self.flow:
            flows = source_flows(self.flow, views.images)
            terms["consistency"] = _mean_of(
                lambda d: losses.depth_flow_loss(views.cameras, d, *flows), estimates, views
            )
        if self.smoothness:
            terms["smoothness"] = jnp.stack([_roughness(views, depth) for depth in estimates]).mean()
        weights = {"labels": 1.0, **{name: getattr(self, name) for name in terms.keys() - {"labels"}}}
        return jnp.stack([weights[name] * term for name, term in terms.items()]).sum(), {**metrics, **terms}


def _roughness(views: Views, depth: Float[Array, "B h w"]) -> Float[Array, ""]:
    inverse = 1 / jnp.maximum(depth, views.depth_range.min(axis=-1)[:, None, None] / 2)
    percent = 100 * inverse / inverse.mean(axis=(-2, -1), keepdims=True)
    return losses.smoothness_loss(views.images[:, 0], percent[..., None], order=2, edge=20.0)
