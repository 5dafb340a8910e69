"""The solvers as layers: their gradients against finite differences in float64, and what those cost."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxcorr import classical, layers, ops

RNG = np.random.default_rng(0)


def features(shift, size=(6, 8)):
    y, x = np.indices(size)
    return np.stack([np.sin((x - shift) / 2 + y / 3), np.cos(y / 1.5 - (x - shift) / 4)], axis=-1)


def flow_layer(first, second, flow, data, smoothness, epsilon=None, **options):
    options = {"warps": 2, "iterations": 150} | options
    return classical.refine_flow(first, second, flow, data=data, smoothness=smoothness, epsilon=epsilon, **options)


def beliefs(unary, weights, *term, temperature=0.0):
    pairwise = classical.Truncated(*term) if term[1:] else term[0]
    return classical.belief_propagation(unary, pairwise, 2, temperature, weights=weights, levels=2)


def positive(*shape):
    return RNG.uniform(0.2, 1.2, shape)


COST, FLOW = (
    3 * positive(4, 5, 6),
    (features(0), features(0.4), positive(6, 8, 2) / 5, positive(6, 8, 2), positive(6, 8, 2)),
)
CASES = {
    "soft SGM": (classical.semi_global_matching, (COST, positive(4, 5, 8), 1.9, 0.6)),
    "hard SGM": (functools.partial(classical.semi_global_matching, paths=4), (COST, 0.43, 2 * positive(4, 5, 4))),
    "sum-product": (functools.partial(beliefs, temperature=0.6), (COST, positive(4, 5, 2), 0.5, 1.3)),
    "min-sum": (beliefs, (COST, positive(4, 5, 2), positive(6, 6))),
    "Horn-Schunck": (flow_layer, FLOW),
    "robust": (flow_layer, (*FLOW, 0.3)),
}


@pytest.mark.parametrize("name", CASES)
def test_against_finite_differences_and_on_flat_input(name):
    function, arguments = CASES[name]
    with jax.enable_x64():
        run = jax.jit(jax.value_and_grad(lambda values: jnp.sin(function(*values) / 3 + 1).sum()))
        arguments = [np.asarray(argument, float) for argument in arguments]
        for index, gradient in enumerate(run(arguments)[1]):
            step = 1e-7 * RNG.normal(size=gradient.shape)
            ahead, behind = (
                run([a + sign * step if i == index else a for i, a in enumerate(arguments)])[0] for sign in (1, -1)
            )
            assert float((gradient * step).sum()) == pytest.approx(float(ahead - behind) / 2, rel=1e-4, abs=0)
        for first in (0 * arguments[0], arguments[0]):  # Flat, and for flow also identical and at rest.
            changed = [first, first, 0 * arguments[2]] if function is flow_layer else [first]
            assert all(np.isfinite(leaf).all() for leaf in run([*changed, *arguments[len(changed) :]])[1])


def test_the_implicit_gradient_equals_the_unrolled_one_and_stores_no_sweep():
    def gradient(kind, iterations):
        layer = functools.partial(flow_layer, gradient=kind, iterations=iterations, warps=1)
        return jax.jit(jax.grad(lambda values: (layer(*values, 0.3) ** 2).sum())).lower(FLOW).compile()

    implicit, unrolled, short = gradient("implicit", 1000), gradient("unrolled", 1000), gradient("implicit", 10)
    for found, expected in zip(implicit(FLOW), unrolled(FLOW), strict=True):
        assert np.abs(found - expected).max() < 1e-3 * np.abs(expected).max()
    memory = [program.memory_analysis().temp_size_in_bytes for program in (implicit, short, unrolled)]
    assert memory[0] <= 1.1 * memory[1] < memory[2] / 10


def test_one_step_is_the_minimum_of_the_linearised_energy():
    first, second, _, data, links = FLOW
    dx, dy = ops.derivatives((first + second) / 2)

    def energy(flow):
        residuals = dx * flow[..., :1] + dy * flow[..., 1:] + second - first
        rough = (links[:, :-1, :1] * jnp.diff(flow, axis=1) ** 2).sum() + (
            links[:-1, :, 1:] * jnp.diff(flow, axis=0) ** 2
        ).sum()
        return (data * residuals**2).sum() + rough + 1e-3 * (flow**2).sum()

    flow = classical.refine_flow(first, second, data=data, smoothness=links)
    assert np.abs(jax.jit(jax.grad(energy))(flow)).max() < 1e-4
    assert flow[..., 0].mean() == pytest.approx(0.4, abs=0.05)


def test_the_robust_form_ignores_an_outlier():
    first, second = features(0, (12, 16)), features(0.4, (12, 16))
    second[5, 7] += 3
    plain, robust = (classical.refine_flow(first, second, smoothness=1.0, epsilon=e, warps=6) for e in (None, 0.01))
    assert np.abs(robust - np.array([0.4, 0])).mean() < 0.5 * np.abs(plain - np.array([0.4, 0])).mean()


@pytest.mark.parametrize(
    ("layer", "inputs", "function"),
    [
        (
            layers.SemiGlobalMatching(0.5, 2.0),
            (COST,),
            lambda cost: classical.semi_global_matching(cost, 0.5, 2.0, 1.0) / 8,
        ),
        (
            layers.BeliefPropagation(0.5, 1.3, iterations=2, levels=1),
            (COST,),
            lambda cost: classical.belief_propagation(cost, classical.Truncated(0.5, 1.3), 2, 1.0),
        ),
        (layers.HornSchunck(0.2, 0.3), FLOW[:2], functools.partial(classical.refine_flow, smoothness=0.2, epsilon=0.3)),
    ],
)
@pytest.mark.full
def test_the_flax_layers_start_at_their_fields_and_learn_both_penalties(layer, inputs, function):
    batch = [np.stack([each, each], dtype="f4") for each in inputs]
    result, variables = layer.init_with_output(jax.random.key(0), *batch)
    np.testing.assert_allclose(result[1], function(*inputs), atol=1e-4)
    gradients = jax.tree.leaves(jax.grad(lambda own: (layer.apply(own, *batch) ** 2).sum())(variables))
    assert [bool(abs(gradient) > 0) for gradient in gradients] == [True, True]
