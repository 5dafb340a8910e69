"""The estimator of the stereo methods."""

import warnings
from typing import Any

import jax.numpy as jnp
from jaxtyping import ArrayLike, PRNGKeyArray

from jaxcorr import ops
from jaxcorr.ops.batching import is_concrete
from jaxcorr.registry.estimators import Estimator
from jaxcorr.registry.inputs import check_pair, to_common_form
from jaxcorr.registry.stereo_diagnosis import Survey, diagnose
from jaxcorr.registry.table import RANGE_OPTIONS
from jaxcorr.results import StereoResult


class StereoEstimator(Estimator, task="stereo"):
    """Disparity in `min_disparity <= d < max_disparity`. Without a maximum, the range is found from the images."""

    _advice = "use smaller images or a narrower disparity range"
    _result = StereoResult

    def __call__(self, left: ArrayLike, right: ArrayLike, *, key: PRNGKeyArray | None = None) -> StereoResult:
        """The disparity of `left` in a rectified pair. A method that searches at random uses `key`, or a fixed one."""
        self._random(key)
        left, right = check_pair(left, right, ("The left image", "the right one"))
        survey, (low, high) = Survey(left, right), (self.options[name] for name in RANGE_OPTIONS)
        given = {"range_found": high is None, "expects_negative": low is not None and low < 0}
        if high is None:
            if not is_concrete(left, right):
                raise ValueError(
                    "The disparity range cannot be found under jit, vmap or grad; give it, as in "
                    f"jaxcorr.load({self.method.name!r}, max_disparity=64)."
                )
            low, high = survey.range if low is None else (low, max(survey.range[1], low + 16))
        low, width = low or 0, left.shape[1]
        if high <= low:
            raise ValueError(f"max_disparity ({high}) must be greater than min_disparity ({low}).")
        if low >= width or high <= 1 - width:
            raise ValueError(f"No disparity in {low}..{high - 1} fits an image of width {width}; change the range.")
        ranged = self.replace(min_disparity=max(low, 1 - width), max_disparity=min(high, width))
        result = ranged._run(left.shape, left, right, key)
        if is_concrete(result) and (message := diagnose(survey, result, (low, high), **given)):
            warnings.warn(message, stacklevel=2)
        return result

    def _estimate(self, *inputs: Any) -> StereoResult:
        pair, size = to_common_form(*inputs[:2], every_band=self.method.uses_every_band), inputs[0].shape[:2]
        if (model := self.model) is None:
            output = self.method.function(*pair, **self.options, **self._random(inputs[2]))
            return self._complete(output, StereoResult, size)
        pair = ops.brighten(jnp.stack(pair)) if self.options["brighten"] else pair
        images, span = (
            (jnp.broadcast_to(image, (*size, 3)) for image in pair),
            {k: self.options[k] for k in RANGE_OPTIONS},
        )
        prediction: Any = model.apply(self.variables, *images, **span)
        result = self._complete(prediction.estimates[-1], StereoResult, size)
        return result._replace(**{k: v for k, v in prediction.extras.items() if k in ("confidence", "valid")})
