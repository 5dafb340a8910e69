import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxcorr import ops
from jaxcorr.ops import volumes


def draw(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize(
    ("shape", "taps", "outputs", "stride"),
    [
        ((2, 5, 4, 7, 3), (3, 3, 3), 2, 1),
        ((5, 4, 7, 2), (3, 1, 5), 3, 1),
        ((5, 4, 7, 3), (3, 3, 3), 2, 2),
        ((5, 4, 7, 3), (1, 1, 1), 2, 2),
        ((2, 37, 2, 3, 3), (3, 3, 3), 2, 1),
        ((71, 2, 3, 3), (3, 3, 3), 2, 2),
    ],
)
def test_volumes_and_their_gradients_against_xla(shape, taps, outputs, stride, monkeypatch):
    monkeypatch.setattr(volumes, "_BAND", 1)  # So the two tall ones are worked on in bands.
    volume, kernel = draw(shape, (*taps, shape[-1], outputs))

    def native(volume, kernel):
        margins, axes = [(n // 2, n // 2) for n in taps], ("NHWDC", "HWDIO", "NHWDC")
        flat = lax.conv_general_dilated(
            volume.reshape(-1, *shape[-4:]), kernel, [stride] * 3, margins, None, None, axes
        )
        return flat.reshape(*shape[:-4], *flat.shape[1:])

    def with_gradients(function):
        result, pull_back = jax.vjp(function, volume, kernel)
        return result, *pull_back(jnp.sin(result))

    ours = jax.jit(lambda: with_gradients(lambda *arrays: ops.convolve_volume(*arrays, stride=stride)))()
    for found, expected in zip(ours, with_gradients(native), strict=True):
        np.testing.assert_allclose(found, expected, atol=5e-4)


@pytest.mark.parametrize("taps", [(3, 3), (4, 4), (3, 3, 3)])
def test_every_element_spreads_the_kernel(taps):
    sides = (3, 4, 2)[: len(taps)]
    array, kernel = draw((2, *sides, 3), (*taps, 5, 3))
    expected = np.zeros((2, *(2 * side + 2 for side in sides), 5))
    for place in np.ndindex(*sides):
        for tap in np.ndindex(*taps):
            expected[:, *(2 * np.array(place) + tap)] += array[:, *place] @ kernel[tap].T
    np.testing.assert_allclose(ops.convolve_up(array, kernel), expected[:, *[slice(1, -1)] * len(taps)], atol=1e-5)


def test_enlarging_puts_each_value_on_its_own_pixel():
    ramp = np.asarray(ops.pixel_grid(12, 20)) @ [1.0, 0.3]
    np.testing.assert_allclose(ops.enlarge(ramp[::4, ::4], 4)[:9, :17], ramp[:9, :17], atol=1e-5)


def test_kernels_that_do_not_fit():
    with pytest.raises(ValueError, match="odd, odd, odd"):
        ops.convolve_volume(*draw((4, 4, 4, 2), (2, 3, 3, 2, 1)))
    with pytest.raises(ValueError, match="convolve_up needs"):
        ops.convolve_up(*draw((4, 4, 2), (5, 5, 1, 2)))
