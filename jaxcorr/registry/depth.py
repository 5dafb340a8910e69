"""The estimator of the multi-view methods."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jaxcorr import geometry, ops
from jaxcorr.geometry import Views
from jaxcorr.models import DepthNetwork
from jaxcorr.registry.estimators import Estimator
from jaxcorr.registry.inputs import check_views, to_common_form
from jaxcorr.results import DepthResult, OrientedDepthResult


def _depth_result(*fields: Any) -> DepthResult:
    return (DepthResult if len(fields) == 3 else OrientedDepthResult)(*fields)


class DepthEstimator(Estimator, task="mvs"):
    """Depth from calibrated views."""

    _advice = "use smaller images or fewer planes"
    _result = _depth_result

    def __call__(self, views: Views, *, key: PRNGKeyArray | None = None) -> DepthResult:
        """The depth of the first of the `views`. A method that draws random numbers takes a `key`, or has its own."""
        self._random(key)
        views = check_views(views)
        return self._run(views.images.shape[1:], views, key)

    def _estimate(self, *inputs: Any) -> DepthResult:
        views, key = inputs
        images = to_common_form(*views.images, every_band=self.method.uses_every_band)
        views = views._replace(images=jnp.stack(images))
        if isinstance(model := self.model, DepthNetwork):
            output = self._network(model, views, key)
        else:
            output = self.method.function(views, **self.options, **self._random(key))
        result = self._complete(output, DepthResult, views.images.shape[1:3])
        if result.normals is not None:
            self._check_shape(result.normals, (*result.depth.shape, 3))
        return result

    def _network(self, model: DepthNetwork, views: Views, key: PRNGKeyArray | None) -> DepthResult:
        images = ops.brighten(views.images) if self.options["brighten"] else views.images
        size = images.shape[1:3]
        images = ops.Framing(model.stride, "stretch").fit(jnp.broadcast_to(images, (*images.shape[:3], 3)))
        fitted = Views(images, geometry.resize_camera(views.cameras, size, images.shape[1:3]), views.depth_range)
        # One image after the other, since an encoder's first layers are large.
        features = jax.lax.map(lambda image: model.apply(self.variables, image, method="encode"), images)
        prediction: Any = model.apply(self.variables, features, fitted, key, method="match")
        depth = prediction.estimates[-1]
        self._check_shape(depth, images.shape[1:3])
        maps = jnp.stack([depth, prediction.extras.get("confidence", jnp.ones_like(depth))], axis=-1)
        depth, confidence = jnp.unstack(ops.resize(maps, size, antialias=False), axis=-1)
        depth = depth.clip(*views.depth_range)  # A learned residual can leave the range.
        spacing = {name: getattr(model, name) for name in ("planes", "inverse") if hasattr(model, name)}
        inside = geometry.inside_range(depth, views.depth_range, **spacing)
        measured = inside & geometry.seen_by_any(depth, views.cameras)
        confidence = jnp.where(measured, confidence.clip(0, 1), 0)
        return DepthResult(depth, confidence, measured & (confidence >= model.min_confidence))
