"""The estimator of the stereo methods."""

import functools
import warnings
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jaxcorr import ops
from jaxcorr.classical import disparity_range
from jaxcorr.ops.batching import is_concrete
from jaxcorr.registry import traces
from jaxcorr.registry.alignment import row_offset
from jaxcorr.registry.estimators import Estimator
from jaxcorr.registry.inputs import check_pair, to_common_form
from jaxcorr.registry.table import RANGE_OPTIONS
from jaxcorr.results import StereoResult

_SMALLEST_TO_JUDGE = 64


class StereoEstimator(Estimator, task="stereo"):
    """Disparity in `min_disparity <= d < max_disparity`. Without a maximum, the range is found from the images."""

    _advice = "use smaller images or a narrower disparity range"
    _result = StereoResult

    def __call__(self, left: ArrayLike, right: ArrayLike, *, key: PRNGKeyArray | None = None) -> StereoResult:
        """The disparity of `left` in a rectified pair. A method that searches at random uses `key`, or a fixed one."""
        self._random(key)
        left, right = check_pair(left, right, ("The left image", "the right one"))
        find_range = functools.cache(lambda: _find_range(left, right))
        low, high = (self.options[name] for name in RANGE_OPTIONS)
        if high is None:
            if not is_concrete(left, right):
                raise ValueError(
                    "The disparity range cannot be found under jit, vmap or grad; give it, as in "
                    f"jaxcorr.load({self.method.name!r}, max_disparity=64)."
                )
            low, high = find_range() if low is None else (low, max(find_range()[1], low + 16))
        low, width = low or 0, left.shape[1]
        if high <= low:
            raise ValueError(f"max_disparity ({high}) must be greater than min_disparity ({low}).")
        if low >= width or high <= 1 - width:
            raise ValueError(f"No disparity in {low}..{high - 1} fits an image of width {width}; change the range.")
        ranged = self.replace(min_disparity=max(low, 1 - width), max_disparity=min(high, width))
        result = ranged._run(left.shape, left, right, key)
        if is_concrete(result) and min(left.shape[:2]) >= _SMALLEST_TO_JUDGE:
            poor, expects_negative = _is_poor(result), self.options["min_disparity"] is not None and low < 0
            # With a given range, the coarse match runs only to explain a poor result.
            worth_a_look = poor or self.options["max_disparity"] is None
            message = _diagnose(find_range(), (low, high), poor, expects_negative) if worth_a_look else None
            if not message and (rows := row_offset(*map(np.asarray, (left, right, result.disparity)))):
                message = (
                    f"The pair is not rectified: its rows differ by about {rows:.0f} px. Rectify it with its "
                    "calibration; if that has been done, calibrate again, and check that the left image comes first."
                )
            if not message and poor:
                message = f"Few pixels matched. The pair is not rectified, or its disparities are not in {low}..{high}."
            if message:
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


def _is_poor(result: StereoResult) -> bool:
    """In a very short range, wrong matches pass the left-right check by chance, but their confidence is low."""
    confidence, valid = (np.asarray(values)[::4, ::4].mean() for values in result[1:])
    return bool(valid < 0.5 or confidence < 0.25)


@jax.jit
def _shrink(left: Array, right: Array) -> tuple[Array, ...]:
    return tuple(map(disparity_range.shrink, to_common_form(left, right, every_band=True)))


def _find_range(left: Array, right: Array) -> tuple[int, int]:
    """As `classical.find_disparity_range`."""
    step = -(-max(left.shape[:2]) // 4096)  # Converting all of a huge image would be slow, and add nothing.
    pair = left[::step, ::step], right[::step, ::step]
    width = pair[0].shape[1]
    with jax.core.eval_context():  # The images are concrete, but the caller may be tracing.
        for stage in (_shrink, disparity_range.match):
            pair = traces.recalled(stage, pair)(*pair)
    low, high = disparity_range.range_of(pair[0], pair[1], width)
    return step * low, step * high


def _diagnose(found: tuple[int, int], searched: tuple[int, int], poor: bool, expects_negative: bool) -> str | None:
    """What the range of a coarse match shows to be wrong. Chance matches have both signs."""
    (low, high), one_sided = searched, found[0] == 0 or found[1] <= 16
    if one_sided and -found[0] > found[1] and not expects_negative:
        return "Most disparities are negative, so the pair looks swapped; give the left image first."
    if poor and one_sided and (found[1] > high + 16 or found[0] < min(low, 0) - 16):
        needed = f"seems to need disparities in {found[0]}..{found[1]}"
        return f"Few pixels matched. If the pair is rectified, it {needed}, but only {low}..{high} was searched."
    return None
