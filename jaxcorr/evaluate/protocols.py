"""What each benchmark measures, and how it averages."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxcorr import metrics


class Pixels(NamedTuple):
    """The scored pixels of one sample.

    Attributes:
        error: The distance from the truth.
        magnitude: The true flow's length, the true disparity or the true depth.
        present: False at the holes of a sparse result.
        found: The estimate's own `magnitude`.
    """

    error: Float[np.ndarray, " N"]
    magnitude: Float[np.ndarray, " N"]
    present: Bool[np.ndarray, " N"]
    found: Float[np.ndarray, " N"]


class Measure(NamedTuple):
    """One figure of a report.

    Attributes:
        name: Its key in the report.
        meaning: In words.
        values: Gives the numbers to average. Booleans are reported as percentages.
        pooled: Average over the pixels of all samples at once, instead of over the samples' own averages.
    """

    name: str
    meaning: str
    values: Callable[[Pixels], Any]
    pooled: bool = False


class Protocol(NamedTuple):
    """A benchmark's measures, the one it ranks by first, and what it does with the holes of a sparse result."""

    measures: tuple[Measure, ...]
    holes: Literal["refuse", "fill", "count"]


_EPE = Measure("epe", "end-point error in px", lambda p: p.error)
_POOLED_EPE = _EPE._replace(name="epe_pooled", pooled=True)
_DENSITY = Measure("density", "% of pixels with a result before holes are filled", lambda p: p.present, pooled=True)


def _epe_at_speeds(name: str, low: float, high: float) -> Measure:
    meaning = f"end-point error where the true speed is from {low} to under {high} px"
    return Measure(name, meaning, lambda p: p.error[(p.magnitude >= low) & (p.magnitude < high)], pooled=True)


def _kitti_2015(name: str) -> Protocol:
    meaning = "% of pixels off by over 3 px and over 5%"
    outliers = Measure(name, meaning, lambda p: metrics.kitti_outliers(p.error, p.magnitude), pooled=True)
    return Protocol((outliers, _EPE, _POOLED_EPE, _DENSITY), "fill")


def _outliers(limit: int) -> Measure:
    return Measure(f"out_{limit}", f"% of pixels off by over {limit} px", lambda p: p.error > limit, pooled=True)


def _bad(limit: float) -> Measure:
    return Measure(f"bad_{limit}", f"% of pixels off by over {limit} px", lambda p: p.present & (p.error > limit))


def _within(percent: int) -> Measure:
    meaning = f"% of pixels within {percent}% of the true depth"
    return Measure(f"within_{percent}", meaning, lambda p: p.present & (p.error < percent / 100 * p.magnitude))


def _within_mm(limit: int) -> Measure:
    return Measure(f"within_{limit}mm", f"% of pixels off by under {limit} mm", lambda p: p.present & (p.error < limit))


def _mean_square(error: Float[np.ndarray, " N"]) -> Float[np.ndarray, " one"]:
    return (error**2).mean(keepdims=True) if error.size else error


def _within_factor(p: Pixels) -> Bool[np.ndarray, " N"]:
    return p.present & (p.found < 1.25 * p.magnitude) & (p.magnitude < 1.25 * p.found)


_HOLES = Measure("holes", "% of pixels without a result", lambda p: ~p.present)
_DEPTH = (
    *map(_within, (5, 3, 1)),
    _HOLES,
    Measure("abs_rel", "error over true depth, without holes", lambda p: (p.error / p.magnitude)[p.present]),
    Measure("abs_error", "error in the scene's unit, without holes", lambda p: p.error[p.present]),
    Measure(
        "rmse", "root of the mean squared error, without holes", lambda p: np.sqrt(_mean_square(p.error[p.present]))
    ),
    Measure("delta_1.25", "% of pixels within a factor of 1.25 of the true depth", _within_factor),
)
_KITTI_2012 = Protocol((*map(_outliers, (3, 2, 4, 5)), _EPE, _POOLED_EPE, _DENSITY), "fill")
_SINTEL_SPEEDS = (("s0-10", 0, 10), ("s10-40", 10, 40), ("s40+", 40, np.inf))

PROTOCOLS = {
    "sintel": Protocol((_EPE._replace(pooled=True), *(_epe_at_speeds(*speeds) for speeds in _SINTEL_SPEEDS)), "refuse"),
    "kitti2012-flow": _KITTI_2012,
    "kitti2015-flow": _kitti_2015("fl"),
    **dict.fromkeys(("middlebury-flow", "flyingchairs", "flyingthings3d", "folder"), Protocol((_EPE,), "refuse")),
    "hd1k": _kitti_2015("fl"),
    "kitti2012-stereo": _KITTI_2012,
    "kitti2015-stereo": _kitti_2015("d1"),
    "middlebury-stereo": Protocol(
        (
            *map(_bad, (1, 0.5, 2, 4)),
            _HOLES,
            Measure("total_bad_1", "bad_1 and holes together", lambda p: ~p.present | (p.error > 1)),
            Measure("avg_error", "error in px, without holes", lambda p: p.error[p.present]),
        ),
        "count",
    ),
    **dict.fromkeys(("mvsnet", "blendedmvs"), Protocol(_DEPTH, "count")),
    "dtu": Protocol((*_DEPTH, *map(_within_mm, (2, 4, 8))), "count"),
}
