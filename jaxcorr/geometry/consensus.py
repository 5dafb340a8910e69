"""RANSAC: fitting a model to data of which many are wrong."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

Model = TypeVar("Model")

_JUDGES = 1024  # So many rows score each trial.
_FINALISTS = 4
_REFITS = 6


def ransac(
    fit: Callable[[Float[Array, "_ K"], Float[Array, " _"]], Model],
    distance: Callable[[Model, Float[Array, "_ K"]], Float[Array, " _"]],
    data: Float[Array, "N K"],
    valid: Bool[Array, " N"],
    key: PRNGKeyArray | None = None,
    *,
    size: int,
    threshold: float | Float[Array, ""],
    trials: int = 512,
) -> tuple[Model, Bool[Array, " N"]]:
    """Fits models to random small samples, and refits the best few to the rows that agree with them.

    Args:
        fit: From rows and their weights to a model, which is any pytree. Weights may all be zero.
        distance: Of each row from a model. NaN counts as far.
        data: One row for each observation.
        valid: The rows to use. The others may hold anything, and so may be the padding of a fixed shape.
        key: For the samples. By default it is always the same.
        size: How many rows decide a model.
        threshold: The largest distance of an inlier.
        trials: How many samples are drawn.

    Returns:
        The model with the lowest sum of squared distances, each cut off at the threshold; and its inliers. With fewer
        than `size` valid rows there are none. Neither has a gradient.

    References:
        Fischler and Bolles, "Random Sample Consensus", Communications of the ACM, 1981.
        Chum, Matas and Kittler, "Locally Optimized RANSAC", DAGM 2003.

    Examples:
        >>> mean = lambda rows, weights: weights @ rows[:, 0] / weights.sum()
        >>> distance = lambda centre, rows: jnp.abs(rows[:, 0] - centre)
        >>> data = jnp.array([[5.0], [90.0], [5.0], [-40.0], [5.0]])
        >>> float(ransac(mean, distance, data, jnp.ones(5, bool), size=1, threshold=1.0)[0])
        5.0
    """
    if min(len(data), size, trials) < 1:
        raise ValueError(f"RANSAC needs rows, a sample size and trials, got {len(data)}, {size} and {trials}.")
    valid &= jnp.isfinite(data).all(axis=1)
    data, count = lax.stop_gradient(jnp.where(valid[:, None], data, 0)), valid.sum()
    usable = jnp.nonzero(valid, size=len(valid))[0]
    draws = jax.random.randint(jax.random.key(0) if key is None else key, (trials, size), 0, count)
    judges = data[usable[((jnp.arange(_JUDGES) + 0.5) / _JUDGES * count).astype(int)]]

    def misfit(model: Model, rows: Float[Array, "_ K"]) -> Float[Array, " _"]:
        return jnp.fmin((distance(model, rows) / threshold) ** 2, 1)

    def improve(model: Model) -> tuple[Model, Float[Array, ""]]:
        def refit(model: Model, _: None) -> tuple[Model, None]:
            own = misfit(model, data)
            new = fit(data, valid * (1 - own) ** 2)  # Tukey's weights.
            better = (valid * misfit(new, data)).sum() <= (valid * own).sum()
            return jax.tree.map(lambda a, b: jnp.where(better, a, b), new, model), None

        model = lax.scan(refit, model, length=_REFITS)[0]
        return model, (valid * misfit(model, data)).sum()

    models = jax.vmap(fit, (0, None))(data[usable[draws]], jnp.ones(size, data.dtype))
    finalists = lax.top_k(-jax.vmap(misfit, (0, None))(models, judges).sum(axis=1), min(_FINALISTS, trials))[1]
    models, costs = lax.map(improve, jax.tree.map(lambda leaf: leaf[finalists], models))
    best = lax.stop_gradient(jax.tree.map(lambda leaf: leaf[costs.argmin()], models))
    return best, valid & (misfit(best, data) < 1) & (count >= size)
