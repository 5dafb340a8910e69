"""Depth ranges that hold a scene. Margins are in inverse depth, in which a sweep's planes are evenly spaced."""

import math
from typing import Self, TypeAlias

import numpy as np
from jaxtyping import Float

DepthRange: TypeAlias = tuple[float, float]

_MARGIN = 0.2  # Of the span, on each side. The points do not reach every surface.
_OUTER_MARGIN = 0.1  # The same around the outermost surfaces.
_CELLS, _LAYER = 6, 0.15  # Points are neighbours if they share one of 6x6 cells of the image, and 15% of depth.
_LEAST_COMPANY, _STRAYS = 3, 2e-4


class FoundRange(tuple[float, float]):
    """A range that was estimated and not stated, so that the images may widen it. It is the pair `(near, far)`.

    Attributes:
        bulk: The part of it that holds nearly all of the view's own points.
    """

    bulk: DepthRange

    @classmethod
    def around(cls, own: Float[np.ndarray, " N"], others: Float[np.ndarray, " K"]) -> Self:
        """From the depths of the points that a view matched, and of other surfaces in its frame."""
        found = cls(widened(bulk := range_around(own), others))
        found.bulk = bulk
        return found


def check_depth_range(depth_range: DepthRange) -> DepthRange:
    """A user's range, as two floats."""
    if len(depth_range) != 2 or not 0 < depth_range[0] < depth_range[1] < math.inf:
        raise ValueError(f"The depth range needs two finite numbers with 0 < near < far, got {tuple(depth_range)}.")
    return float(depth_range[0]), float(depth_range[1])


def range_around(depths: Float[np.ndarray, " N"]) -> DepthRange:
    """From the 1st to the 99th percentile, with margins."""
    near, far = 1 / np.percentile(depths, (1, 99))
    margin = max(_MARGIN * (near - far), 0.05 * near, near / (1 + len(depths)))  # A few points say little.
    return float(1 / (near + margin)), float(1 / max(far - margin, far / 2))


def widened(depth_range: DepthRange, depths: Float[np.ndarray, " N"]) -> DepthRange:
    """A range that also holds all these depths, clear of its ends."""
    if not len(depths):
        return depth_range
    near, far = 1 / float(depths.min()), 1 / float(depths.max())
    margin = _OUTER_MARGIN * (max(near, 1 / depth_range[0]) - min(far, 1 / depth_range[1]))
    return min(depth_range[0], 1 / (near + margin)), max(depth_range[1], 1 / max(far - margin, far / 2))


def surface_depths(points: Float[np.ndarray, "N 3"], size: tuple[int, int]) -> Float[np.ndarray, " K"]:
    """The depths of the points that lie in the frame among others, as those of a surface do and mismatches do not.

    Args:
        points: As homogeneous pixels, whose third coordinate is the depth.
        size: The image's `(height, width)`.
    """
    x, y, z = points.T
    x, y, z = points[(x > 0) & (y > 0) & (x < size[1] * z) & (y < size[0] * z)].T
    if not len(z):
        return z
    column, row = (x / z * _CELLS / size[1]).astype(int), (y / z * _CELLS / size[0]).astype(int)
    cells = (np.log(z / z.min()) / _LAYER).astype(int) * _CELLS**2 + row * _CELLS + column
    # A cell counts with the one before or behind it, so that no boundary between layers splits a surface.
    counts = np.bincount(cells + _CELLS**2, minlength=cells.max() + 2 * _CELLS**2 + 1)
    company = counts[cells + _CELLS**2] + np.maximum(counts[cells], counts[cells + 2 * _CELLS**2])
    return z[company >= _LEAST_COMPANY + int(_STRAYS * len(z))]
