"""Trains the forest of `cbmv` that comes with jaxcorr, on Middlebury 2005 and 2006. It needs scikit-learn.

    python -m experiments.forests.cbmv DATA cbmv.safetensors

`DATA` holds `middlebury2005` and `middlebury2006`.
"""

import argparse
import functools
import importlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxcorr
from jaxcorr import ops
from jaxcorr.data import Sample, middlebury_training
from jaxcorr.io.files import check_writable
from jaxcorr.models.stereo.cbmv import matcher_costs, row_features

ROWS, COLUMNS, LABELS = 368, 408, 80  # All scenes are cut to one size, which compiles once.


@functools.partial(jax.jit, static_argnames="first")
def _features(left: jax.Array, right: jax.Array, labels: jax.Array, first: int) -> jax.Array:
    """Of `K` labels at each pixel of every fourth row: `(H, 20, K, W)`."""
    rows = [cost[::4] for cost in matcher_costs(ops.standard_grey(left), ops.standard_grey(right), first, LABELS)]
    return jax.lax.map(
        lambda job: jnp.take_along_axis(row_features(job[0], first), job[1][None] - first, axis=1), (rows, labels)
    )


def examples(sample: Sample, rng: np.random.Generator, hard: bool) -> tuple[np.ndarray, np.ndarray]:
    """As in the paper, each pixel gives its true label, a lower one and a higher one.

    A `hard` pair gets noise, and three times the range, in which more rivals lower every ratio and likelihood.
    """
    pair = np.stack([ops.to_float(image[:ROWS, :COLUMNS]) for image in sample.inputs()])
    left, right = pair + hard * rng.normal(0, rng.uniform(0, 0.006), pair.shape).astype(np.float32)
    truth, known = (field[:ROWS:4, :COLUMNS] for field in sample.truth())
    true = np.rint(truth).astype(int).clip(2, LABELS - 3)
    labels = np.stack([true, rng.integers(0, true - 1), rng.integers(true + 2, LABELS)], axis=1)
    usable = (known & (np.abs(true - truth) <= 0.5))[:, None] & (labels <= np.arange(COLUMNS))
    return np.moveaxis(_features(left, right, labels, -2 * LABELS * hard), 1, -1)[usable], (labels == true[:, None])[
        usable
    ]


def as_arrays(forest: Any, depth: int) -> dict[str, np.ndarray]:
    """A forest of scikit-learn as complete trees. A leaf that ends early is its own child on both sides."""

    def complete(tree: Any) -> tuple[np.ndarray, ...]:
        own = np.arange(tree.node_count)[:, None]
        children = np.where(
            tree.children_left[:, None] < 0, own, np.column_stack([tree.children_left, tree.children_right])
        )
        levels = [np.zeros(1, int)]
        for _ in range(depth):
            levels.append(children[levels[-1]].ravel())
        inner = np.concatenate(levels[:-1])
        # Its thresholds are doubles between two floats. Rounded up, one would move the upper float to the left.
        limits = tree.threshold[inner].astype(np.float32)
        limits = np.where(limits > tree.threshold[inner], np.nextafter(limits, -np.inf), limits)
        return tree.feature[inner].clip(0), limits, tree.value[levels[-1], 0, 1]

    arrays = zip(*(complete(estimator.tree_) for estimator in forest.estimators_), strict=True)
    return dict(
        zip(("tested", "thresholds", "leaves"), map(functools.partial(np.array, dtype="f4"), arrays), strict=True)
    )


def main() -> None:
    """Parses the options, trains, and writes the weight file."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("output")
    options, rng, estimator = parser.parse_args(), np.random.default_rng(0), jaxcorr.load("cbmv", weights="random")
    check_writable(options.output)
    trees, depth = estimator.options["trees"], estimator.options["depth"]
    forest = importlib.import_module("sklearn.ensemble").RandomForestClassifier(
        trees, max_depth=depth, min_samples_leaf=50, max_samples=500_000, max_features=6, random_state=0, n_jobs=-1
    )
    parts = [
        examples(each, rng, hard) for each in middlebury_training(options.data)[0].samples for hard in (False, True)
    ]
    forest.fit(*map(np.concatenate, zip(*parts, strict=True)))
    estimator.replace(variables={"params": as_arrays(forest, depth)}).save(options.output)


if __name__ == "__main__":
    main()
