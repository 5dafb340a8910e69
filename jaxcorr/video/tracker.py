"""The KLT tracker over a stream of frames."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jaxcorr import ops
from jaxcorr.classical.klt import Tracks, empty_tracks, update_tracks
from jaxcorr.registry.inputs import check_image, check_pair, to_common_form


class FrameTracks(NamedTuple):
    """The tracks that one frame shows, in the order of their ids, and their `(x, y)` in it."""

    ids: Int[np.ndarray, " N"]
    positions: Float[np.ndarray, "N 2"]


class Tracker:
    """Follows corners through frames that it is given one at a time. It keeps only two, and compiles once.

    Args:
        slots: The most tracks at a time.
        options: Those of `jaxcorr.classical.update_tracks`.
    """

    def __init__(self, slots: int = 500, **options: Any) -> None:
        self.tracks, self.options = empty_tracks(slots), options
        self._first: jax.Array | None = None
        self._last: jax.Array | None = None

    def __call__(self, frame: ArrayLike) -> FrameTracks:
        """Takes the next frame: grey or RGB, of uint8, uint16 or floats in 0..1."""
        last, image = self._last, self.skip(frame)
        self.tracks = update_tracks(self.tracks, image if last is None else last, image, **self.options)
        # Reading the result also waits for it, after which the caller may reuse the frame's memory.
        return visible_tracks(self.tracks)

    def skip(self, frame: ArrayLike) -> Float[jax.Array, "H W 1"]:
        """Takes a frame whose `tracks` the caller has from an earlier run, and returns its luma."""
        checked = check_image(frame, "The frame")
        self._first = jnp.array(checked) if self._first is None else self._first
        image = _grey(self._first, checked)
        if self._last is not None and self._last.shape != image.shape:
            check_pair(self._last, image, ("The last frame", "this one"))
        self._last = image
        return image


def visible_tracks(tracks: Tracks) -> FrameTracks:
    """Those in the occupied slots."""
    positions, valid, ids = jax.device_get(tracks[:3])
    order = np.argsort(ids[valid])
    return FrameTracks(ids[valid][order], positions[valid][order])


@jax.jit
def _grey(first: jax.Array, image: jax.Array) -> jax.Array:
    """The `first` frame decides how the bands are mixed, so that all frames mix them alike."""
    return ops.to_grey(to_common_form(first, image, every_band=True)[1])
