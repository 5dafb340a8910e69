"""What every row of the method table must do. A new method is tested here without a change to this file."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.interpreters import partial_eval

import jaxcorr
from experiments.parity.untrained import untrained as drawn
from jaxcorr import models
from jaxcorr.data import synthetic
from jaxcorr.registry import find_method

SIZE = (37, 53)


@pytest.fixture(scope="module", params=jaxcorr.methods())
def name(request):
    """All tests of a method follow each other, so that one process compiles it."""
    return request.param


@functools.lru_cache(1)
def untrained(name):
    method = find_method(name)
    options = {"planes": 13} if "planes" in method.defaults else {}
    large = isinstance(method.function, models.PyramidNetwork | models.Cascade)
    return drawn(name, **options) if large else jaxcorr.load(name, weights="random", **options)


class Case:
    """A method on a generated scene, as a function of the stack of its images.

    Networks get random weights, so their accuracy is left to tests/models and tests/evaluate.
    """

    def __init__(self, name, size=SIZE, motion=(2, -1), **options):
        self.method = find_method(name)
        if self.method.task == "mvs":
            self.views, (self.truth, _) = synthetic.calibrated_views(*size)
            images = self.views.images
        elif self.method.task == "stereo":
            *images, (self.truth, _) = synthetic.stereo_pair(*size, disparity=6)
            options["max_disparity"] = 11
        else:
            *images, (self.truth, _) = synthetic.flow_pair(*size, motion=motion)
        self.bytes = np.stack(images)
        self.images = self.bytes / np.float32(255)
        self.estimator = (untrained(name) if self.method.is_network else jaxcorr.load(name)).replace(**options)

    def __call__(self, images, estimator=None):
        estimator = estimator or self.estimator
        return estimator(self.views._replace(images=images)) if self.method.task == "mvs" else estimator(*images)

    def error(self, result):
        return np.linalg.norm(np.atleast_3d(result[0] - self.truth), axis=-1)


def assert_well_formed(result, size):
    estimate, confidence, valid = result
    assert estimate.shape[:2] == size
    assert estimate.dtype == jnp.float32
    assert np.isfinite(estimate).all()
    if confidence is not None:
        assert confidence.shape == valid.shape == size
        assert valid.dtype == bool
        assert ((confidence >= 0) & (confidence <= 1)).all()


def assert_nearly_everywhere_close(first, second, share=0.98):
    """Rounding can flip a discrete choice at a few pixels."""
    assert (np.abs(first - second) < 0.05).mean() > share


def test_finds_the_truth_at_an_odd_size_and_repeats_exactly(name):
    case = Case(name)
    result = case(case.images)
    assert_well_formed(result, SIZE)
    limit = 0.25 if case.estimator.options.get("subpixel", True) else 0.5
    assert case.method.is_network or np.median(case.error(result)) < limit
    np.testing.assert_array_equal(case(case.images)[0], result[0])


@pytest.mark.parametrize("value", [0.0, 0.5, 1.0])
def test_flat_images(name, value):
    case = Case(name)
    result = case(np.full_like(case.images, value))
    assert_well_formed(result, SIZE)
    if case.method.task == "flow":
        assert case.method.is_network or np.abs(result.flow).max() < 0.05
    else:
        assert case.method.is_network or np.median(result.confidence) < 0.2


def test_dim_and_12_bit_images_give_the_result_of_bright_ones(name):
    case = Case(name)
    expected = case(case.images)[0]
    dimming = 32 if case.method.is_network else 20  # See `ops.brighten`.
    assert_nearly_everywhere_close(case(case.images / dimming)[0], expected)
    share = 0.8 if name == "vcn" else 0.98  # It makes 76 such choices, and the coarse ones cover many pixels.
    assert_nearly_everywhere_close(case(case.images * np.float32(4095 / 65535))[0], expected, share)


def test_a_key_is_taken_by_the_methods_that_draw_and_refused_by_the_others(name):
    case = Case(name)

    def with_key(key):
        return case(case.images, functools.partial(case.estimator, key=key))[0]

    if "key" not in case.method.parameters:
        with pytest.raises(ValueError, match="draws no random numbers"):
            with_key(jax.random.key(1))
    elif not case.method.is_network:  # All depth networks take one, by their contract.
        program = jax.make_jaxpr(with_key)(jax.random.key(1)).jaxpr
        assert partial_eval.dce_jaxpr(program, [True])[1] == [True]


def test_traces_under_jit_vmap_and_grad(name):
    case = Case(name)
    batch = np.stack([case.images] * 3)
    assert jax.eval_shape(jax.jit(jax.vmap(case)), batch)[0].shape[:3] == (3, *SIZE)
    gradients = jax.eval_shape(jax.grad(lambda *args: case(*args)[0].sum(), (0, 1)), case.images, case.estimator)
    assert gradients[0].shape == case.images.shape
    assert type(gradients[1]) is type(case.estimator)


@pytest.mark.rare
@pytest.mark.full
@pytest.mark.parametrize("size", [(1, 1), (8, 8), (3, 200), (97, 131)])
def test_tiny_and_thin_images(name, size):
    case = Case(name, size)
    assert_well_formed(case(case.images), size)


@pytest.mark.rare
@pytest.mark.full
def test_integer_grey_and_alpha_images(name):
    case = Case(name)
    with_alpha = np.pad(case.bytes.astype(np.uint16) * 257, [(0, 0)] * 3 + [(0, 1)], constant_values=777)
    assert_nearly_everywhere_close(case(with_alpha)[0], case(case.images)[0])
    assert_nearly_everywhere_close(case(case.bytes[..., 0])[0], case(case.images[..., [0, 0, 0]])[0])


@pytest.mark.rare
@pytest.mark.full
@pytest.mark.parametrize("transform", [jax.vmap, jax.pmap])
def test_mapped_results_equal_single_ones(name, transform):
    case = Case(name)
    batch = np.stack([case.images, case.images[..., ::-1] ** 2])[: jax.local_device_count()]
    for mapped, images in zip(np.asarray(transform(case.__call__)(batch)[0]), batch, strict=True):
        assert_nearly_everywhere_close(mapped, case(images)[0])


@pytest.mark.rare
@pytest.mark.full
def test_gradients_are_finite_and_flow_where_the_table_says_so(name):
    case = Case(name)
    gradient = jax.jit(jax.grad(lambda *args: case(*args)[0].sum(), (0, 1)))
    on_scene = gradient(case.images, case.estimator)
    assert np.any(on_scene[0] != 0) == case.method.differentiable
    identical, flat = np.broadcast_to(case.images[0], case.images.shape), np.zeros_like(case.images)
    for leaf in jax.tree.leaves([on_scene, gradient(identical, case.estimator), gradient(flat, case.estimator)]):
        assert np.isfinite(leaf).all()


@pytest.mark.rare
@pytest.mark.full
def test_discarding_low_confidence_lowers_the_error(name):
    case = Case(name, (97, 131), motion=(8, -4), **({"check": True} if find_method(name).task == "flow" else {}))
    result = case(case.images)
    assert_well_formed(result, (97, 131))
    if case.method.is_network:
        return
    ranked = result
    if case.method.task == "stereo":  # The clean pair leaves only errors below a pixel, so there is nothing to find.
        spoiled = case.images.copy()
        spoiled[1, 25:70, 30:80] = case.images[1, 70:25:-1, 80:30:-1]
        ranked = case(spoiled)
    error = case.error(ranked)
    assert error[ranked.confidence > np.quantile(ranked.confidence, 0.3)].mean() < 0.8 * error.mean()
    error = case.error(result)
    # Pixels that leave the frame are never valid, however well their motion was extrapolated.
    inner = np.s_[8:-8, 8:-8]
    assert error[inner][result.valid[inner]].mean() < error[inner].mean()


@pytest.mark.rare
@pytest.mark.full
def test_lowers_for_a_tpu(name):
    case = Case(name)
    exported = jax.export.export(jax.jit(lambda images: case(images)[0]), platforms=["tpu"])(case.images)
    assert exported.out_avals[0].shape[:2] == SIZE
    assert "raft" not in name or "stablehlo.gather" not in exported.mlir_module()
