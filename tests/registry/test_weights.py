import dataclasses
import hashlib

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import jaxcorr
from jaxcorr import io, layers, models, ops
from jaxcorr.registry import Layout, Published, find_method

IMAGES = np.random.default_rng(0).random((2, 7, 9, 3), np.float32)
THEIRS = {"net.weight": np.arange(108, dtype=np.float32).reshape(2, 6, 3, 3) / 999, "net.bias": np.ones(2, np.float32)}


class Tiny(models.FlowNetwork):
    size: int = 3

    @property
    def framing(self):
        return ops.Framing(4)

    @nn.compact
    def match(self, first, second, initial_flow=None, keep_all=False):
        return models.Prediction((layers.Conv(2, self.size, name="head")(jnp.concatenate([first, second], -1)),), {})


@pytest.fixture
def checkpoint(tmp_path):
    """Registers a small network, and gives a file of its weights in another project's layout."""
    safetensors.numpy.save_file(THEIRS, path := tmp_path / "theirs.safetensors")
    jaxcorr.register("tiny", "flow", Tiny(), layouts=[Layout("them", {"head": "net"})])
    return path


def test_weights_are_imported_saved_and_loaded_again(checkpoint, tmp_path):
    estimator = jaxcorr.load("tiny", weights=checkpoint)
    assert estimator.variables["params"]["head"]["kernel"][0, 2, 4, 1] == THEIRS["net.weight"][1, 4, 0, 2]
    estimator.save(tmp_path / "ours.safetensors")
    again = jaxcorr.load("tiny", weights=str(tmp_path / "ours.safetensors"))
    np.testing.assert_array_equal(again(*IMAGES).flow, estimator(*IMAGES).flow)
    with pytest.raises(ValueError, match="holds weights of tiny, not of raft"):
        jaxcorr.load("raft", weights=tmp_path / "ours.safetensors")


def test_a_file_keeps_the_architecture_but_not_how_it_was_run(checkpoint, tmp_path):
    jaxcorr.load("tiny", weights="random", size=5, dtype=jnp.bfloat16).save(tmp_path / "w.safetensors")
    estimator = jaxcorr.load("tiny", weights=tmp_path / "w.safetensors")
    assert (estimator.model.size, estimator.model.dtype) == (5, "float32")
    with pytest.raises(ValueError, match=r"params/head/kernel is \(5, 5, 6, 2\) and not \(3, 3, 6, 2\)"):
        estimator.replace(size=3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"net.bias": None}, r"1 missing \(net\.bias\)"),
        ({"other": np.ones(1)}, r"1 extra \(other\)"),
        (
            {"net.bias": np.ones(3), "net.weight": None},
            r"missing \(net\.weight\); 1 misshapen \(net\.bias is \(3,\) and not \(2,\)",
        ),
        ({"net.bias": np.array([0, np.nan])}, r"NaN or infinite weights in net\.bias"),
    ],
)
def test_keys_that_do_not_fit_are_listed(checkpoint, changes, message):
    safetensors.numpy.save_file({k: v for k, v in (THEIRS | changes).items() if v is not None}, checkpoint)
    with pytest.raises(ValueError, match=message):
        jaxcorr.load("tiny", weights=checkpoint)


def test_a_checkpoint_of_another_architecture_is_refused(samples):
    with pytest.raises(ValueError, match=r"does not fit raft\. It fits raft-small"):
        jaxcorr.load("raft", weights=samples.parent / "weights/raft-small.pth")
    with pytest.raises(ValueError, match=r"does not fit raft-small\. It fits mvsnet\. Keys.*missing.*extra"):
        jaxcorr.load("raft-small", weights=samples.parent / "weights/mvsnet.ckpt")


def test_published_weights_go_by_name_and_the_first_is_the_default(checkpoint, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="no published weights"):
        jaxcorr.load("tiny")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "jaxcorr/weights").mkdir(parents=True)
    published = Published("file:///nowhere/best.pth", hashlib.sha256(checkpoint.read_bytes()).hexdigest())
    checkpoint.rename(tmp_path / "jaxcorr/weights/best.pth")
    layouts = find_method("tiny").layouts
    jaxcorr.register("tiny", "flow", Tiny(), layouts=layouts, published={"Best": published}, replace=True)
    assert jaxcorr.load("tiny").weights == jaxcorr.load("tiny", weights="best").weights == "Best"
    with pytest.raises(FileNotFoundError, match="Choose from: Best, random"):
        jaxcorr.load("tiny", weights="worst")


def test_the_table_takes_hashes_from_the_publishers_file_names():
    url = "https://download.pytorch.org/models/raft_large_C_T_SKHT_V2-ff5fadd5.pth"
    assert next(iter(find_method("raft").published.values())) == (url, "ff5fadd5")


def test_weights_are_leaves_that_change_without_compiling(checkpoint):
    estimator, traces = jaxcorr.load("tiny", weights=checkpoint), []
    run = jax.jit(lambda estimator: traces.append(1) or estimator(*IMAGES).flow)
    doubled = estimator.replace(variables=jax.tree.map(lambda leaf: 2 * leaf, estimator.variables))
    np.testing.assert_allclose(run(doubled), 2 * run(estimator), rtol=1e-6)
    assert (len(traces), doubled.weights) == (1, None)
    np.testing.assert_allclose(jax.grad(lambda e: run(e).sum())(estimator).variables["params"]["head"]["bias"], 7 * 9)


@pytest.mark.parametrize("option", [{"dtype": "float16"}, {"correlation": "sparse"}, {"iterations": 0}, {"design": 1}])
def test_bad_options_are_refused_before_any_download(option, monkeypatch):
    monkeypatch.setattr("jaxcorr.registry.weights.download", pytest.fail)
    with pytest.raises(ValueError, match=next(iter(option))):
        jaxcorr.load("raft", **option)


def test_a_file_rebuilds_its_own_method_and_design(tmp_path):
    design = dataclasses.replace(jaxcorr.models.RAFT_SMALL, encoder=(8, 8, 8), hidden=8, levels=2)
    made = jaxcorr.load("raft-small", weights="random", design=design, seed=3)
    made.save(file := tmp_path / "own.safetensors")
    loaded = jaxcorr.load(weights=file)
    assert (loaded.method.name, loaded.model.design) == ("raft-small", design)
    np.testing.assert_equal(jax.device_get(loaded.variables), jax.device_get(made.variables))
    other = jaxcorr.load("raft-small", weights="random", design=design)
    assert (jax.tree.leaves(other.variables)[-1] != jax.tree.leaves(made.variables)[-1]).any()

    for wrong in ({"levels": 10**9}, {"wings": 2}, "small"):
        io.write_weights(file, io.read_weights(file)._replace(settings={"design": wrong}))
        with pytest.raises(ValueError, match="RAFTDesign"):
            jaxcorr.load(weights=file)
