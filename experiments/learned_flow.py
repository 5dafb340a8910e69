"""Learned features and weights around the implicit Horn-Schunck layer, trained on generated scenes.

Importing this file registers the method `learned-horn-schunck`, whose weights then load.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

import jaxcorr
from jaxcorr import layers, metrics, models, ops, train
from jaxcorr.data import open_dataset
from jaxcorr.train import flow

CHANNELS = 4


class Warp(nn.Module):
    """One step of the solver. A small network says which residuals and which links to believe."""

    @nn.compact
    def __call__(self, first: Array, second: Array, motion: Float[Array, "*B H W 2"]) -> Float[Array, "*B H W 2"]:
        fixed = jax.lax.stop_gradient(motion)
        steps = [jnp.diff(fixed, axis=axis, append=jnp.take(fixed, jnp.array([-1]), axis)) for axis in (-2, -3)]
        squares = [(ops.warp(second, fixed, fill=None) - first) ** 2, *((s**2).sum(-1, keepdims=True) for s in steps)]
        clues = jnp.concatenate([*(jnp.log1p(100 * square) for square in squares), *ops.derivatives(first, 3)], axis=-1)
        hidden = nn.relu(layers.Conv(16, name="look")(clues))
        factors = jnp.exp(4 * jnp.tanh(layers.Head(16, CHANNELS + 2, name="weigh")(hidden) / 2))
        solve = layers.HornSchunck(smoothness=0.3, iterations=40, name="solver")
        return solve(first, second, motion, factors[..., :CHANNELS], factors[..., CHANNELS:])


class LearnedHornSchunck(models.FlowNetwork):
    """All levels of the pyramid share their weights, so it trains on small images and runs on large ones."""

    warps: int = 3

    run_options = (*models.FlowNetwork.run_options, "warps")

    @nn.compact
    def match(
        self, first: Array, second: Array, initial_flow: Array | None = None, keep_all: bool = False
    ) -> models.Prediction:
        pair = jnp.stack([first, second], axis=-4)
        pair = (pair - pair.mean(axis=(-4, -3, -2), keepdims=True)) / (
            ops.contrast(pair)[..., None, None, None, None] + 0.02
        )
        describe, warp = layers.Head(16, CHANNELS, name="features"), Warp(name="warp")
        motion, estimates = jnp.zeros_like(first[..., :2]) if initial_flow is None else initial_flow, []
        for images in reversed(ops.pyramid(pair, 1 + max(int(math.log2(min(first.shape[-3:-1]) / 12)), 0))):
            # Untrained, the features are the colours, and the whole is the classical method.
            colours = jnp.concatenate([images, images.mean(axis=-1, keepdims=True)], axis=-1)
            features = jnp.unstack(colours + 3 * describe(images - ops.gaussian_filter(images, 2.0)), axis=-4)
            start = ops.resize_flow(jax.lax.stop_gradient(motion), images.shape[-3:-1])
            motion = layers.refine(warp, lambda block, now, f=features: block(f[0], f[1], now), start, self.warps)[-1]
            estimates.append(motion)
        return models.Prediction(tuple(estimates), {})


jaxcorr.register("learned-horn-schunck", "flow", LearnedHornSchunck(), differentiable=True, replace=True)


def loss(model: LearnedHornSchunck, batch: flow.Pair, key: Array, step: Array) -> tuple[Array, dict[str, Array]]:
    """Each level's error in its own pixels. Under a root, so that the scenes that it cannot follow do not rule."""
    estimates = model(batch.frames[:, 0], batch.frames[:, 1]).estimates
    errors = [metrics.endpoint_error(each, ops.resize_flow(batch.flow, each.shape[1:3])) for each in estimates]
    return jnp.stack([jnp.sqrt(error + 0.05).mean() for error in errors]).sum(), {"epe": errors[-1].mean()}


def recipe(
    steps: int = 1500,
    batch_size: int = 2,
    size: tuple[int, int] = (64, 80),
    learning_rate: float = 2e-3,
    middlebury: str | None = None,
    seed: int = 0,
) -> train.Recipe:
    """`middlebury` is a folder of that data set, to score the last step on real images too."""
    held_out = {"generated": flow.held_out_scenes(16, (192, 256), speed=8.0)}
    held_out |= {"middlebury": open_dataset("middlebury-flow", middlebury)} if middlebury else {}
    return train.Recipe(
        model=jaxcorr.load("learned-horn-schunck", weights="random", seed=seed),
        data=flow.scenes(size, speed=5.0, shapes=4),
        loss=loss,
        optimizer=train.muon(train.one_cycle(learning_rate, steps)),
        validate=flow.validation(held_out),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        validate_every=steps,
    )
