"""Scores the features of a `learned-sgm` that was trained with `through_sgm=false`, with SGM added afterwards.

    python -m experiments.benchmarks.sgm_afterwards WEIGHTS DATA

`DATA` is the samples' `data` folder. The penalties are searched on the validation scenes of the recipe.
"""

import functools
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxcorr
from experiments.benchmarks import accuracy
from jaxcorr import classical, ops
from jaxcorr.data import Sample, middlebury_training
from jaxcorr.evaluate import score


@jax.jit
def _smooth(cost: jax.Array, left: jax.Array, p1: float, p2: float, contrast: float) -> jax.Array:
    """The network's own last steps, with the penalties of `sgm` in place of learned ones."""
    jumps = p1 + p2 * classical.edge_weights(ops.standard_grey(left), contrast)
    total = classical.semi_global_matching(cost, p1, jumps)
    return classical.mend_disparity(
        total - total.min(axis=-1, keepdims=True), ops.winner_take_all(total), ops.to_float(left)
    )[0]


def main(weights: str, data: str) -> None:
    """Prints the penalties, and the scores of `accuracy`."""
    estimator = jaxcorr.load("learned-sgm", weights=weights)

    @functools.partial(jax.jit, static_argnames="labels")
    def raw_cost(left: Any, right: Any, labels: int) -> jax.Array:
        pair = ops.to_float(left), ops.to_float(right)
        return estimator.model.apply(estimator.variables, *pair, max_disparity=labels, keep_all=True).extras["raw_cost"]

    held_out = []
    for sample in middlebury_training(Path(data, "stereo"))[1].samples:
        left, right, truth, known = (array[:368, :408] for array in (*sample.inputs(), *sample.truth()))  # One size.
        held_out.append((raw_cost(left, right, 80), left, truth, known))

    @functools.cache
    def error(powers: tuple[float, ...]) -> float:
        found = (_smooth(cost, left, *2.0 ** np.array(powers)) for cost, left, *_ in held_out)
        return float(
            np.mean([np.mean(abs(d - truth)[known] > 1) for d, (*_, truth, known) in zip(found, held_out, strict=True)])
        )

    best, last = (4.0, 6.0, -3.0), None
    while best != last:
        last, best = best, min([best, *map(tuple, best + np.vstack([np.eye(3), -np.eye(3)]))], key=error)
    print(f"p1, p2 and contrast: {2.0 ** np.array(best)}; validation: {100 * error(best):.2f}")
    for column in accuracy.columns("stereo", Path(data)):

        def predict(sample: Sample, labels: int | None = column.max_disparity) -> tuple[np.ndarray, None]:
            left, right = sample.inputs()
            return np.asarray(
                _smooth(raw_cost(left, right, labels or sample.max_disparity), left, *2.0 ** np.array(best))
            ), None

        print(f"{column.title}: {score(predict, column.dataset).scores['all'][column.measure]:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
