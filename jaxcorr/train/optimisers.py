"""Optimisers, and the schedules of the papers. Any other of Optax's works as well."""

import functools
from collections.abc import Iterable

import jax
import optax


def one_cycle(peak: float, steps: int, *, warm_up: float = 0.05) -> optax.Schedule:
    """RAFT's learning rate: straight up from a 25th of `peak` over the share `warm_up` of the steps, then down to 0.

    Examples:
        >>> [round(float(one_cycle(1.0, 100)(step)), 2) for step in (0, 5, 62, 100)]
        [0.04, 1.0, 0.4, 0.0]
    """
    if not peak >= 0:
        raise ValueError(f"The learning rate must not be negative, got {peak}.")
    rise = round(warm_up * steps)
    slopes = [optax.linear_schedule(peak / 25, peak, rise), optax.linear_schedule(peak, 0.0, steps - rise)]
    return optax.join_schedules(slopes, [rise])


def halving(start: float, at: Iterable[int]) -> optax.Schedule:
    """The learning rate of FlowNet 2 and PWC-Net, which is halved at each of some steps."""
    return optax.piecewise_constant_schedule(start, dict.fromkeys(at, 0.5))


def late_decay(start: float, steps: int, factor: float) -> optax.Schedule:
    """SMURF's learning rate, which is constant until it falls exponentially by `factor` over the last sixth.

    Examples:
        >>> [round(float(late_decay(1.0, 60, 0.01)(step)), 2) for step in (0, 50, 55, 60)]
        [1.0, 1.0, 0.1, 0.01]
    """
    length = max(steps // 6, 1)
    return optax.exponential_decay(start, length, factor, transition_begin=steps - length)


def adamw(
    learning_rate: float | optax.Schedule, *, weight_decay: float = 1e-4, clip: float = 1.0, eps: float = 1e-8
) -> optax.GradientTransformation:
    """AdamW on gradients whose global norm is cut to `clip`. The loop logs its learning rate."""
    scheduled = optax.inject_hyperparams(
        lambda learning_rate: optax.adamw(learning_rate, eps=eps, weight_decay=weight_decay)
    )
    return optax.chain(optax.clip_by_global_norm(clip), scheduled(learning_rate))


def muon(learning_rate: float | optax.Schedule, *, clip: float = 1.0) -> optax.GradientTransformation:
    """Optax's Muon, which makes the update of each convolution orthogonal. It learns more than AdamW in a short run.

    Updates are scaled to the size of Adam's, which the other weights get. Gradients are clipped as in `adamw`.
    """

    def as_matrix(weights: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        last = weights.ndim - 1
        return (
            optax.contrib.MuonDimensionNumbers(tuple(range(last)), last) if last > 2 and weights.shape[-1] > 2 else None
        )

    def build(learning_rate: float) -> optax.GradientTransformation:
        shapes = functools.partial(jax.tree.map, as_matrix)
        return optax.contrib.muon(learning_rate, consistent_rms=0.2, muon_weight_dimension_numbers=shapes)

    return optax.chain(optax.clip_by_global_norm(clip), optax.inject_hyperparams(build)(learning_rate))
