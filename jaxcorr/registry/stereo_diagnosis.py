"""Saying what is wrong with a stereo pair, where the images show it."""

import functools

import jax
import jax.core
import numpy as np
from jaxtyping import Array, Float, Real

from jaxcorr.classical import disparity_range
from jaxcorr.registry import traces
from jaxcorr.registry.alignment import large_row_offset, row_offset
from jaxcorr.registry.inputs import to_common_form
from jaxcorr.results import StereoResult

_SMALLEST_TO_JUDGE = 64
_ENOUGH = 30  # Sparse matches.


class Survey:
    """What a quick look at a pair shows. Each part is computed when it is first needed."""

    def __init__(self, left: Real[Array, "H W *C"], right: Real[Array, "H W *C"]) -> None:
        self.images, (self.height, self.width) = (left, right), left.shape[:2]

    @functools.cached_property
    def copies(self) -> Float[np.ndarray, "2 h w"]:
        step = -(
            -max(self.height, self.width) // 4096
        )  # Converting all of a huge image would be slow, and add nothing.
        with jax.core.eval_context():  # The images are concrete, but the caller may be tracing.
            pair = tuple(image[::step, ::step] for image in self.images)
            return np.stack(traces.recalled(_shrink, pair)(*pair))

    @functools.cached_property
    def disparities(self) -> Float[np.ndarray, " N"]:
        return disparity_range.sparse_disparities(self.copies, self.width)

    @property
    def range(self) -> tuple[int, int]:
        """As `classical.find_disparity_range`."""
        return disparity_range.range_of(self.disparities, self.width)

    def share(self, low: float, high: float) -> float:
        """That of the sparse matches within these disparities; 0 if there are few."""
        found = self.disparities
        return float(np.mean((found >= low) & (found < high))) if len(found) >= _ENOUGH else 0.0


@jax.jit
def _shrink(left: Array, right: Array) -> tuple[Array, ...]:
    return tuple(map(disparity_range.shrink, to_common_form(left, right, every_band=True)))


def diagnose(
    pair: Survey, result: StereoResult, searched: tuple[int, int], *, range_found: bool, expects_negative: bool
) -> str | None:
    """The warning that a result needs, if any. With a given range, the pair is surveyed only to explain a poor one."""
    if min(pair.height, pair.width) < _SMALLEST_TO_JUDGE:
        return None
    (low, high), poor = searched, _is_poor(result)
    may_be_swapped = (poor or range_found) and not expects_negative
    if may_be_swapped and pair.share(-np.inf, 0) > 0.8 and pair.share(-np.inf, -4 - pair.width / 128) > 0.1:
        return "Most disparities are negative, so the pair looks swapped; give the left image first."
    rows = row_offset(*map(np.asarray, (*pair.images, result.disparity)))
    if rows := rows or (poor and large_row_offset(pair.copies, pair.height)):
        return (
            f"The pair is not rectified: its rows differ by about {rows:.0f} px. Rectify it with its "
            "calibration; if that has been done, calibrate again, and check that the left image comes first."
        )
    if not poor:
        return None
    if pair.share(-np.inf, low - 1) + pair.share(high, np.inf) > 0.2:
        needed = f"seems to need disparities in {pair.range[0]}..{pair.range[1]}"
        return f"Few pixels matched. The pair {needed}, but only {low}..{high} was searched."
    if (plain := _plain_share(pair.copies)) > 0.5:
        return (
            f"Few pixels matched, for lack of texture: {plain:.0%} of the image is plain. Disparities there are "
            "filled in from the surfaces around; more light or a projected pattern would help."
        )
    return "Few pixels matched. Check that both images show the same scene, and that they are rectified."


def _is_poor(result: StereoResult) -> bool:
    """Whether few of the pixels that the right image can show have matched.

    In a very short range, wrong matches pass the left-right check by chance, but their confidence is low.
    """
    disparity, confidence, valid = (np.asarray(values)[::4, ::4] for values in result)
    shown = 1 - abs(np.median(disparity[valid])) / result.valid.shape[1] if valid.any() else 1
    return bool(valid.mean() < 0.5 * shown or confidence.mean() < 0.12 * shown)


def _plain_share(pair: Float[np.ndarray, "2 h w"]) -> float:
    """The share of 12x12 blocks whose brightness hardly changes along the rows, once noise is averaged out."""
    image = disparity_range.halve(disparity_range.halve(pair))[0]
    steps = np.abs(np.diff(image, axis=1))
    if min(steps.shape) < 3:
        return 0.0
    blocks = np.lib.stride_tricks.sliding_window_view(steps, (3, 3))[::3, ::3].mean(axis=(2, 3))
    return float(np.mean(blocks <= 0.02 * np.abs(image).mean()))
