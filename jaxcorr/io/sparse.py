"""Choosing each photo's source views and depth range from the sparse points of structure from motion."""

from collections.abc import Iterator, Mapping

import numpy as np
from jaxtyping import Float, Int

from jaxcorr.io.colmap import Model
from jaxcorr.io.depth_ranges import FoundRange, surface_depths

_BEST_ANGLE, _NARROWER, _WIDER = 8.0, 2.0, 15.0  # In degrees: the peak of a point's score, and its spread on each side.
_LEAST_ANGLE = 0.3
_MAX_SOURCES = 20
_MOST_POINTS = 100_000  # Of a larger model, only so many are projected into every view.

Plan = tuple[tuple[int, ...], tuple[float, float]]
"""A view's sources from the best down, and its depth range."""

NO_PLAN: Plan = (), (1.0, 2.0)


def rank_sources(
    centres: Float[np.ndarray, "V 3"], view: int, points: Float[np.ndarray, "K 3"], others: Int[np.ndarray, " K"]
) -> tuple[int, ...]:
    """A view's sources from the best down, from its `points`, each listed once for each of the `others` that sees it.

    A source scores for every point that it shares, most where their rays meet at a moderate angle. Only angles and
    ratios count, so the scene's scale does not matter.

    References:
        Yao et al., "MVSNet: Depth Inference for Unstructured Multi-view Stereo", ECCV 2018, section 4.1.
    """
    first, second = centres[view] - points, centres[others] - points
    angles = np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second), axis=1), (first * second).sum(axis=1)))
    spread = np.where(angles < _BEST_ANGLE, _NARROWER, _WIDER)
    scores = np.bincount(others, (angles > _LEAST_ANGLE) * np.exp(-(((angles - _BEST_ANGLE) / spread) ** 2) / 2))
    best = np.argsort(-scores, kind="stable")[: min(np.count_nonzero(scores), _MAX_SOURCES)]
    return tuple(best.tolist())


def plan_views(model: Model, pinholes: Mapping[int, Float[np.ndarray, "3 3"]]) -> Iterator[Plan]:
    """Each photo's sources, and a range that also holds the surfaces which only other photos matched.

    One that matched no point has no source. `pinholes` has the intrinsics of each lens, undistorted.
    """
    centres = np.array([-shot.rotation.T @ shot.translation for shot in model.shots])
    places = [np.searchsorted(model.point_ids, shot.points) for shot in model.shots]
    padded = np.append(model.point_ids, -1)
    seen = [place[padded[place] == shot.points] for place, shot in zip(places, model.shots, strict=True)]
    # The photos that see each point, as one list in the order of the points.
    observers = np.repeat(np.arange(len(seen)), list(map(len, seen)))[np.argsort(np.concatenate(seen), kind="stable")]
    counts = np.bincount(np.concatenate(seen), minlength=len(model.points))
    ends, points = np.cumsum(counts), model.points[:: -(-len(model.points) // _MOST_POINTS)]

    for view, (shot, own) in enumerate(zip(model.shots, seen, strict=True)):
        depths = model.points[own] @ shot.rotation[2] + shot.translation[2]
        if not (own := own[depths > 0]).size:
            yield NO_PLAN
            continue
        others = observers[np.repeat(ends[own] - np.cumsum(counts[own]), counts[own]) + np.arange(counts[own].sum())]
        sources = rank_sources(centres, view, model.points[np.repeat(own, counts[own])], others)
        projected = (points @ shot.rotation.T + shot.translation) @ pinholes[shot.lens].T
        yield sources, FoundRange.around(depths[depths > 0], surface_depths(projected, model.lenses[shot.lens].size))
