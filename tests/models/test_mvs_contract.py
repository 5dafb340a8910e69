"""What the module of every multi-view network in the table must do."""

import functools

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import jaxcorr
from experiments.parity.untrained import untrained as drawn
from jaxcorr import train
from jaxcorr.data import cards, synthetic
from jaxcorr.models.mvs.cascade import Ruler
from jaxcorr.registry import find_method

every_network = pytest.mark.parametrize("name", [n for n in jaxcorr.methods("mvs") if find_method(n).is_network])


def batch(size, count):
    return jax.vmap(lambda key: cards.depth_scene(key, size, shapes=1))(jax.random.split(jax.random.key(4), count))


def untrained(name, planes=13, **options):
    return jaxcorr.load(
        name, weights="random", **options, **({"planes": planes} if "planes" in find_method(name).defaults else {})
    )


@every_network
@pytest.mark.parametrize(
    "options", [pytest.param({}, marks=[pytest.mark.full, pytest.mark.rare]), {"dtype": "bfloat16", "remat": True}]
)
def test_estimates_run_from_coarse_to_the_input_size_in_float32(name, options):
    views = jax.eval_shape(lambda: jax.tree.map(lambda leaf: leaf[None], batch((32, 64), 2).views))
    run = functools.partial(find_method(name).model(options).init_with_output, keep_all=True)
    prediction, variables = jax.eval_shape(run, jax.random.key(0), views)
    widths = [estimate.shape[-1] for estimate in prediction.estimates]
    assert len(widths) > 1 or name == "aa-rmvsnet"
    assert widths == sorted(widths)
    assert prediction.estimates[-1].shape == prediction.extras["confidence"].shape == (1, 2, 32, 64)
    assert {leaf.dtype for leaf in jax.tree.leaves([prediction, variables])} == {np.dtype("float32")}


@every_network
def test_other_sizes_are_sent_to_the_estimator(name):
    with pytest.raises(ValueError, match=r"jaxcorr\.load takes any size"):
        find_method(name).function.init(jax.random.key(0), synthetic.calibrated_views(37, 53)[0])


@every_network
def test_the_unit_does_not_matter(name):
    options = {"planes": 13} if "planes" in find_method(name).defaults else {}
    estimator, (views, _) = drawn(name, **options), synthetic.calibrated_views(37, 53)
    views = views._replace(images=views.images / np.float32(255))
    for unit in (2.0**-20, 2.0**20):
        cameras = views.cameras._replace(translation=unit * views.cameras.translation)
        scaled = estimator(views._replace(cameras=cameras, depth_range=unit * views.depth_range))
        np.testing.assert_allclose(scaled.depth / unit, estimator(views).depth, rtol=1e-4)


def test_a_key_changes_the_draws_of_patchmatchnet_and_is_refused_by_the_sweep():
    estimator, (views, _) = untrained("patchmatchnet"), synthetic.calibrated_views(16, 16, sources=1)
    depths = [estimator(views, key=jax.random.key(seed)).depth for seed in (1, 1, 2)]
    assert [np.array_equal(depths[0], other) for other in depths[1:]] == [True, False]
    with pytest.raises(ValueError, match="no random numbers"):
        jaxcorr.load("plane-sweep")(views, key=jax.random.key(0))


@pytest.mark.parametrize(("metric", "channels"), [("mean", 32), ("correlation", 8)])
def test_the_other_metrics_of_mvsnet(metric, channels):
    model = find_method("mvsnet").model({"metric": metric, "confidence": "entropy"})
    variables = jax.eval_shape(model.init, jax.random.key(0), *model.example())
    assert variables["params"]["regulariser"]["level0"]["conv"]["kernel"].shape == (3, 3, 3, channels, 8)


@pytest.mark.rare
@pytest.mark.full
def test_the_memory_of_rmvsnet_does_not_grow_with_the_planes():
    estimator, (views, _) = untrained("r-mvsnet"), synthetic.calibrated_views(64, 96)
    programs = (jax.jit(estimator.replace(planes=planes).__call__).lower(views).compile() for planes in (64, 4096))
    few, many = (program.memory_analysis().temp_size_in_bytes for program in programs)
    assert many < 1.2 * few


@pytest.mark.optimised
@pytest.mark.rare
@pytest.mark.full
@every_network
def test_it_overfits_a_small_batch(name):
    estimator, (views, depths) = untrained(name, 16), batch((32, 64), 2)
    example = train.depth.Example(views, depths[:, 0], depths[:, 0] > 0)
    objective = train.depth.paper_loss(estimator.model)
    run = nn.apply(
        lambda model: objective(model, example, jax.random.key(0), 0), estimator.model, mutable="batch_stats"
    )
    optimiser = optax.adam(optax.cosine_decay_schedule(5e-3, 150))

    @jax.jit
    def step(params, state):
        gradients, metrics = jax.grad(lambda own: run(estimator.variables | {"params": own})[0], has_aux=True)(params)
        updates, state = optimiser.update(gradients, state)
        return optax.apply_updates(params, updates), state, metrics["error"]

    params, errors = estimator.variables["params"], []
    state = optimiser.init(params)
    for _ in range(150):
        params, state, error = step(params, state)
        errors.append(error)
    assert errors[-1] < 0.25 * errors[0]


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("ends", [(1, 4), (4, 1), (0.1, 1e6), (425, 935)])
def test_the_depths_of_a_cascade_stay_before_the_camera_and_cover_the_range(ends, inverse):
    ruler = Ruler(*(jax.numpy.full((1, 1), end, "float32") for end in ends), inverse)
    wide, whole = (ruler.between(*jax.numpy.array([[[-more]], [[1 + more]]]), 5)[0] for more in (3.0, 0.0))
    assert ((ruler.depth(wide) > 0) & np.isfinite(ruler.depth(wide))).all()
    np.testing.assert_allclose(ruler.depth(whole)[0, ::4], ends, rtol=1e-5)
