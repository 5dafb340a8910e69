"""Each pixel's nearest seeds, by a distance that grows across the image's edges."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.loops import at_once

UNREACHED = 1e30


def nearest_seeds(
    seeds: Bool[Array, "K H W"], across: Float[Array, "H W"], down: Float[Array, "H W"], rounds: int = 2
) -> tuple[Float[Array, "K H W"], Int[Array, "K H W"]]:
    """For each of `K` sets of seeds, every pixel's distance to the nearest, and that one's flat index.

    Args:
        seeds: With none in a set, its distances are `UNREACHED`.
        across: The length of the step between each pixel and the one to its left.
        down: The same for the one above.
        rounds: Each lets paths run along a row and then along a column once more.

    References:
        Toivanen, "New Geodesic Distance Transforms for Gray-Scale Images", Pattern Recognition Letters 17, 1996.

    Examples:
        >>> seeds, steps = jnp.array([[[True, False, False, True]]]), jnp.array([[0.0, 9, 1, 1]])
        >>> [each.ravel().tolist() for each in nearest_seeds(seeds, steps, steps)]
        [[0.0, 2.0, 1.0, 0.0], [0, 3, 3, 3]]
    """

    def along_first_axis(lines: tuple[Array, Array], steps: Float[Array, "N M"]) -> tuple[Array, Array]:
        def advance(last: tuple[Array, Array], line: tuple[tuple[Array, Array], Array]) -> tuple[tuple, tuple]:
            (distance, index), step = materialize(line)
            best = materialize(
                (jnp.minimum(last[0] + step, distance), jnp.where(last[0] + step < distance, last[1], index))
            )
            return best, best

        for reverse, lengths in ((False, steps), (True, jnp.roll(steps, -1, axis=0))):
            nothing = jnp.full_like(lines[0][0], UNREACHED), lines[1][0]
            lines = lax.scan(advance, nothing, (lines, lengths[..., None]), reverse=reverse, unroll=at_once(8))[1]
        return lines

    def turn(lines: tuple[Array, Array]) -> tuple[Array, Array]:
        return materialize((lines[0].swapaxes(0, 1), lines[1].swapaxes(0, 1)))

    def sweep(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return along_first_axis(turn(along_first_axis(turn(state), across.T)), down)

    # With the sets last, turning the image moves whole vectors.
    start = jnp.where(jnp.moveaxis(seeds, 0, -1), 0, UNREACHED).astype(across.dtype)
    own = jnp.broadcast_to(jnp.arange(across.size).reshape(*across.shape, 1), start.shape)
    distance, index = lax.fori_loop(0, rounds, sweep, (start, own))
    return materialize((jnp.moveaxis(distance, -1, 0), jnp.moveaxis(index, -1, 0)))


def nearest_several(
    seeds: Bool[Array, "H W"], across: Float[Array, "H W"], down: Float[Array, "H W"], count: int
) -> tuple[Float[Array, "K H W"], Int[Array, "K H W"]]:
    """About the `count` nearest seeds, in no order: they are dealt into that many sets, and each gives its nearest.

    The very nearest is always among them, and so are all if there are no more than `count`.
    """
    order = np.random.default_rng(0).permutation(seeds.size).astype(np.int32)  # A regular deal would make stripes.
    dealt = jnp.cumsum(seeds.ravel()[order])[np.argsort(order)].reshape(seeds.shape) % count
    return nearest_seeds(seeds & (dealt == jnp.arange(count)[:, None, None]), across, down)
