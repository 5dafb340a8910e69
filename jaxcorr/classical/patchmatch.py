"""PatchMatch: start at random, take what works for a neighbour, and search at random around what one has.

It needs only a cost for each pixel's hypothesis, so the same search finds 2D matches, slanted planes of disparity, and
depths with normals. The paper visits the pixels one by one. Here all move at once, and look at far neighbours too, so
that a good hypothesis still spreads quickly.

References:
    Barnes et al., "PatchMatch: A Randomized Correspondence Algorithm for Structural Image Editing", SIGGRAPH 2009.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

from jaxcorr.ops.barrier import materialize

Hypotheses: TypeAlias = Real[Array, "K H W"]
"""One for each pixel, as `K` numbers."""


def patchmatch(
    cost: Callable[[Hypotheses], Real[Array, "H W"]],
    perturb: Callable[[PRNGKeyArray, Hypotheses, Float[Array, ""]], Hypotheses],
    start: Hypotheses,
    key: PRNGKeyArray,
    *,
    jumps: Sequence[Sequence[int]] = ((4, 1),) * 4,
    scales: Sequence[Sequence[float]] = ((1, 0.5, 0.25, 0.125),) * 4,
    adopt: Callable[[Hypotheses, Int[Array, "H W"], Int[Array, "H W"]], Hypotheses] | None = None,
) -> tuple[Hypotheses, Real[Array, "H W"]]:
    """Improves each pixel's hypothesis by rounds of propagation and random search. No pixel's cost ever rises.

    Args:
        cost: Of each pixel's own hypothesis. It is compiled once. A hypothesis whose cost is NaN is never taken.
        perturb: From a key, the best so far and a scale, to random ones near them.
        start: Random ones, or the result of a coarser level.
        key: For `perturb`.
        jumps: For each round, the distances at which the neighbours in all four directions are tried.
        scales: For each round, those of its random search.
        adopt: Restates the hypotheses of neighbours at `(x + dx, y + dy)` for the pixels at `(x, y)`, given `dx` and
            `dy`. By default they hold as they are.

    Returns:
        The best hypotheses, and their costs. They have no gradient.

    Examples:
        >>> cost = lambda guess: jnp.abs(guess[0] - 7)
        >>> perturb = lambda key, best, scale: best + 8 * scale * jax.random.normal(key, best.shape)
        >>> best, _ = patchmatch(cost, perturb, jnp.zeros((1, 8, 8)), jax.random.key(0))
        >>> set(best.round().ravel().tolist())
        {7.0}
    """
    (_, height, width), start = start.shape, lax.stop_gradient(start)
    # A trial is a step to a neighbour or a scale. The first is a step of zero, which scores the start.
    trials = [(0, 0, 0.0)]
    for distances, sizes in zip(jumps, scales, strict=True):
        trials += [(far * dx, far * dy, 0.0) for far in distances for dx, dy in ((-1, 0), (0, -1), (1, 0), (0, 1))]
        trials += [(0, 0, scale) for scale in sizes]
    steps, amounts = np.array(trials)[:, :2].astype(np.int32), np.array(trials, np.float32)[:, 2]

    def from_neighbour(best: Hypotheses, step: Int[Array, "2"]) -> Hypotheses:
        x, y = jnp.arange(width), jnp.arange(height)
        columns, rows = (x + step[0]).clip(0, width - 1), (y + step[1]).clip(0, height - 1)
        theirs = materialize(best.take(rows, axis=1, mode="clip")).take(columns, axis=2, mode="clip")
        return theirs if adopt is None else adopt(theirs, *jnp.meshgrid(columns - x, rows - y))

    def attempt(state: tuple[Array, Array], trial: tuple) -> tuple[tuple[Array, Array], None]:
        (best, lowest), (step, scale, own_key) = state, trial
        candidate = lax.cond(scale > 0, lambda: perturb(own_key, best, scale), lambda: from_neighbour(best, step))
        costs = materialize(lax.stop_gradient(cost(materialize(lax.stop_gradient(candidate)))))
        return (lax.stop_gradient(jnp.where(costs < lowest, candidate, best)), jnp.fmin(costs, lowest)), None

    kind = jax.eval_shape(cost, start).dtype
    worst = jnp.full((height, width), jnp.inf if jnp.issubdtype(kind, jnp.floating) else jnp.iinfo(kind).max, kind)
    return lax.scan(attempt, (start, worst), (steps, amounts, jax.random.split(key, len(trials))))[0]
