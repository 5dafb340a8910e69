"""Noticing that a pair is not rectified, from patches that clearly match in another row."""

import numpy as np
from jaxtyping import Float, Int, Real
from numpy.lib.stride_tricks import sliding_window_view

from jaxcorr.classical.disparity_range import halve, stands_out

_RADIUS, _REACH, _GRID = 4, 4, 12
_LONGEST_SIDE = 400  # Of the copies that are searched everywhere.
_ENOUGH = 12  # Clear matches.


def row_offset(
    left: Real[np.ndarray, "H W *C"], right: Real[np.ndarray, "H W *C"], disparity: Float[np.ndarray, "H W"]
) -> float:
    """By how many rows the clear matches of a grid of patches typically miss, up to 4. With few such, it is 0.

    So small an offset spoils the disparities long before few pixels match.
    """
    rim = _RADIUS + _REACH
    y, x = _grid(disparity.shape, rim)
    match = (x - np.rint(disparity[y, x]).astype(int)).clip(rim, disparity.shape[1] - 1 - rim)

    def around(image: np.ndarray, x: np.ndarray, reach: int) -> Float[np.ndarray, "N Y X S"]:
        dy, dx = np.ogrid[-_RADIUS - reach : _RADIUS + reach + 1, -_RADIUS - reach : _RADIUS + reach + 1]
        green = int(image.shape[2:] >= (3,))
        return _patches(np.atleast_3d(image)[y[:, None, None] + dy, x[:, None, None] + dx, green])

    scores = np.einsum("ns,nyxs->nyx", around(left, x, 0)[:, 0, 0], around(right, match, _REACH))
    return _typical_miss(scores, np.full_like(y, _REACH))


def large_row_offset(pair: Float[np.ndarray, "2 h w"], height: int) -> float:
    """`row_offset` of any size, in rows of images of this height, from a search of all of two smaller grey copies."""
    while max(pair.shape) > _LONGEST_SIDE and min(pair.shape[1:]) >= 4 * _RADIUS + 2:
        pair = halve(pair)
    if min(pair.shape[1:]) <= 2 * _RADIUS:
        return 0.0
    left, right = _patches(pair)
    y, x = _grid(left.shape, 0)
    return _typical_miss(np.tensordot(left[y, x], right, (1, 2)), y) * height / pair.shape[1]


def _grid(size: tuple[int, ...], rim: int) -> tuple[Int[np.ndarray, " N"], Int[np.ndarray, " N"]]:
    y, x = np.meshgrid(*(np.linspace(rim, side - 1 - rim, _GRID).astype(int) for side in size[:2]))
    return y.ravel(), x.ravel()


def _patches(images: Real[np.ndarray, "N H W"]) -> Float[np.ndarray, "N Y X S"]:
    """All of them, with mean 0 and length 1."""
    windows = sliding_window_view(images.astype(np.float32), (2 * _RADIUS + 1,) * 2, (1, 2))
    windows = windows.reshape(*windows.shape[:3], -1)
    windows = windows - windows.mean(axis=-1, keepdims=True)
    return windows / (np.sqrt(np.einsum("nyxs,nyxs->nyx", windows, windows))[..., None] + 1e-12)


def _typical_miss(scores: Float[np.ndarray, "N Y X"], own_row: Int[np.ndarray, " N"]) -> float:
    """The median distance of the clear peaks from their own rows. Noise has no peak, and an edge no single one."""
    patch, (y, x) = np.arange(len(scores)), np.divmod(scores.reshape(len(scores), -1).argmax(axis=1), scores.shape[2])
    peak, level = scores[patch, y, x], scores[patch, own_row].max(axis=1)
    rows, columns = (
        np.abs(np.arange(side) - at[:, None]) > 2 for side, at in zip(scores.shape[1:], (y, x), strict=True)
    )
    clear = stands_out(peak, np.where(rows[:, :, None] | columns[:, None], scores, -1).max(axis=(1, 2)))
    misses = np.where(stands_out(peak, level), np.abs(y - own_row), 0)[clear]
    return float(np.quantile(misses, 0.5, method="lower")) if len(misses) >= _ENOUGH else 0.0
