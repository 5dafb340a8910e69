import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from jaxcorr import losses

COST = np.random.default_rng(1).uniform(0.05, 0.95, (1, 4, 10))
TRUTH, VALID = np.array([[2.25, np.nan, 12.0, 4.0]]), np.array([[True, True, True, False]])
OWN = COST[0, 0]
WRONG = OWN[[0, 4, 5, 6, 7, 8]]  # From 1.5 to 6 away.


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (losses.label_loss, -log_softmax(-OWN)[2:4] @ [0.75, 0.25]),
        (losses.hinge_loss, (0.2 + OWN[2] - WRONG).clip(0).mean()),
        (losses.binary_loss, -(np.log(1 - OWN[2]) + np.log(WRONG).mean()) / 2),
    ],
)
def test_one_pixel_counts_and_the_unknown_ones_do_not(loss, expected):
    run = jax.jit(jax.value_and_grad(loss))
    value, gradient = run(COST, TRUTH, VALID)
    assert value == pytest.approx(expected, rel=1e-5)
    assert (bool(gradient[0, 0].any()), bool(gradient[0, 1:].any())) == (True, False)
    assert run(COST, TRUTH, VALID & False)[0] == 0
