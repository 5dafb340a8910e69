"""A recipe that has changed: noticing it, going on with it, and telling it from a change of software."""

import dataclasses
import json
import shutil
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxcorr import train
from jaxcorr.cli import main
from jaxcorr.train import changes, description, fingerprints, recipe_files, step


class Shift(nn.Module):
    def __call__(self, x):
        return x + self.variables["params"]["encoder"] + self.variables["params"]["head"]


def mean(model, batch, key, step):
    """Its gradient is 1 for both weights, so that each step of Adam moves them by the learning rate."""
    return model(batch).mean(), {"examples": batch.sum(), "noise": jax.random.uniform(key)}


def recipe(steps: int = 2, rate: float = 0.1, frozen: bool = False, remat: bool = False, weights: float = 0.0):
    def loss(model, *rest):
        return (nn.remat(mean) if remat else mean)(model, *rest)

    head = train.adamw(optax.linear_schedule(0, rate, 10) if frozen else rate, weight_decay=0)
    parts = {"encoder": optax.set_to_zero() if frozen else optax.sgd(rate), "head": head}
    return train.Recipe(
        model=train.Network(Shift(), {"params": dict.fromkeys(parts, np.float32(weights))}),
        data=train.Feed([np.float32(2**number) for number in range(16)]),
        loss=loss,
        optimizer=optax.partition(parts, {name: name for name in parts}),
        steps=steps,
        batch_size=2,
        log_every=1,
        extendable=True,
    )


def describe(source, **settings):
    return description.Description(recipe_files.call(source, settings))


def differences(old, new):
    return changes.compare(old.record, new.record, new.step_with)


def edited(**fields):
    return dataclasses.replace(recipe(frozen=True), **fields)


def history(folder):
    return json.loads((folder / "run.json").read_text())["changes"]


@pytest.fixture(scope="module")
def original():
    return describe(edited())


@pytest.fixture(scope="module")
def two_steps(tmp_path_factory):
    train.fit(recipe, folder := tmp_path_factory.mktemp("two steps"))
    return folder


@pytest.fixture
def folder(two_steps, tmp_path):
    return shutil.copytree(two_steps, tmp_path / "run")


def feed(**fields):
    return {"data": dataclasses.replace(recipe().data, **fields)}


@pytest.mark.parametrize(
    ("fields", "part"),
    [
        ({"optimizer": recipe(rate=0.01, frozen=True).optimizer}, "optimizer's schedule"),
        ({"loss": lambda model, batch, *_: 2 * model(batch).mean(), "accumulate": 2}, "training step"),
        ({"model": recipe(weights=1).model}, "initial weights"),
        (feed(prepare=lambda key, example: -example), "training step"),
        (feed(read=lambda example, rng: -example if example == 4 else example), "reading code"),
        (feed(examples=[*recipe().data.examples[:-1], np.float32(3)]), "data"),
    ],
)
def test_an_edit_is_noticed(original, fields, part):
    assert part in differences(original, describe(edited(**fields))).recipe


def test_what_does_not_decide_the_result_is_no_change(original, monkeypatch):
    def other_metrics(model, batch, key, step):
        return model(batch).mean(), {"largest": batch.max()}

    assert not differences(original, describe(edited(accumulate=2, steps=7))).summary
    assert differences(describe(recipe), describe(recipe, remat=True)).explained == ("training step",)
    devices = jax.devices()
    monkeypatch.setattr(jax, "devices", lambda: devices[:1])
    assert differences(original, describe(edited(loss=other_metrics))) == changes.Changes()


def test_a_program_counts_with_its_constants_but_not_with_their_rounding():
    def of(table, inner=jnp.sin, axis=0):
        def function(x):
            return jax.lax.scan(lambda x, _: (jax.jit(inner)(x * table).cumsum(axis), None), x, length=2)[0]

        return fingerprints.of_program(jax.make_jaxpr(function)(table))

    table = np.random.default_rng(0).normal(size=(300, 300)).astype(np.float32)
    one_entry = table + (np.arange(table.size).reshape(table.shape) == 4321).astype(np.float32)
    assert fingerprints.agree(of(table), of(np.nextafter(table, np.float32(9))))
    for other in (of(one_entry), of(table.T), of(1.01 * table), of(table, jnp.cos), of(table, axis=1)):
        assert not fingerprints.agree(of(table), other)


def test_a_gradient_rule_and_a_callback_count():
    def of(function):
        return fingerprints.of_program(jax.make_jaxpr(function)(1.0))

    def on_host(function):
        return of(lambda x: jax.pure_callback(function, jax.ShapeDtypeStruct((), jnp.float32), x))

    assert of(jax.grad(lambda x: x * x)) != of(jax.grad(lambda x: x * jax.lax.stop_gradient(x)))
    assert on_host(lambda x: x + 1) == on_host(lambda y: y + 1) != on_host(lambda x: x + 2)


def test_other_software_goes_on_unless_the_recipe_has_changed_too(original, folder, monkeypatch, capsys):
    monkeypatch.setattr(jax, "__version__", "99.0")
    monkeypatch.setattr(step, "materialize", lambda finite: ~~finite)
    assert not differences(original, describe(edited())).summary
    assert differences(original, describe(edited(loss=lambda model, batch, *_: model(batch).sum()))).summary
    assert differences(original, describe(recipe(rate=0.01, frozen=True))).summary
    monkeypatch.setattr(description.sysconfig, "get_python_version", lambda: "4.0")
    assert differences(original, describe(edited(loss=lambda model, batch, *_: model(batch).sum()))).summary
    train.fit(recipe, folder, steps=3)
    assert "training step cannot be checked" in capsys.readouterr().err
    (change,) = history(folder)
    assert (change["step"], change["conditions"]["jax"]["to"]) == (2, "99.0")


def test_a_new_rate_takes_effect_and_is_recorded_with_its_step(folder, runs):
    before = (folder / "run.json").read_text()
    with pytest.raises(ValueError, match=r"rate = 0\.1, not 0\.001\..*--allow-changes"):
        train.fit(recipe, folder, steps=4, rate=0.001)
    with pytest.raises(ValueError, match="Raise steps"):
        train.fit(recipe, folder, rate=0.001, allow_changes=True)
    with pytest.raises(ValueError, match="keeps its model and its weights"):
        train.fit(recipe, folder, steps=4, weights=1, allow_changes=True)
    assert (folder / "run.json").read_text() == before

    train.fit(recipe, folder, steps=4, rate=0.001, allow_changes=True)
    shutil.rmtree(folder / "checkpoints/4")  # As if it had been killed: the checkpoint has the old rate.
    trained = train.fit(recipe, folder, steps=4, rate=0.001)
    np.testing.assert_allclose(list(trained.variables["params"].values()), [-0.202] * 2, rtol=1e-4)
    assert [line["learning_rate"] for line in runs.lines(folder)] == pytest.approx([0.1, 0.1, 0.001, 0.001])
    (change,) = history(folder)
    assert (change["step"], change["settings"]) == (2, {"rate": {"from": 0.1, "to": 0.001}})
    with pytest.raises(ValueError, match=r"rate = 0\.001, not 0\.1"):
        train.fit(recipe, folder, steps=4)


def test_another_optimiser_and_batch_size_go_on_from_the_same_place(folder, runs):
    trained = train.fit(recipe, folder, steps=5, frozen=True, batch_size=4, allow_changes=True)
    assert trained.variables["params"]["encoder"] == pytest.approx(-0.2)
    assert trained.variables["params"]["head"] == pytest.approx(-0.2 - 0.02 - 0.03 - 0.04, rel=1e-4)
    assert sum(line["examples"] for line in runs.lines(folder)) == 2**16 - 1  # One epoch: each example once.


def test_a_new_seed_takes_effect(folder, tmp_path, runs):
    train.fit(recipe, folder, steps=3, seed=1, allow_changes=True)
    train.fit(recipe, tmp_path / "fresh", steps=3, seed=1)
    changed, fresh = (
        [(line["noise"], line["examples"]) for line in runs.lines(f)] for f in (folder, tmp_path / "fresh")
    )
    assert changed[1] != fresh[1]
    assert changed[2] == fresh[2]


def test_a_finished_stage_stays_as_it_is(folder, tmp_path):
    def staged(workdir, rate: float = 0.1):
        return dataclasses.replace(recipe(1, rate), model=train.fit(recipe, workdir / "run", rate=rate))

    trained = train.fit(staged, tmp_path, rate=0.001, allow_changes=True)
    assert trained.variables["params"]["head"] == pytest.approx(-0.201, rel=1e-4)
    assert json.loads((folder / "run.json").read_text())["settings"]["rate"] == 0.1


def test_the_command_changes_the_rate_of_a_released_work_folder(tmp_path, runs, monkeypatch):
    monkeypatch.setattr("jaxcorr.cli.options.keep_compiled_programs", lambda: None)
    shutil.copytree(Path(__file__).with_name("fixtures") / "format1", old := tmp_path / "old")
    with pytest.raises(SystemExit, match="0"):
        main(["train", runs.toy, f"--workdir={old}", "--set=learning_rate=0.001", "--set=steps=6", "--allow-changes"])
    assert [line["learning_rate"] for line in runs.lines(old)] == pytest.approx([0.03] * 5 + [0.001])
    assert [change["step"] for change in history(old)] == [5]
