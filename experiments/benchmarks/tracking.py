"""`track_points` against OpenCV's `calcOpticalFlowPyrLK`, on the same corners."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from jaxcorr.classical import track_points
from jaxcorr.data import open_dataset, synthetic

HEADER = ("Samples", "Corners", "Tracker", "Median error", "Over 1 px", "Time a pair", "Ratio to OpenCV")

_CORNERS = 1000


class Case(NamedTuple):
    """Two grey frames, corners of the first, and where those truly go."""

    first: np.ndarray
    second: np.ndarray
    corners: np.ndarray
    targets: np.ndarray


def _opencv(window: int) -> Callable[..., Any]:
    unset: Any = None
    return lambda *inputs: cv2.calcOpticalFlowPyrLK(inputs[0], inputs[1], inputs[2], unset, winSize=(window,) * 2)[0]


def _ours(**options: Any) -> Callable[..., Any]:
    return lambda *inputs: np.asarray(track_points(*inputs, tolerance=None, **options).positions)


TRACKERS = {
    "OpenCV, its defaults": _opencv(21),
    "OpenCV, our window": _opencv(15),
    "`track_points`": _ours(),
    "`track_points`, affine": _ours(motion="affine"),
}
"""All track one way, from uint8 frames to a NumPy array, and build both pyramids."""


def _case(frames: Any, truth: Any) -> Case:
    """The corners are OpenCV's, wherever the flow is known, occluded or not."""
    first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in frames[:2])
    flow, known = truth
    corners = cv2.goodFeaturesToTrack(first, _CORNERS, 0.01, 7, mask=known.astype(np.uint8)).reshape(-1, 2)
    x, y = corners.T.astype(int)
    return Case(first, second, corners, corners + flow[y, x])


def cases(samples: Path | None) -> dict[str, list[Case]]:
    """The real samples where there are some, and otherwise generated scenes."""
    if samples is None:
        *frames, truth = synthetic.flow_pair(240, 320)
        return {"Generated": [_case(frames, truth)]}
    sets = {"Middlebury": ("middlebury-flow", "flow/middlebury"), "Sintel": ("sintel", "flow/sintel")}
    opened = {title: open_dataset(name, samples / folder).samples for title, (name, folder) in sets.items()}
    return {title: [_case(each.inputs(), each.truth()) for each in own] for title, own in opened.items()}


def errors(tracker: Callable[..., Any], chosen: list[Case]) -> np.ndarray:
    """Of every corner, in pixels, also of those that the tracker reports as lost."""
    return np.concatenate([np.linalg.norm(tracker(*case[:3]) - case.targets, axis=-1) for case in chosen])


def rows(samples: Path | None, repeats: int) -> Iterator[tuple[str, ...]]:
    """The trackers take turns, so that a busy moment of the machine slows each of them."""

    def seconds(tracker: Callable[..., Any], chosen: list[Case]) -> float:
        start = time.perf_counter()
        for case in chosen:
            tracker(*case[:3])
        return (time.perf_counter() - start) / len(chosen)

    for title, chosen in cases(samples).items():
        found = [errors(tracker, chosen) for tracker in TRACKERS.values()]
        times = np.median([[seconds(tracker, chosen) for tracker in TRACKERS.values()] for _ in range(repeats)], axis=0)
        for name, error, own in zip(TRACKERS, found, times, strict=True):
            accuracy = f"{np.median(error):.3f} px", f"{100 * np.mean(error > 1):.1f}%"
            yield title, str(len(error)), name, *accuracy, f"{1000 * own:.1f} ms", f"{own / times[0]:.2f}"
