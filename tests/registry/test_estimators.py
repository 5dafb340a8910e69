import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr.data import synthetic
from jaxcorr.registry import memory
from jaxcorr.registry.inputs import to_common_form

GREY = np.zeros((6, 9), np.float32)


@pytest.fixture
def difference():
    """A flow method that shows what it was given, and counts how often it is traced."""

    def function(image1, image2, gain=1.0, steps=1):
        function.traces += 1
        return jnp.broadcast_to(gain * steps * (image2 - image1).mean(axis=-1, keepdims=True), (*image1.shape[:2], 2))

    function.traces = 0
    jaxcorr.register("difference", "flow", function, differentiable=True)
    return function


def test_the_first_method_of_each_task_is_its_default():
    assert [jaxcorr.methods(task)[0] for task in ("flow", "stereo", "mvs")] == ["epicflow", "sgm", "plane-sweep"]


def test_float_options_are_leaves_that_change_without_compiling(difference):
    assert jaxcorr.load("difference", gain=2)(GREY, GREY + 1).flow[0, 0, 0] == 2
    assert jaxcorr.load("difference").replace(gain=3.0)(GREY, GREY + 1).flow[0, 0, 0] == 3
    assert difference.traces == 1
    estimator = jaxcorr.load("difference", steps=5)
    assert jax.tree.leaves(estimator) == [1.0]
    assert jax.grad(lambda e: e(GREY, GREY + 1).flow[0, 0, 0])(estimator).options["gain"] == 5
    assert jax.vmap(lambda g: estimator.replace(gain=g)(GREY, GREY + 1).flow[0, 0, 0])(jnp.arange(2.0)).tolist() == [
        0,
        5,
    ]


@pytest.mark.parametrize(
    "white",
    [
        np.full((6, 9), 255, np.uint8),
        np.full((6, 9, 3), 65535, np.uint16),
        np.tile([1.0, 1, 1, 0], (6, 9, 1)),
        np.tile([1.0, 0.3], (6, 9, 1)),
        jnp.ones((6, 9, 1), jnp.bfloat16),
    ],
)
def test_methods_get_floats_without_alpha(difference, white):
    np.testing.assert_allclose(jaxcorr.load("difference")(GREY, white).flow, 1, rtol=1e-6)


@pytest.mark.parametrize("bands", [2, 4])
def test_the_last_band_adds_its_texture_and_never_cancels_the_others(bands):
    texture = np.random.default_rng(0).random((6, 9), np.float32)
    for others, contrast in ((0 * texture + 0.5, 1), (texture, 2), (1 - texture, 2)):
        (mixed,) = to_common_form(np.dstack([others] * (bands - 1) + [texture]), every_band=True)
        assert mixed.std() == pytest.approx(contrast * texture.std(), rel=1e-4)


def test_flow_has_a_mask_only_when_asked(difference):
    assert jaxcorr.load("difference")(GREY, GREY)[1:] == (None, None)
    estimator = jaxcorr.load("difference", check=True)
    flow, _, valid = estimator(GREY, GREY + 1)
    leaving = np.pad(np.zeros((5, 8), bool), ((0, 1), (0, 1)), constant_values=True)
    np.testing.assert_array_equal(estimator.unmatched(GREY, GREY + 1, flow), leaving)
    np.testing.assert_array_equal(valid, np.zeros((6, 9), bool))  # The frames are blank.


def test_a_user_s_stereo_method_gets_the_range_and_a_full_result():
    jaxcorr.register("mid", "stereo", lambda left, right, min_disparity, max_disparity: left[..., 0] + max_disparity)
    result = jaxcorr.load("mid", max_disparity=4)(GREY, GREY)
    assert (result.disparity == 4).all()
    assert result.valid.all()


def test_mistakes_in_registering():
    with pytest.raises(ValueError, match="replace=True"):
        jaxcorr.register("sgm", "stereo", print)
    with pytest.raises(ValueError, match="not a task"):
        jaxcorr.register("new", "depth", print)
    jaxcorr.register("wrong", "flow", lambda a, b: a)
    with pytest.raises(ValueError, match=r"must return shape \(6, 9, 2\)"):
        jaxcorr.load("wrong")(GREY, GREY)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("horn_schunck", {}, "Did you mean 'horn-schunck'"),
        ("variational", {"smothness": 1}, "Did you mean 'smoothness'"),
        ("variational", {"smoothness": -1}, "at least 0"),
        ("variational", {"smoothness": np.nan}, "finite"),
        ("variational", {"smoothness": "high"}, "finite"),
        ("variational", {"warps": 1.5}, "whole"),
        ("variational", {"warps": True}, "whole"),
        ("variational", {"check": "no"}, "true or false"),
        ("sgm", {"max_disparity": 6.5}, "whole"),
        ("sgm", {"weights": "random"}, "no weights"),
        ("variational", {"warps": 99999999999}, "must be within"),
    ],
)
def test_bad_names_and_options(name, options, message):
    with pytest.raises(ValueError, match=message):
        jaxcorr.load(name, **options)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.zeros((6, 8)), "is 9x6 but the second is 8x6"),
        (np.full((6, 9), np.nan), "54 NaN"),
        (jnp.full((6, 9), 200.0), "divide by 255"),
        (np.full((6, 9), -1.0), "0..1"),
        (np.zeros((6, 9), np.int64), "type int64"),
        (np.zeros((3, 6, 9)), "channels last"),
        (np.zeros((2, 6, 9, 3)), "vmap"),
        (np.zeros((0, 9)), "shape"),
        ("frame.png", "read_image"),
    ],
)
def test_bad_images(second, message):
    with pytest.raises(ValueError, match=message):
        jaxcorr.load("variational")(GREY, second)


@pytest.mark.parametrize(("low", "high"), [(5, 5), (9, 20), (-30, -9)])
def test_ranges_without_a_match(low, high):
    with pytest.raises(ValueError, match="disparity"):
        jaxcorr.load("sgm", min_disparity=low, max_disparity=high)(GREY, GREY)


def test_bad_views():
    views = synthetic.calibrated_views(8, 8)[0]
    for bad, message in [
        (views.images, "takes Views"),
        (views._replace(images=views.images[:3]), "as many cameras"),
        (views._replace(depth_range=np.array([0, 5.0])), "0 < near < far"),
        (views._replace(cameras=views.cameras._replace(translation=np.ones((5, 3)))), "same place"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxcorr.load("plane-sweep")(bad)


def test_a_job_too_big_for_memory_is_refused_before_it_runs(monkeypatch):
    assert memory.available_bytes() > 2**27
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**30)
    image = np.zeros((1500, 2000), np.uint8)
    with pytest.raises(MemoryError, match=r"sgm at 2000x1500 needs \d+\.\d GiB.*narrower disparity range"):
        jaxcorr.load("sgm", max_disparity=128)(image, image)


def test_importing_touches_no_device():
    code = "from jaxcorr import *; from jax._src import xla_bridge; assert not xla_bridge.backends_are_initialized()"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_no_traced_option_belongs_with_the_weights():
    for method in map(jaxcorr.registry.find_method, jaxcorr.methods()):
        stored = method.architecture(method.defaults) if method.is_network else {}
        assert not any(isinstance(value, float) for value in stored.values()), method.name
