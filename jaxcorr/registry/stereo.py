"""The estimator of the stereo methods."""

import functools
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxcorr import classical, ops
from jaxcorr.ops.batching import is_concrete
from jaxcorr.registry.estimators import Estimator
from jaxcorr.registry.inputs import check_pair, to_common_form
from jaxcorr.registry.table import RANGE_OPTIONS
from jaxcorr.results import StereoResult

_SMALLEST_TO_JUDGE = 64


class StereoEstimator(Estimator, task="stereo"):
    """Disparity in `min_disparity <= d < max_disparity`. Without a maximum, the range is found from the images."""

    _advice = "use smaller images or a narrower disparity range"

    def __call__(self, left: ArrayLike, right: ArrayLike) -> StereoResult:
        """The disparity of `left` in a rectified pair."""
        left, right = check_pair(left, right, ("The left image", "the right one"))
        find_range = functools.cache(lambda: _find_range(left, right))
        low, high = (self.options[name] for name in RANGE_OPTIONS)
        if high is None:
            if not is_concrete(left, right):
                raise ValueError(
                    "The disparity range cannot be found under jit, vmap or grad; give it, as in "
                    f"jaxcorr.load({self.method.name!r}, max_disparity=64)."
                )
            with jax.ensure_compile_time_eval():
                low, high = find_range() if low is None else (low, max(find_range()[1], low + 16))
        low, width = low or 0, left.shape[1]
        if high <= low:
            raise ValueError(f"max_disparity ({high}) must be greater than min_disparity ({low}).")
        if low >= width or high <= 1 - width:
            raise ValueError(f"No disparity in {low}..{high - 1} fits an image of width {width}; change the range.")
        ranged = self.replace(min_disparity=max(low, 1 - width), max_disparity=min(high, width))
        result = ranged._run(left.shape, left, right)
        if is_concrete(result) and min(left.shape[:2]) >= _SMALLEST_TO_JUDGE:
            poor, expects_negative = _is_poor(result), self.options["min_disparity"] is not None and low < 0
            # With a given range, the coarse match runs only to explain a poor result.
            worth_a_look = poor or self.options["max_disparity"] is None
            if worth_a_look and (message := _diagnose(find_range(), (low, high), poor, expects_negative)):
                warnings.warn(message, stacklevel=2)
        return result

    def _estimate(self, *inputs: Any) -> StereoResult:
        pair, size = to_common_form(*inputs), inputs[0].shape[:2]
        if (model := self.model) is None:
            return self._complete(self.method.function(*pair, **self.options), StereoResult, size)
        pair = ops.brighten(jnp.stack(pair)) if self.options["brighten"] else pair
        images, span = (
            (jnp.broadcast_to(image, (*size, 3)) for image in pair),
            {k: self.options[k] for k in RANGE_OPTIONS},
        )
        prediction: Any = model.apply(self.variables, *images, **span)
        result = self._complete(prediction.estimates[-1], StereoResult, size)
        return result._replace(**{k: v for k, v in prediction.extras.items() if k in ("confidence", "valid")})


def _is_poor(result: StereoResult) -> bool:
    """In a very short range, wrong matches pass the left-right check by chance, but their confidence is low."""
    confidence, valid = (np.asarray(values)[::4, ::4].mean() for values in result[1:])
    return bool(valid < 0.5 or confidence < 0.25)


def _find_range(left: Array, right: Array) -> tuple[int, int]:
    step = -(-max(left.shape[:2]) // 4096)  # Converting all of a huge image would be slow, and add nothing.
    low, high = classical.find_disparity_range(*to_common_form(left[::step, ::step], right[::step, ::step]))
    return step * low, step * high


def _diagnose(found: tuple[int, int], searched: tuple[int, int], poor: bool, expects_negative: bool) -> str | None:
    """What seems to be wrong with a pair. Chance matches, as in one that is not rectified, have both signs."""
    (low, high), one_sided = searched, found[0] == 0 or found[1] <= 16
    if one_sided and -found[0] > found[1] and not expects_negative:
        return "Most disparities are negative, so the pair looks swapped; give the left image first."
    if not poor:
        return None
    if one_sided and (found[1] > high + 16 or found[0] < min(low, 0) - 16):
        needed = f"seems to need disparities in {found[0]}..{found[1]}"
        return f"Few pixels matched. If the pair is rectified, it {needed}, but only {low}..{high} was searched."
    return f"Few pixels matched. Check that the pair is rectified, and its disparities in {low}..{high}."
