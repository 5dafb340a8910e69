import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads
from scipy import ndimage

from jaxcorr import layers, ops

RNG = np.random.default_rng(0)


def test_a_deformable_convolution_matches_a_loop():
    image, kernel = RNG.normal(size=(4, 5, 2)), RNG.normal(size=(3, 1, 2, 3))
    offsets, modulation, expected = RNG.uniform(-3, 3, (4, 5, 3, 2)), RNG.random((4, 5, 3)), np.zeros((4, 5, 3))
    for y, x, tap, channel in np.ndindex(4, 5, 3, 2):
        dx, dy = offsets[y, x, tap]
        value = ndimage.map_coordinates(
            image[..., channel], [[y + tap - 1 + dy], [x + dx]], order=1, mode="grid-constant"
        )
        expected[y, x] += modulation[y, x, tap] * value * kernel[tap, 0, channel]
    np.testing.assert_allclose(ops.convolve_deformable(image, kernel, offsets, modulation), expected, atol=1e-5)
    with jax.enable_x64():
        arrays = image, kernel, np.floor(offsets) + 0.4, modulation  # Clear of the kinks at whole pixels.
        check_grads(ops.convolve_deformable, tuple(map(jnp.asarray, arrays)), 1, ["rev"])


def test_linear_attention_equals_the_whole_matrix_of_weights():
    x, source = RNG.normal(size=(2, 3, 4)).astype(np.float32), RNG.normal(size=(5, 1, 4)).astype(np.float32)
    found, variables = jax.jit(layers.LinearAttention(heads=2).init_with_output)(jax.random.key(0), x, source)

    def dense(name, rows):
        return rows.reshape(-1, 4) @ variables["params"][name]["kernel"] + variables["params"][name]["bias"]

    query, key = (np.where(a > 0, a + 1, np.exp(a)) for a in (dense("query", x), dense("key", source)))
    means = []
    for head in (np.s_[:, :2], np.s_[:, 2:]):
        weights = query[head] @ key[head].T
        means.append(weights / weights.sum(axis=1, keepdims=True) @ dense("value", source)[head])
    np.testing.assert_allclose(found.reshape(6, 4), dense("output", np.hstack(means)), atol=1e-5)
