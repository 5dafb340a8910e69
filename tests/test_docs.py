import re
import types
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxcorr

ROOT = Path(__file__).parents[1]


def examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


@pytest.mark.full
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/networks.md",
        "docs/mvs-networks.md",
        "docs/video.md",
        "docs/unsupervised.md",
    ],
)
def test_the_examples_run_and_write_their_files(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code := examples(page), {})
    assert {path.name for path in tmp_path.iterdir()} == set(re.findall(r'write_\w+\("(.*?)"', code))


@pytest.mark.full
def test_an_own_model_learns_through_sgm():
    exec(examples("docs/solvers-as-layers.md"), names := {})
    page = types.SimpleNamespace(**names)
    before, after = (each.variables["params"]["SemiGlobalMatching_0"] for each in (page.recipe.model, page.estimator))
    assert all(abs(after[name] - before[name]) > 0.01 for name in ("log_p1", "log_p2"))
    assert np.median(np.abs(page.disparity - page.truth.values)) < 0.5


def test_the_example_of_a_cloud(scene_folder, tmp_path):
    exec(examples("docs/multi-view.md"), names := {})
    assert len(names["photos_to_cloud"](scene_folder, tmp_path / "out").points) > 1000


@pytest.mark.full
def test_an_own_model_trains_and_the_pmap_step_equals_one_on_the_whole_batch():
    exec(examples("docs/own-model.md"), names := {})
    page = types.SimpleNamespace(**names)
    assert (page.estimator.model.width, page.devices) == (8, 2)
    batch = jax.vmap(page.plan.data.prepare)(page.keys.reshape(-1), None)
    whole = jax.value_and_grad(lambda own: page.loss(page.module.bind({"params": own}), batch, None, 0)[0])
    value, gradients = jax.jit(whole)(page.start)
    np.testing.assert_allclose(page.value, value, rtol=1e-5)
    for moment, gradient in zip(*map(jax.tree.leaves, (page.state[0].mu, gradients)), strict=True):
        np.testing.assert_allclose(moment, np.stack([0.1 * gradient] * 2), atol=1e-6)


@pytest.mark.parametrize("module", ["ops", "geometry", "classical", "layers", "losses", "models"])
def test_the_manual_names_every_public_function(module):
    named = set(re.findall(r"`(\w+)`", "".join(page.read_text() for page in ROOT.glob("docs/*.md"))))
    assert set(getattr(jaxcorr, module).__all__) - named <= {"Image", "Scalar", "batched", "CorrelationMode"}
