import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from jaxcorr import layers, ops

RNG = np.random.default_rng(0)


def drawn(layer, *inputs):
    shapes = jax.eval_shape(layer.init, jax.random.key(0), *inputs)
    variables = jax.tree.map(lambda leaf: RNG.normal(size=leaf.shape).astype(np.float32), shapes)
    return variables["params"], jax.jit(layer.apply)(variables, *inputs)


@pytest.mark.parametrize("strides", [(1, 1), (2, 1), (2, 2)])
def test_a_separable_convolution_is_two_of_scipys_on_all_four_axes(strides):
    volume = RNG.normal(size=(3, 5, 4, 6, 2)).astype(np.float32)
    params, found = drawn(layers.SeparableConv4D(3, strides=strides), volume)

    def convolve(x, layer, shape):
        kernel = layer["kernel"].reshape(*shape, -1, 3)
        planes = [
            sum(ndimage.correlate(x[..., c], kernel[..., c, o], mode="constant") for c in range(x.shape[-1]))
            for o in range(3)
        ]
        return np.stack(planes, axis=-1) + layer["bias"]

    expected = convolve(convolve(volume, params["offsets"], (3, 3, 1, 1)).clip(0), params["pixels"], (1, 1, 3, 3))
    offsets, pixels = strides
    np.testing.assert_allclose(found, expected[::offsets, ::offsets, ::pixels, ::pixels], atol=1e-4)


def test_a_warped_convolution_samples_each_tap_at_the_flow_of_its_centre():
    x, flow = RNG.normal(size=(5, 7, 2)).astype(np.float32), RNG.uniform(-3, 3, (5, 7, 2)).astype(np.float32)
    params, found = drawn(layers.WarpedConv(3), x, flow)
    taps = itertools.product(range(3), repeat=2)
    expected = sum(ops.warp(x, flow + np.float32([i - 1, j - 1])) @ params["kernel"][j, i] for j, i in taps)
    np.testing.assert_allclose(found, expected + params["bias"], atol=1e-4)


def test_an_untrained_channel_convolution_enlarges_bilinearly():
    x = RNG.normal(size=(3, 4, 5)).astype(np.float32)
    found, _ = layers.ChannelUpConv().init_with_output(jax.random.key(0), x)
    np.testing.assert_allclose(found[1:-1, 1:-1], ops.resize(x, (6, 8))[1:-1, 1:-1], atol=1e-6)


def test_guided_smoothing_takes_weighted_means_of_neighbours():
    field, guide = (jnp.asarray(RNG.normal(size=(6, 7, channels)), jnp.float32) for channels in (2, 3))
    _, found = drawn(layers.GuidedSmoothing(widths=(4,)), field, guide / 10)
    assert (found >= ndimage.minimum_filter(field, (3, 3, 1)) - 1e-5).all()
    assert (found <= ndimage.maximum_filter(field, (3, 3, 1)) + 1e-5).all()
    assert np.abs(found - field).mean() > 0.1
