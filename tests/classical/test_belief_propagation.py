import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from jaxcorr.classical import Truncated, belief_propagation, labelling_energy


def energy(labels, unary, matrix, weights):
    total = 0
    for y, x in np.ndindex(labels.shape):
        total += unary[y, x, labels[y, x]]
        for link, (v, u) in enumerate([(y, x + 1), (y + 1, x)]):
            if v < labels.shape[0] and u < labels.shape[1]:
                total += weights[y, x, link] * matrix[labels[y, x], labels[v, u]]
    return total


def test_the_worked_example():
    unary = np.array([[[0, 50], [0, 0]], [[50, 0], [50, 0]]])
    for pairwise in (np.array([[0, 10], [10, 0]]), Truncated.potts(10.0)):
        assert belief_propagation(unary, pairwise, iterations=1).tolist() == [[[10, 50], [10, 10]], [[60, 10], [60, 0]]]


@pytest.mark.parametrize("temperature", [0.0, 0.7])
@pytest.mark.parametrize("shape", [(1, 4), (4, 1)])
@given(st.integers(0, 99))
def test_a_chain_against_brute_force(shape, temperature, seed):
    rng = np.random.default_rng(seed)
    unary, matrix, weights = 3 * rng.random((*shape, 3)), 2 * rng.random((3, 3)), rng.random((*shape, 2))
    every = [energy(np.reshape(n, shape), unary, matrix, weights) for n in itertools.product(range(3), repeat=4)]
    by_pixel = np.array([np.moveaxis(np.reshape(every, (3,) * 4), pixel, 0).reshape(3, -1) for pixel in range(4)])
    expected = -temperature * logsumexp(-by_pixel / temperature, axis=-1) if temperature else by_pixel.min(axis=-1)
    beliefs = belief_propagation(unary, matrix, 3, temperature, weights=weights).reshape(4, 3)
    np.testing.assert_allclose(beliefs - beliefs[:, :1], expected - expected[:, :1], atol=1e-4)


@pytest.mark.parametrize("temperature", [0.0, 0.01, 1.5])
@pytest.mark.parametrize(
    "term",
    [
        Truncated.potts(0.8),
        Truncated.linear(0.4),
        Truncated(0.5, 1.2),
        Truncated(2.0, 0.5),
        Truncated(0.0, 1.0),
        Truncated(1.0, 0.0),
    ],
)
def test_the_linear_time_terms_equal_their_matrices(term, temperature):
    rng = np.random.default_rng(0)
    unary, weights = 4 * rng.random((3, 5, 7)), 2 * rng.random((3, 5, 2))
    weights[1, 1] = 0
    matrix = np.minimum(term.slope * np.abs(np.subtract.outer(range(7), range(7))), term.cap)
    fast, slow = (belief_propagation(unary, each, 3, temperature, weights=weights) for each in (term, matrix))
    np.testing.assert_allclose(fast, slow, atol=1e-4)


def test_the_energy_against_a_loop():
    rng = np.random.default_rng(1)
    labels, *rest = rng.integers(4, size=(3, 5)), rng.random((3, 5, 4)), rng.random((4, 4)), rng.random((3, 5, 2))
    assert labelling_energy(labels, *rest[:2], weights=rest[2]) == pytest.approx(energy(labels, *rest))


def test_coarse_levels_cross_a_blank_region_in_few_iterations():
    unary, term = np.zeros((13, 27, 3)), Truncated(1.0, 2.0)
    unary[:, 0, :2] = 9
    one, many = (belief_propagation(unary, term, 3, levels=levels).argmin(axis=-1) for levels in (1, 5))
    assert labelling_energy(many, unary, term) == 0 < labelling_energy(one, unary, term)


def test_bad_options():
    for arguments in ((Truncated(-1.0, 1.0),), (np.eye(2), -1), (np.eye(2), 1, -0.5)):
        with pytest.raises(ValueError, match=r"negative|from 0"):
            belief_propagation(np.zeros((2, 2, 2)), *arguments)
