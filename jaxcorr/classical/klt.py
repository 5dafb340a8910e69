"""The Kanade-Lucas-Tomasi tracker: points from one image to the next, and tracks through a clip."""

import functools
from typing import Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxcorr import ops
from jaxcorr.classical.alignment import Template, Warp, lay_out
from jaxcorr.classical.corners import Detector, Points, find_corners
from jaxcorr.geometry.cameras import matmul
from jaxcorr.ops import Image, Scalar, batched
from jaxcorr.ops.filters import window_radius

Motion: TypeAlias = Literal["translation", "affine"]

_BLUR = 0.66  # Of the reduced levels, in pixels. Slopes then hold over a longer step.
_CUT = 0.1  # If a smaller share of the tracks survives a frame, it shows another scene, and they match by chance.


def _reduced_window(window: int) -> int:
    """A reduced level only has to come near, so its window is smaller."""
    return 3 * window // 4 | 1


class _Pyramid:
    """An image, and its reductions that hold a window. Those share a sheet, so one compiled loop serves them all."""

    def __init__(self, image: Image, window: int, levels: int | None) -> None:
        grey = ops.to_grey(image).astype(jnp.float32)
        most = max((min(grey.shape[:2]) // _reduced_window(window)).bit_length(), 1)
        full, *reduced = ops.pyramid(grey, min(levels or most, most))
        self.full, self.reductions = lay_out([full], window)(0), len(reduced)
        self.reduced = lay_out([ops.gaussian_filter(level, _BLUR) for level in reduced] or [full], window)


def _follow(
    first: _Pyramid, second: _Pyramid, point: Float[Array, "2"], *, window: int, iterations: int, affine: bool
) -> tuple[Float[Array, "2"], Float[Array, ""]]:
    """Where one point goes, coarse to fine, and how alike its two windows are."""
    still = Warp(jnp.zeros(2, point.dtype), jnp.zeros((2, 2), point.dtype))
    small = _reduced_window(window)

    def descend(warp: Warp, level: Int[Array, ""]) -> tuple[Warp, None]:
        """On a reduced level, a window covers too many objects to have one deformation."""
        plane = first.reduced(level)
        scale = plane.size / first.full.size
        template = Template(plane, (point + 0.5) * scale - 0.5, small, small / 2.5, affine=False)
        warp = template.align(second.reduced(level), warp._replace(shift=warp.shift * scale), max(iterations - 1, 1))
        return warp._replace(shift=warp.shift / scale), None

    warp, _ = lax.scan(descend, still, jnp.arange(first.reductions), reverse=True)
    template = Template(first.full, point, window, window / 4, affine)
    # On the reduced levels, a large object that passes by drags the still background along.
    dragged = template.mismatch(second.full, still) < template.mismatch(second.full, warp)
    warp = warp._replace(shift=jnp.where(dragged, 0, warp.shift))
    # A deformation has more to learn than a shift that the reduced levels have nearly found.
    warp = template.align(second.full, warp, 2 * iterations if affine else iterations)
    moved = point + warp.shift + matmul(warp.deformation, point - template.centre)
    return moved, template.similarity(second.full, warp)


@batched
def track_points(
    image1: Image,
    image2: Image,
    points: Float[Array, "N 2"],
    *,
    motion: Motion = "translation",
    window: int = 15,
    levels: int | None = None,
    iterations: int = 4,
    min_similarity: Scalar = 0.8,
    tolerance: Scalar | None = 1.0,
) -> Points:
    """Finds where points of the first image are in the second, by aligning a window around each, coarse to fine.

    Args:
        image1: Grey or RGB.
        image2: The next frame. It may be somewhat brighter or darker.
        points: `(x, y)` in the first image.
        motion: "affine" also lets the windows turn, grow and shear.
        window: The window's side, which is odd and at least 3.
        levels: The most levels of the pyramid; by default all that the size allows. Each doubles the reach.
        iterations: Gauss-Newton steps at the full size, or twice as many if affine. Reduced levels take one less.
        min_similarity: The least normalised correlation of a point's two windows.
        tolerance: How near to its start, in pixels, a point must come when it is tracked back. None leaves that
            check out, and halves the work.

    Returns:
        The new positions. They are valid where the point is in both frames and passes both checks.

    References:
        Tomasi and Kanade, "Detection and Tracking of Point Features", CMU-CS-91-132, 1991.
        Baker and Matthews, "Lucas-Kanade 20 Years On: A Unifying Framework", IJCV 2004.
        Kalal et al., "Forward-Backward Error: Automatic Detection of Tracking Failures", ICPR 2010.

    Examples:
        >>> image = jnp.zeros((24, 24)).at[10:, 10:].set(1)
        >>> moved = track_points(image, jnp.zeros((24, 24)).at[9:, 12:].set(1), jnp.array([[10.0, 10.0]]), levels=2)
        >>> moved.positions.round(1).tolist(), moved.valid.tolist()
        ([[12.0, 9.0]], [True])
    """
    if motion not in ("translation", "affine"):
        raise ValueError(f"The motion must be 'translation' or 'affine', got {motion!r}.")
    if window_radius(window) < 1 or iterations < 1 or (levels is not None and levels < 1):
        raise ValueError(
            f"Need a window of at least 3, and at least 1 level and iteration; got {window}, {levels} and {iterations}."
        )
    first, second = (_Pyramid(image, window, levels) for image in (image1, image2))
    follow = functools.partial(_follow, window=window, iterations=iterations, affine=motion == "affine")

    valid = ops.inside(points, *image1.shape[:2])
    points = jnp.where(valid[:, None], points, 0).astype(jnp.float32)
    moved, similarity = jax.vmap(functools.partial(follow, first, second))(points)
    valid &= ops.inside(moved, *image1.shape[:2]) & (similarity >= min_similarity)
    if tolerance is not None:
        returned, _ = jax.vmap(functools.partial(follow, second, first))(moved)
        valid &= ((returned - points) ** 2).sum(axis=-1) <= tolerance**2
    return Points(moved, valid)


class Tracks(NamedTuple):
    """A fixed number of slots, each of which holds one track or is free.

    Attributes:
        positions: `(x, y)` in the latest frame.
        valid: Whether the slot holds a track.
        ids: The track's number, from 0 in the order of their starts. No other track ever gets it. -1 in a free slot.
        started: How many tracks there have been.
        age: How many frames ago corners were last looked for.
    """

    positions: Float[Array, "N 2"]
    valid: Bool[Array, " N"]
    ids: Int[Array, " N"]
    started: Int[Array, ""]
    age: Int[Array, ""]


def empty_tracks(slots: int = 500) -> Tracks:
    """Free slots, which `update_tracks` fills from its second image."""
    if slots < 1:
        raise ValueError(f"Need at least 1 slot, got {slots}.")
    zero = jnp.zeros((), jnp.int32)
    return Tracks(
        jnp.zeros((slots, 2), jnp.float32), jnp.zeros(slots, bool), jnp.full(slots, -1, jnp.int32), zero, zero
    )


def _fill(tracks: Tracks, corners: Points) -> Tracks:
    """Gives the k-th free slot the k-th corner."""
    rank = jnp.cumsum(~tracks.valid, dtype=jnp.int32) - 1
    new = ~tracks.valid & corners.valid[rank]
    positions = jnp.where(new[:, None], corners.positions[rank], tracks.positions)
    ids = jnp.where(new, tracks.started + rank, tracks.ids)
    return Tracks(positions, tracks.valid | new, ids, tracks.started + new.sum(dtype=jnp.int32), 0 * tracks.age)


@batched
def update_tracks(
    tracks: Tracks,
    image1: Image,
    image2: Image,
    *,
    detect_every: int = 5,
    detector: Detector = "shi-tomasi",
    spacing: int = 7,
    quality: Scalar = 0.01,
    motion: Motion = "translation",
    window: int = 15,
    levels: int | None = None,
    iterations: int = 4,
    min_similarity: Scalar = 0.8,
    tolerance: Scalar | None = 1.0,
) -> Tracks:
    """One frame of the tracker: moves the tracks, ends those that fail, and starts new ones in the free slots.

    A frame that ends over nine in ten tracks is taken for a cut, and ends them all. The options that are not listed
    here are those of `find_corners` and `track_points`.

    Args:
        tracks: As they are in `image1`. For a clip's first frame, pass `empty_tracks` and that frame twice.
        image1: The last frame.
        image2: The new one.
        detect_every: The frames from one search for corners to the next. It comes at once if half the tracks end.

    References:
        Shi and Tomasi, "Good Features to Track", CVPR 1994.
    """
    if detect_every < 1:
        raise ValueError(f"detect_every must be at least 1, got {detect_every}.")
    positions, valid = track_points(
        image1,
        image2,
        tracks.positions,
        motion=motion,
        window=window,
        levels=levels,
        iterations=iterations,
        min_similarity=min_similarity,
        tolerance=tolerance,
    )
    valid &= tracks.valid
    before = tracks.valid.sum()
    valid &= valid.sum() >= _CUT * before
    tracks = Tracks(positions * valid[:, None], valid, jnp.where(valid, tracks.ids, -1), tracks.started, tracks.age + 1)

    def detect() -> Tracks:
        taken = jnp.where(valid[:, None], positions, -1)
        return _fill(
            tracks, find_corners(image2, len(valid), detector=detector, spacing=spacing, quality=quality, avoid=taken)
        )

    return lax.cond((tracks.age >= detect_every) | (2 * valid.sum() <= before), detect, lambda: tracks)
