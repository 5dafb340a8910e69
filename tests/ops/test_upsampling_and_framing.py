import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage, special

from jaxcorr import ops


def test_convex_upsampling_matches_a_loop():
    rng = np.random.default_rng(0)
    field, logits = rng.normal(size=(3, 4, 2)), rng.normal(size=(3, 4, 9, 2, 2))
    padded, expected = np.pad(field, ((1, 1), (1, 1), (0, 0))), np.zeros((6, 8, 2))
    for y, x in np.ndindex(6, 8):
        neighbours = padded[y // 2 : y // 2 + 3, x // 2 : x // 2 + 3].reshape(9, 2)
        expected[y, x] = special.softmax(logits[y // 2, x // 2, :, y % 2, x % 2]) @ neighbours
    np.testing.assert_allclose(ops.convex_upsample(field, logits.reshape(3, 4, 36)), expected, atol=1e-5)


@pytest.mark.parametrize("align_corners", [True, False])
@pytest.mark.parametrize("size", [(11, 20), (4, 3)])
def test_plain_bilinear_resizing_matches_scipy(align_corners, size):
    image = np.random.default_rng(0).random((7, 9, 1))
    zoom = (size[0] / 7, size[1] / 9, 1)
    expected = ndimage.zoom(image, zoom, order=1, mode="nearest", grid_mode=not align_corners)
    np.testing.assert_allclose(
        ops.resize(image, size, align_corners=align_corners, antialias=False), expected, atol=1e-5
    )


def test_the_resizing_for_tpus_equals_the_other(monkeypatch):
    image = jnp.asarray(np.random.default_rng(0).random((7, 9, 2)))
    expected = ops.resize(image, (3, 20))
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, default, tpu=None, **_: (tpu or default)(*args))
    with jax.disable_jit():
        np.testing.assert_allclose(ops.resize(image, (3, 20)), expected, atol=1e-6)


@pytest.mark.parametrize("mode", ["centre", "bottom", "stretch", "stretch-corners"])
def test_a_flow_survives_framing(mode):
    framing, flow = ops.Framing(8, mode), ops.pixel_grid(13, 19) / 10 + 3
    assert framing.fit(flow).shape == (16, 24, 2)
    np.testing.assert_allclose(framing.restore(framing.fit(flow, is_flow=True), (13, 19)), flow, atol=0.02)


@pytest.mark.parametrize(
    ("mode", "expected"), [("centre", [1, 1, 2, 3, 4, 5, 5, 5]), ("bottom", [1, 2, 3, 4, 5, 5, 5, 5])]
)
def test_padding_repeats_the_edge(mode, expected):
    assert ops.Framing(8, mode).fit(jnp.arange(1.0, 6).reshape(5, 1, 1))[:, 0, 0].tolist() == expected


def test_advancing_moves_an_object_with_its_flow():
    flow = np.zeros((9, 12, 2), np.float32)
    flow[2:4, 1:3] = 5, 3
    advanced = np.asarray(ops.advance_flow(flow))
    np.testing.assert_allclose(
        advanced[5:7, 6:8], np.broadcast_to([2.5, 1.5], (2, 2, 2)), atol=0.01
    )  # Half is the wall.
    np.testing.assert_allclose(ops.advance_flow(np.full((9, 12, 2), 1.3)), 1.3, atol=1e-5)


@pytest.mark.parametrize(("peak", "gain"), [(1.0, 1), (0.3, 1), (0.25, 4), (4095 / 65535, 16), (1e-6, 256)])
def test_only_dark_images_are_brightened(peak, gain):
    images = jnp.array([peak / 3, peak]).reshape(2, 1, 1, 1)
    np.testing.assert_array_equal(ops.brighten(images), images * gain)


def test_the_gradient_of_convex_upsampling_for_one_pair_both_ways_and_several_updates():
    field, logits = np.ones((1, 2, 2, 8, 8, 2), np.float32), np.zeros((1, 2, 2, 8, 8, 576), np.float32)
    gradient = jax.jit(jax.grad(lambda *inputs: (ops.convex_upsample(*inputs) ** 2).sum() / 2, (0, 1)))(field, logits)[
        0
    ]
    np.testing.assert_allclose(gradient[..., 2:-2, 2:-2, :], 64, rtol=1e-4)
