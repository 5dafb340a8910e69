"""Choosing each photo's source views and depth range from the sparse points of structure from motion."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from jaxcorr.io.colmap import Model

_BEST_ANGLE, _NARROWER, _WIDER = 8.0, 2.0, 15.0  # In degrees: the peak of a point's score, and its spread on each side.
_LEAST_ANGLE = 0.3
_MARGIN = 0.2  # Of the span in inverse depth, on each side. The points do not reach every surface.
_MAX_SOURCES = 20

Plan = tuple[tuple[int, ...], tuple[float, float]]
"""A view's sources from the best down, and its depth range."""

NO_PLAN: Plan = (), (1.0, 2.0)


def _depth_range(depths: Float[np.ndarray, " N"]) -> tuple[float, float]:
    near, far = 1 / np.percentile(depths, (1, 99))
    margin = max(_MARGIN * (near - far), 0.05 * near, near / (1 + len(depths)))  # A few points say little.
    return float(1 / (near + margin)), float(1 / max(far - margin, far / 2))


def plan_view(
    centres: Float[np.ndarray, "V 3"],
    view: int,
    points: Float[np.ndarray, "K 3"],
    others: Int[np.ndarray, " K"],
    depths: Float[np.ndarray, " N"],
) -> Plan:
    """From the `depths` of a view's points, and from those `points` once for each of the `others` that sees them.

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
    return tuple(best.tolist()), _depth_range(depths)


def plan_views(model: Model) -> Iterator[Plan]:
    """`plan_view` for each photo. One that sees no point has no source."""
    centres = np.array([-shot.rotation.T @ shot.translation for shot in model.shots])
    places = [np.searchsorted(model.point_ids, shot.points) for shot in model.shots]
    padded = np.append(model.point_ids, -1)
    seen = [place[padded[place] == shot.points] for place, shot in zip(places, model.shots, strict=True)]
    # The photos that see each point, as one list in the order of the points.
    observers = np.repeat(np.arange(len(seen)), list(map(len, seen)))[np.argsort(np.concatenate(seen), kind="stable")]
    counts = np.bincount(np.concatenate(seen), minlength=len(model.points))
    ends = np.cumsum(counts)

    for view, (shot, own) in enumerate(zip(model.shots, seen, strict=True)):
        depths = model.points[own] @ shot.rotation[2] + shot.translation[2]
        if not (own := own[depths > 0]).size:
            yield NO_PLAN
            continue
        others = observers[np.repeat(ends[own] - np.cumsum(counts[own]), counts[own]) + np.arange(counts[own].sum())]
        yield plan_view(centres, view, model.points[np.repeat(own, counts[own])], others, depths[depths > 0])
