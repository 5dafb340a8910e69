import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from jaxcorr import losses

RNG = np.random.default_rng(0)
TRUTH, VALID = RNG.uniform(0.5, 5, (2, 4, 6)), RNG.random((2, 4, 6)) > 0.3
VALID[:, 0, 2], TRUTH[:, 0, 2] = True, 3
TRUTH[0, 0, 0], TRUTH[1, 2, 2], VALID[0, 0, 0], VALID[1, 2, 2] = np.nan, np.inf, True, True
RANGES = np.array([[1.0, 4.0], [2.0, 6.0]])


def mean_of_samples(stride, value):
    def counts(b, y, x):
        return VALID[b, y, x] and RANGES[b, 0] <= TRUTH[b, y, x] <= RANGES[b, 1] and y % stride == x % stride == 0

    return np.mean([np.mean([value(b, y, x) for y, x in np.ndindex(4, 6) if counts(b, y, x)]) for b in range(2)])


def test_two_terms_against_a_loop():
    coarse, fine = (RNG.uniform(1, 4, shape).astype("f4") for shape in ((2, 2, 3), (2, 4, 6)))

    def term(estimate, s):
        return mean_of_samples(s, lambda b, y, x: 100 * abs(estimate[b, y // s, x // s] - TRUTH[b, y, x]) / (3 + b))

    found = jax.jit(lambda *args: losses.depth_loss(*args, weights=(1, 0.5)))([coarse, fine], TRUTH, VALID, RANGES)
    assert found == pytest.approx(term(coarse, 2) + 0.5 * term(fine, 1), rel=1e-5)


@pytest.mark.parametrize("order", [1, -1])
def test_classification_against_a_loop(order):
    logits, planes = RNG.normal(size=(2, 2, 3, 5)), np.geomspace(*RANGES.T, 5).T[:, ::order]

    def value(b, y, x):
        return -log_softmax(logits[b, y // 2, x // 2])[np.abs(planes[b] - TRUTH[b, y, x]).argmin()]

    assert jax.jit(losses.plane_loss)(logits, TRUTH, VALID, planes) == pytest.approx(
        mean_of_samples(2, value), rel=1e-5
    )


@pytest.mark.parametrize("valid", [VALID, ~np.ones_like(VALID)])
def test_unknown_truth_leaves_the_gradients_finite(valid):
    def both(estimate, truth, valid, ranges):
        logits = estimate[..., None] * ranges[0]
        return losses.depth_loss([estimate], truth, valid, ranges) + losses.plane_loss(logits, truth, valid, ranges)

    value, gradient = jax.jit(jax.value_and_grad(both))(np.nan_to_num(TRUTH, posinf=1), TRUTH, valid, RANGES)
    assert np.isfinite(gradient).all()
    assert (value > 0) == valid.any()


def test_the_focal_loss_discounts_easy_pixels():
    chances, depths = np.float32([[[0.9, 0.1], [0.7, 0.3]]]), jnp.array([[[1.0, 2.0], [2.0, 3.0]]])
    found = losses.focal_loss(jnp.log(chances), jnp.array([[1.2, 3.5]]), None, depths, jnp.array([1.0, 4.0]))
    assert found == pytest.approx(-(0.1**2 * np.log(0.9) + 0.7**2 * np.log(0.3)) / 2, rel=1e-5)
