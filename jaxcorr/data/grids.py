"""Depth on the grid of another size: a result on that of its ground truth, or the ground truth on the image's."""

from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, Float

from jaxcorr.data.samples import Truth

_Places: TypeAlias = tuple[Float[np.ndarray, " H"], Float[np.ndarray, " W"]]

_ONE_SURFACE = 1.05  # Neighbours whose depths differ by a larger factor lie on both sides of an edge.


def _places(old: tuple[int, ...], new: tuple[int, ...], subsampled: bool) -> _Places:
    """Where the rows and the columns of the new grid lie on the old one."""
    if abs(new[0] - (scale := new[1] / old[1]) * old[0]) > max(scale, 1):
        raise ValueError(f"a depth map of {old[1]}x{old[0]} does not have the shape of {new[1]}x{new[0]}.")
    half = 0 if subsampled else 0.5
    return (np.arange(new[0]) + half) * old[0] / new[0] - half, (np.arange(new[1]) + half) * old[1] / new[1] - half


def _read_at(
    depth: Float[np.ndarray, "h w"], known: Bool[np.ndarray, "h w"], places: _Places
) -> tuple[Float[np.ndarray, "H W"], Bool[np.ndarray, "H W"], Bool[np.ndarray, "H W"]]:
    """The depth, where it is known, and where it was interpolated. Elsewhere it is that of the nearest pixel.

    Only four known neighbours on one surface are interpolated, and in inverse depth, which is exact on a plane.
    """
    axes = list(zip(places, depth.shape, strict=True))
    nearest = np.ix_(*(np.floor(place + 0.5).clip(0, side - 1).astype(int) for place, side in axes))
    top, left = np.ix_(*(np.floor(place).clip(0, max(side - 2, 0)).astype(int) for place, side in axes))
    down, right = places[0][:, None] - top, places[1] - left
    usable = known & (depth > 0)
    inverse = np.pad(usable / np.where(usable, depth, 1).astype(float), ((0, 1), (0, 1)), "edge")
    corners = np.stack([inverse[top + y, left + x] for y in (0, 1) for x in (0, 1)])
    smooth = corners.max(axis=0) < _ONE_SURFACE * corners.min(axis=0)
    upper, lower = corners[::2] + right * (corners[1::2] - corners[::2])
    between = 1 / np.where(smooth, upper + down * (lower - upper), 1)
    return np.where(smooth, between, depth[nearest]).astype(np.float32), known[nearest], smooth


def resample_depth(
    depth: Float[np.ndarray, "h w"], known: Bool[np.ndarray, "h w"], size: tuple[int, ...], *, subsampled: bool
) -> tuple[Float[np.ndarray, "H W"], Bool[np.ndarray, "H W"]]:
    """A result and its mask along the rays of another grid. `Sample` explains `subsampled`.

    Examples:
        >>> depth = np.array([[2.0, 2.0, 6.0, 6.0]] * 2)
        >>> resample_depth(depth, depth > 0, (1, 2), subsampled=False)[0].tolist()
        [[2.0, 6.0]]
    """
    if depth.shape == size:
        return depth, known
    return _read_at(depth, known, _places(depth.shape, size, subsampled))[:2]


def truth_on_image(truth: Truth, size: tuple[int, ...], *, subsampled: bool) -> tuple[Truth, int]:
    """Ground truth depth in an image's size, and the stride of the pixels that can have a value.

    Smaller ground truth is not enlarged: with a stride of `s`, only every `s`-th row and column is known.
    """
    if (own := truth.mask.shape) == size:
        return truth, 1
    stride = max(round(size[1] / own[1]), 1)
    rows, columns = (place[::stride] for place in _places(own, size, subsampled))
    depth, known, smooth = _read_at(*truth, (rows, columns))
    # Beside an edge or a hole, a value serves only the pixel of the image that it lies in.
    close = np.outer(*(np.abs(place - np.round(place)) * stride <= 0.5 for place in (rows, columns)))
    spread = Truth(np.zeros(size, np.float32), np.zeros(size, bool))
    spread.values[::stride, ::stride], spread.mask[::stride, ::stride] = depth, known & (smooth | close)
    return spread, stride
