"""Loopy belief propagation on the 4-connected grid."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Real

from jaxcorr.classical.pairwise import Truncated, lowest, through_matrix, through_truncated
from jaxcorr.ops import Scalar, batched
from jaxcorr.ops.barrier import materialize
from jaxcorr.ops.batching import is_concrete

Messages = Float[Array, "D 4 H W"]
"""What each pixel has received from the left, from above, from the right and from below."""


def _terms(pairwise: Real[ArrayLike, "... D D"] | Truncated) -> tuple[Array | None, ...]:
    """The matrix, the slope and the cap, of which either the first or the other two are None."""
    if not isinstance(pairwise, Truncated):
        return jnp.asarray(pairwise), None, None
    if not all((np.asarray(value) >= 0).all() for value in pairwise if is_concrete(value)):
        raise ValueError(f"The slope and the cap must not be negative or NaN, got {pairwise}.")
    return None, *map(jnp.asarray, pairwise)


def belief_propagation(
    unary: Real[ArrayLike, "*B H W D"],
    pairwise: Real[ArrayLike, "... D D"] | Truncated,
    iterations: int = 8,
    temperature: Real[ArrayLike, ""] = 0.0,
    *,
    weights: Float[ArrayLike, "... H W 2"] | None = None,
    levels: int = 1,
) -> Float[Array, "... H W D"]:
    """Approaches, for each pixel and label, the lowest `labelling_energy` of any labelling that has that label there.

    In each iteration, all pixels send to their four neighbours at once. Messages start at 0, and each is lowered until
    its minimum is 0. On a single row or column, the result is exact up to a constant once they have crossed it.

    Args:
        unary: The cost of each label.
        pairwise: A `Truncated` term; or any matrix, whose first index is the label of the left or upper pixel.
        iterations: For each level.
        temperature: 0 is min-sum. Above 0, minima are smooth, and `softmax(-beliefs / temperature)` are the marginals
            of sum-product.
        weights: Factors for the pairwise term of each pixel's links to the right and down.
        levels: Start on grids that are halved `levels - 1` times, where messages travel fast.

    Returns:
        The beliefs: the unary costs plus the messages. Differentiable in the costs, the term and the weights.

    References:
        Felzenszwalb and Huttenlocher, "Efficient Belief Propagation for Early Vision", IJCV 2006.

    Examples:
        >>> unary = jnp.array([[[0.0, 3.0], [1.0, 0.0], [0.0, 3.0]]])  # The middle pixel prefers label 1, weakly.
        >>> belief_propagation(unary, Truncated.potts(2.0)).argmin(axis=-1).tolist()
        [[0, 0, 0]]
    """
    if (
        iterations < 0
        or not 1 <= levels <= 16
        or (is_concrete(temperature) and not np.all(np.asarray(temperature) >= 0))
    ):
        raise ValueError(
            f"Need iterations and temperature from 0, and 1 to 16 levels: {iterations}, {temperature} and {levels}."
        )
    soft = None if is_concrete(temperature) and np.all(temperature == 0) else jnp.asarray(temperature)
    links = None if weights is None else jnp.asarray(weights)
    return _propagate(jnp.asarray(unary), *_terms(pairwise), links, soft, iterations, levels)  # pyright: ignore


@batched
def _propagate(
    unary: Float[Array, "H W D"],
    matrix: Float[Array, "D D"] | None,
    slope: Scalar | None,
    cap: Scalar | None,
    weights: Float[Array, "H W 2"] | None,
    temperature: Scalar | None,
    iterations: int,
    levels: int,
) -> Float[Array, "H W D"]:
    # Labels go first, so that every operation over them runs on whole images.
    costs = materialize(jnp.moveaxis(unary, -1, 0).astype(jnp.promote_types(unary.dtype, jnp.float32)))
    links = jnp.ones((2, *costs.shape[1:])) if weights is None else jnp.moveaxis(weights, -1, 0)
    pyramid = [(costs, links.astype(costs.dtype))]
    for _ in range(levels - 1):
        pyramid.append(_coarser(*pyramid[-1]))
    if temperature is not None:  # A traced 0 cannot choose the hard form.
        temperature = jnp.maximum(temperature, 1e-6)

    def send(offers: Messages, links: Float[Array, "4 H W"]) -> Messages:
        if matrix is not None:
            halves = ((offers[:, :2], matrix, links[:2]), (offers[:, 2:], matrix.T, links[2:]))
            return jnp.concatenate([through_matrix(*half, temperature) for half in halves], axis=1)
        assert slope is not None and cap is not None
        return through_truncated(offers, Truncated(slope, cap), links, temperature)

    received = jnp.zeros((len(costs), 4, *pyramid[-1][0].shape[1:]), costs.dtype)
    for level, (own, links) in enumerate(reversed(pyramid)):
        if level:
            received = received.repeat(2, axis=2).repeat(2, axis=3)[..., : own.shape[1], : own.shape[2]]
        outward = jnp.stack([*links, jnp.roll(links[0], 1, axis=1), jnp.roll(links[1], 1, axis=0)])

        def exchange(_: Array, received: Messages, own: Array = own, outward: Array = outward) -> Messages:
            # A neighbour is offered all that a pixel knows, but for what it has said itself.
            sent = send(materialize(_beliefs(own, received)[:, None] - jnp.roll(received, 2, axis=1)), outward)
            return _deliver(materialize(sent - lowest(sent, None)))

        received = lax.fori_loop(0, iterations, jax.checkpoint(exchange, prevent_cse=False), received)
    return jnp.moveaxis(_beliefs(costs, received), 0, -1)


def _beliefs(costs: Float[Array, "D H W"], received: Messages) -> Float[Array, "D H W"]:
    return materialize(sum(jnp.unstack(received, axis=1), costs))


def _deliver(sent: Messages) -> Messages:
    """Moves the messages one pixel to the right, down, to the left and up."""
    steps = ((0, 1), (1, 0), (0, -1), (-1, 0))
    margins = ([(0, 0, 0), (dy, -dy, 0), (dx, -dx, 0)] for dy, dx in steps)
    return jnp.stack([lax.pad(sent[:, i], sent.dtype.type(0), margin) for i, margin in enumerate(margins)], axis=1)


def _coarser(costs: Float[Array, "D H W"], links: Float[Array, "2 H W"]) -> tuple[Array, Array]:
    """A block of 2x2 pixels has the sum of their costs, and the mean of the links that leave it."""
    margins = ((0, 0), (0, costs.shape[1] % 2), (0, costs.shape[2] % 2))
    costs, (right, down) = jnp.pad(costs, margins), jnp.pad(links, margins, mode="edge")
    columns = costs[:, ::2] + costs[:, 1::2]
    leaving = [right[::2, 1::2] + right[1::2, 1::2], down[1::2, ::2] + down[1::2, 1::2]]
    return columns[..., ::2] + columns[..., 1::2], jnp.stack(leaving) / 2


def labelling_energy(
    labels: Int[ArrayLike, "*B H W"],
    unary: Real[ArrayLike, "*B H W D"],
    pairwise: Real[ArrayLike, "D D"] | Truncated,
    *,
    weights: Float[ArrayLike, "... H W 2"] | None = None,
) -> Float[Array, "..."]:
    """What `belief_propagation` minimises: the labels' own costs, and the pairwise term of every link.

    Examples:
        >>> float(labelling_energy(jnp.array([[0, 1]]), jnp.ones((1, 2, 2)), Truncated.potts(5.0)))
        7.0
    """
    labels, unary = jnp.asarray(labels), jnp.asarray(unary)
    matrix = pairwise.matrix(unary.shape[-1]) if isinstance(pairwise, Truncated) else jnp.asarray(pairwise)
    return _energy(
        labels, unary, matrix, jnp.ones((*unary.shape[-3:-1], 2)) if weights is None else jnp.asarray(weights)
    )


@batched
def _energy(
    labels: Int[Array, "H W"], unary: Float[Array, "H W D"], matrix: Float[Array, "D D"], weights: Float[Array, "H W 2"]
) -> Float[Array, ""]:
    across = weights[:, :-1, 0] * matrix[labels[:, :-1], labels[:, 1:]]
    down = weights[:-1, :, 1] * matrix[labels[:-1], labels[1:]]
    return jnp.take_along_axis(unary, labels[..., None], axis=-1).sum() + across.sum() + down.sum()
