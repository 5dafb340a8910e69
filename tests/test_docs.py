import inspect
import re
import runpy
import shlex
import types
from pathlib import Path

import jax
import numpy as np
import pytest
import typer

import jaxcorr
from jaxcorr.cli import app
from jaxcorr.registry import find_method

ROOT = Path(__file__).parents[1]


def examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]
TESTED_BELOW = ("docs/solvers-as-layers.md", "docs/multi-view.md", "docs/own-model.md")


@pytest.mark.full
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page) and page not in TESTED_BELOW])
def test_the_examples_run_and_write_their_files(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code := examples(page), {})
    assert {path.name for path in tmp_path.iterdir()} == set(re.findall(r'(?:write_\w+|export)\("(.*?)"', code))


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_have_the_options_methods_and_settings_that_the_manual_gives(page):
    """Those that need no training, download or cluster also run, in test_manual_commands.py."""
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)).replace("\\\n", "")
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(r"jaxcorr ([a-z-]+)(?: (.*))?$", blocks, re.MULTILINE):
        words = shlex.split(rest.rstrip("'").replace("...", "--workdir run --set data=x"), comments=True)
        given = commands[name].make_context(name, words).params
        settings = {setting.partition("=")[0] for setting in given.get("settings") or ()}
        assert given.get("method") in (None, *jaxcorr.methods())
        if name == "train":
            function = runpy.run_path(str(jaxcorr.train.recipes()[given["recipe"]]))["recipe"]
            assert settings <= inspect.signature(function).parameters.keys()
        elif given.get("method"):
            assert settings <= find_method(given["method"]).defaults.keys()
    assert set(re.findall(r"^make (\S+)", blocks, re.MULTILINE)) <= set((ROOT / "Makefile").read_text().split())


def test_the_table_of_methods_has_them_all_with_the_benchmarks_figures():
    rows = re.findall(r"^\| \[?`([\w-]+)`.*\|(.*)\|(.*)\|$", (ROOT / "docs/methods.md").read_text(), re.MULTILINE)
    assert sorted(name for name, *_ in rows) == sorted(jaxcorr.methods())
    benchmarks = (ROOT / "docs/benchmarks.md").read_text().splitlines()
    for name, *figures in rows:
        own = " ".join(line for line in benchmarks if line.startswith(f"| `{name}`"))
        assert set(re.findall(r"[\d.]+", " ".join(figures))) <= set(re.findall(r"[\d.]+", own))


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
@pytest.mark.two_devices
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
