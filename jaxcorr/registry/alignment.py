"""Noticing that a pair is not quite rectified, which spoils its disparities long before few pixels match."""

import numpy as np
from jaxtyping import Float, Real

_RADIUS, _REACH, _GRID = 4, 4, 12


def row_offset(
    left: Real[np.ndarray, "H W *C"], right: Real[np.ndarray, "H W *C"], disparity: Float[np.ndarray, "H W"]
) -> float:
    """By how many rows the clear matches of a grid of patches typically miss, up to 4. With few such, it is 0."""
    (height, width), rim = disparity.shape, _RADIUS + _REACH
    rows, columns = (np.linspace(rim, side - 1 - rim, _GRID).astype(int) for side in (height, width))
    y, x = (axis.ravel() for axis in np.meshgrid(rows, columns))
    match = (x - np.rint(disparity[y, x]).astype(int)).clip(rim, width - 1 - rim)

    def patches(image: np.ndarray, x: np.ndarray, down: int, across: int) -> Float[np.ndarray, "N Y X S"]:
        """Standardised, at every shift up to these."""
        dy, dx = np.ogrid[-_RADIUS - down : _RADIUS + down + 1, -_RADIUS - across : _RADIUS + across + 1]
        grey = np.atleast_3d(image)[y[:, None, None] + dy, x[:, None, None] + dx, int(image.shape[2:] >= (3,))]
        windows = np.lib.stride_tricks.sliding_window_view(grey.astype(np.float32), (2 * _RADIUS + 1,) * 2, (1, 2))
        windows = windows.reshape(*windows.shape[:3], -1)
        windows = windows - windows.mean(axis=-1, keepdims=True)
        return windows / (np.sqrt(np.einsum("nyxs,nyxs->nyx", windows, windows))[..., None] + 1e-12)

    own = patches(left, x, 0, 0)[:, 0, 0]
    scores = np.einsum("ns,nyxs->nyx", own, patches(right, match, _REACH, 2)).max(axis=2)
    best = scores.max(axis=1)
    clear = (best > 0.8) & (best - np.median(scores, axis=1) > 0.1)  # Along an edge, all rows match.
    return float(np.median(np.abs(scores.argmax(axis=1) - _REACH)[clear])) if clear.sum() >= 20 else 0.0
