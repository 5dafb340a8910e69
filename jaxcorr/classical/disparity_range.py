"""Finding which disparities a pair needs, from sparse matches along whole rows.

The result sets array shapes, so it is needed on the host. The search runs there too, in NumPy, and compiles nothing.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real
from numpy.lib.stride_tricks import sliding_window_view

from jaxcorr import ops
from jaxcorr.ops import Image
from jaxcorr.ops.resizing import scaled_size

_LONGEST_SIDE = 1024
_LEVELS = 4
_PATCH = 7
_COMPARISONS = 12e6  # For each level. They set the spacing of the patches, and the time.
_NEIGHBORS = 2  # Of its eight, so many must agree with a match. A thin pole has no more.
_FEW_MATCHES = 30


def shrink(image: Image) -> Float[Array, "h w"]:
    """The grey copy that is matched."""
    return ops.resize(ops.to_grey(image), scaled_size(image.shape, min(1, _LONGEST_SIDE / max(image.shape[:2]))))[
        ..., 0
    ]


def halve(pair: Float[np.ndarray, "2 H W"]) -> Float[np.ndarray, "2 h w"]:
    """`ops.halve` on the host."""
    rows = pair[:, :-1:2] + pair[:, 1::2]
    return (rows[..., :-1:2] + rows[..., 1::2]) / 4


def sparse_disparities(pair: Float[np.ndarray, "2 h w"], width: int) -> Float[np.ndarray, " N"]:
    """Those of the clear matches between two copies from `shrink`, in pixels of images of this width.

    The fine levels of a pyramid find small objects. The coarse ones bear noise, blur and weak texture.
    """
    found, scale = [np.zeros(0)], width / pair.shape[2]
    for level in range(_LEVELS):
        if min(pair.shape[1:]) >= _PATCH:
            found.append(_match_rows(pair) * scale * 2**level)
        pair = halve(pair)
    return np.concatenate(found)


def _match_rows(pair: Float[np.ndarray, "2 H W"]) -> Float[np.ndarray, " N"]:
    """Compares a grid of left patches with their whole rows by ZNCC, and keeps the mutual and coherent matches."""
    step = max(4, math.ceil(pair.shape[2] * math.sqrt(pair.shape[1] / _COMPARISONS)))
    windows = sliding_window_view(pair, (_PATCH, _PATCH), (1, 2))[:, ::step].transpose(1, 0, 3, 4, 2)
    x = np.arange(0, windows.shape[-1], step)
    disparities = np.full((len(windows), len(x)), np.nan)
    for disparity, row in zip(disparities, windows, strict=True):
        patches = row.reshape(2, _PATCH**2, -1)
        patches = patches - patches.mean(axis=1, keepdims=True)
        left, right = patches / np.sqrt(np.einsum("isx,isx->ix", patches, patches) + 1e-12)[:, None]
        match, clear = _best(left[:, x].T @ right)
        (kept,) = np.nonzero(clear)
        back, clear = _best(right[:, match[kept]].T @ left)
        kept = kept[clear & (np.abs(back - x[kept]) <= 1)]
        disparity[kept] = x[kept] - match[kept]
    around = sliding_window_view(np.pad(disparities, 1, constant_values=np.nan), (3, 3))
    return disparities[(np.abs(around - disparities[..., None, None]) <= 3).sum(axis=(2, 3)) > _NEIGHBORS]


def _best(scores: Float[np.ndarray, "N W"]) -> tuple[Int[np.ndarray, " N"], Bool[np.ndarray, " N"]]:
    """Each row's peak, and whether it `stands_out` from the next one. The scores are overwritten."""
    rows, best = np.arange(len(scores)), scores.argmax(axis=1)
    peak = scores[rows, best]
    scores[rows[:, None], (best[:, None] + np.arange(-2, 3)).clip(0, scores.shape[1] - 1)] = -1
    return best, stands_out(peak, scores.max(axis=1))


def stands_out(score: Float[np.ndarray, " N"], rival: Float[np.ndarray, " N"]) -> Bool[np.ndarray, " N"]:
    """Lowe's ratio test for correlations: a good match, with under half of its rival's distance from a perfect one."""
    return (score > 0.8) & (2 * (1.02 - score) < 1.02 - rival)


def find_disparity_range(left: Real[ArrayLike, "H W *C"], right: Real[ArrayLike, "H W *C"]) -> tuple[int, int]:
    """The `min_disparity` and `max_disparity` that cover a rectified pair, with a margin at both ends.

    Patches are matched along whole rows, so disparities of either sign and up to nearly the width are found. The range
    always includes 0. It is rounded, so that few sizes compile. It sets array shapes, so it cannot run under `jit`.
    """
    with jax.ensure_compile_time_eval():
        pair = np.stack([shrink(jnp.asarray(image)) for image in (left, right)])
    width = np.shape(left)[1]
    return range_of(sparse_disparities(pair, width), width)


def range_of(disparities: Float[np.ndarray, " N"], width: int) -> tuple[int, int]:
    """The range that these `sparse_disparities` need in images of this width."""
    if len(disparities) < _FEW_MATCHES:  # They say little about the rest of the scene.
        disparities = np.append(disparities, [0, width / 16])
    # Every match counts at the near end, where small objects are. At the far end a few are false: the strips at the
    # borders that only one camera sees match each other.
    far, near, margin = float(np.percentile(disparities, 1)), float(disparities.max()), 2 + width / 512
    return -_round_up(margin - 1.1 * far, 4), max(_round_up(1.1 * near + margin, 16), 16)


def _round_up(disparity: float, least_step: int) -> int:
    """To 0 or a multiple of `least_step`, and to one of at most four sizes in each octave."""
    step = max(least_step, 2 ** int(math.log2(max(disparity, 1))) // 4)
    return step * max(math.ceil(disparity / step), 0)
