"""Finding which disparities a pair needs, from a coarse match."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from jaxcorr import ops
from jaxcorr.classical.stereo import sgm_stereo
from jaxcorr.ops import Image

_HEIGHT, _WIDTH = 160, 256


def shrink(image: Image) -> Float[Array, "h w 1"]:
    """The grey copy that is matched. It has one size, so that the match compiles only once."""
    return ops.resize(ops.to_grey(image), (_HEIGHT, _WIDTH))


@jax.jit
def match(left: Float[Array, "h w 1"], right: Float[Array, "h w 1"]) -> tuple[Float[Array, "h w"], Bool[Array, "h w"]]:
    """The disparity of two of those, over half the width in both directions, and where it is trusted."""
    result = sgm_stereo(left, right, min_disparity=-_WIDTH // 2, max_disparity=_WIDTH // 2, speckle_size=20)
    return result.disparity, ops.remove_speckles(result.disparity, result.confidence > 0.3, max_size=20)


def _round_up(disparity: float) -> int:
    """To a multiple of 16, and from 128 on to one of four sizes in each octave."""
    step = max(16, 2 ** int(math.log2(max(disparity, 1))) // 4)
    return step * math.ceil(disparity / step)


def find_disparity_range(left: Real[ArrayLike, "H W *C"], right: Real[ArrayLike, "H W *C"]) -> tuple[int, int]:
    """The `min_disparity` and `max_disparity` that cover a rectified pair, with a margin.

    It matches copies of one fixed, small size over half the width in both directions. The range always includes 0,
    and reaches to either side of it only if the matches do. It is rounded, so that few sizes compile. Since the
    result sets array shapes, this cannot run under `jit`.
    """
    with jax.ensure_compile_time_eval():
        disparity, trusted = match(shrink(jnp.asarray(left)), shrink(jnp.asarray(right)))
    return range_of(disparity, trusted, np.shape(left)[1])


def range_of(disparity: Float[Array, "h w"], trusted: Bool[Array, "h w"], width: int) -> tuple[int, int]:
    """The range that a `match` needs in images of this width."""
    matches = np.asarray(disparity)[np.asarray(trusted)]
    if not matches.size:
        return 0, 16

    def reach(signed: np.ndarray) -> int:
        # The strips at the borders that only one camera sees tend to match each other, with the wrong sign.
        if (signed > 1).mean() < 0.01:
            return 0
        return _round_up((1.1 * float(np.percentile(signed, 99.95)) + 2) * width / _WIDTH)

    low, high = -reach(-matches), reach(matches)
    return low, high or max(16, _round_up(3 * width / _WIDTH))
