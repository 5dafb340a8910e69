"""The linear system at the heart of variational flow, solved by red-black over-relaxation."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcorr.classical.constancy import MotionTensor
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.loops import at_once

_OVERSHOOT = 1.8


def relax(
    flow: Float[Array, "2 H W"],
    tensor: MotionTensor,
    links: Float[Array, "2 H W"],
    sweeps: int,
    damping: float,
    implicit: bool = False,
) -> Float[Array, "2 H W"]:
    """Approaches the change `d` of a flow `w` that minimises

        Σ tensor(d) + damping |d|² + right |(w + d)(x + 1, y) - (w + d)|² + down |(w + d)(x, y + 1) - (w + d)|².

    Each sweep solves the 2x2 system of every "red" pixel of a chessboard, given its neighbours, and then of every
    "black" one. With an odd width, red and black are simply the even and the odd elements of the flattened image. So
    each colour is a dense vector, and its neighbours are four slices of the other's.

    Args:
        flow: Where the data term was linearised. The height must be even, and the width odd.
        tensor: The data term.
        links: The weights `right` and `down` of each pixel's links to its neighbours; zero where there is none.
        sweeps: How many.
        damping: Above 0. It decides the pixels that neither data nor links decide.
        implicit: Differentiate the solution of the system, and not the sweeps.
    """
    _, height, width = flow.shape
    if height % 2 or not width % 2:
        raise ValueError(f"relax needs an even height and an odd width, got {height} and {width}.")
    # A link is stored at its left or upper end.
    steps = ((0, 1), (0, -1), (1, width), (1, -width))

    links = materialize(links).reshape(2, -1)
    link_at, tensor = _shifter(links, width), MotionTensor(*(entry.ravel() for entry in tensor))
    ties = [(step, link_at(min(step, 0))[axis]) for axis, step in steps]

    def pull(field: Float[Array, "2 N"]) -> Float[Array, "2 N"]:
        """Of its neighbours on each pixel."""
        field_at = _shifter(field, width)
        return sum((link * (field_at(step) - field) for step, link in ties), jnp.zeros(()))

    inverse, paired_at = tensor.inverse(sum((link for _, link in ties), damping)), _shifter(_by_colour(links), width)

    def solve(force: Float[Array, "2 N"]) -> Float[Array, "2 N"]:
        system = _by_colour(jnp.stack([*inverse, *force]))

        def update(own: Float[Array, "2 n"], other: Float[Array, "2 n"], colour: int) -> Float[Array, "2 n"]:
            inverse, (u, v) = system[colour, :3], system[colour, 3:]
            other_at = _shifter(other, width)
            for axis, step in steps:
                offset = (colour + step) // 2
                link = paired_at(0)[colour, axis] if step > 0 else paired_at(offset)[1 - colour, axis]
                u, v = u + link * other_at(offset)[0], v + link * other_at(offset)[1]
            return materialize(own + _OVERSHOOT * (inverse[:2] * u + inverse[1:] * v - own))

        def sweep(_: Array, change: tuple[Array, Array]) -> tuple[Array, Array]:
            red = update(change[0], change[1], 0)
            return red, update(change[1], red, 1)

        zero = jnp.zeros((2, system.shape[-1]), system.dtype)
        colours = lax.fori_loop(0, sweeps, sweep, (zero, zero), unroll=at_once(6))
        return materialize(jnp.stack(colours, axis=-1)).reshape(2, -1)

    def multiply(change: Float[Array, "2 N"]) -> Float[Array, "2 N"]:
        u, v = change
        return (
            jnp.stack([tensor.xx * u + tensor.xy * v, tensor.xy * u + tensor.yy * v]) + damping * change - pull(change)
        )

    force = pull(flow.reshape(2, -1)) - jnp.stack([tensor.xt, tensor.yt])
    # The matrix is symmetric, so the adjoint system is the same one, with the incoming gradient as its force.
    change = (
        lax.custom_linear_solve(multiply, force, lambda _, b: solve(b), symmetric=True) if implicit else solve(force)
    )
    return change.reshape(flow.shape)


def _by_colour(vectors: Float[Array, "K N"]) -> Float[Array, "2 K n"]:
    """The even elements of each vector, and the odd ones."""
    return materialize(jnp.moveaxis(materialize(vectors).reshape(len(vectors), -1, 2), -1, 0))


def _shifter(vectors: Float[Array, "*B N"], reach: int) -> Callable[[int], Float[Array, "*B N"]]:
    """A function that gives every element's neighbour at an offset of up to `reach`; zero past the ends."""
    padded = materialize(jnp.pad(vectors, [(0, 0)] * (vectors.ndim - 1) + [(reach, reach)]))
    return lambda offset: padded[..., reach + offset : reach + offset + vectors.shape[-1]]
