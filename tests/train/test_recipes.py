import dataclasses
import inspect
import re
import shutil
from pathlib import Path
from typing import Literal

import jax
import numpy as np
import pytest

import jaxcorr
from jaxcorr import io, train
from jaxcorr.cli import main
from jaxcorr.registry import find_method
from jaxcorr.train.recipe_files import build
from jaxcorr.train.settings import convert


def signature(
    count: int,
    rate: float,
    on: bool,
    path: str,
    crop: tuple[int, int] | None,
    stage: Literal["a", "b"],
    file: Path,
    widths: list[int],
    size=(1, 2),
    clip=None,
): ...


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("count", "1e5", 100_000),
        ("rate", "1", 1.0),
        ("on", "False", False),
        ("path", "2015", "2015"),
        ("crop", "368x496", (368, 496)),
        ("crop", "[368, 496]", (368, 496)),
        ("crop", "None", None),
        ("stage", "B", "b"),
        ("file", "a/b", Path("a/b")),
        ("widths", "8,16", [8, 16]),
        ("clip", "0.5", 0.5),
        ("clip", "Soft", "Soft"),
        ("size", "3,4", (3, 4)),
    ],
)
def test_settings_take_their_types(name, text, value):
    assert repr(convert(inspect.signature(signature).parameters[name], text)) == repr(value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("smok", "Did you mean 'smoke'"),
        ("smoke --set step=3", "Did you mean 'steps'"),
        ("smoke --set steps=2.5", "steps must be a whole number"),
        ("smoke --set steps=0", "steps must be a whole number from 1"),
        ("smoke --set learning_rate=nan", "finite"),
        ("smoke --set accumulate=3", "no 3 equal parts"),
        ("raft", "needs the setting data"),
        ("raft --set data=nowhere", "nowhere.*data/00001_.*lmb.informatik"),
        ("raft --set data=. --set stage=kitti", "weights=FILE"),
        ("raft --set data=. --set stage=moon", "one of chairs, things"),
        ("raft --set data=. --set crop=64", "368x496"),
        ("empty.py", "function named recipe"),
        ("own.py", "own.py, line 2: invalid literal"),
    ],
)
def test_mistakes_get_one_line_and_leave_no_folder(arguments, message, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("empty.py").touch()
    Path("own.py").write_text("def recipe():\n    int('x')")
    with pytest.raises(SystemExit, match="1"):
        main(["train", "--workdir", "run", *arguments.split()])
    (line,) = capfd.readouterr().err.splitlines()
    assert re.search(message, line)
    assert not Path("run").exists()


@pytest.fixture
def real(samples, tmp_path):
    """The folders of the data sets. There are no samples of Things and HD1K, so those are others in their layouts."""
    chairs, kitti = samples / "flow/flyingchairs", samples / "flow/kitti2015"
    things, hd1k = tmp_path / "things", tmp_path / "hd1k"
    for number in (1, 2):
        image = io.read_image(chairs / f"data/00001_img{number}.ppm")
        io.write_image(things / f"frames_cleanpass/TRAIN/A/0000/left/000{5 + number}.png", image)
        grey = io.read_image(kitti / f"training/image_2/000010_{9 + number}.png")[..., 1]
        io.write_image(hd1k / f"hd1k_input/image_2/000000_00{9 + number}.png", grey)
    flow = things / "optical_flow/TRAIN/A/0000/into_future/left/OpticalFlowIntoFuture_0006_L.pfm"
    io.write_flow(flow, *io.read_flow(chairs / "data/00001_flow.flo"))
    io.write_flow(
        hd1k / "hd1k_flow_gt/flow_occ/000000_0010.png", *io.read_flow(kitti / "training/flow_occ/000010_10.png")
    )
    return {"chairs": chairs, "things": things, "sintel": samples / "flow/sintel", "kitti": kitti, "hd1k": hd1k}


def check_a_few_steps(runs, name, workdir, validate=True, **settings):
    recipe, _ = build(name, settings | {"steps": 3, "batch_size": 2, "log_every": 1})
    train.fit(recipe if validate else dataclasses.replace(recipe, validate=None), workdir)
    assert all(0 < loss < np.inf for loss in runs.losses(workdir))
    trained, before = jaxcorr.load(weights=workdir / "weights.safetensors").variables, recipe.model.variables
    changed = {
        key: jax.tree.leaves(jax.tree.map(lambda a, b: bool((np.array(a) != b).any()), trained[key], before[key]))
        for key in before
    }
    assert np.mean(changed["params"]) > 0.8
    assert set(changed.get("batch_stats", ())) <= {settings.get("stage", "chairs") == "chairs"}


@pytest.mark.rare
@pytest.mark.full
@pytest.mark.parametrize("stage", ["chairs", "things", "sintel", "kitti"])
@pytest.mark.parametrize("name", ["raft", "pwcnet"])
def test_each_stage_of_the_papers_runs(name, stage, real, runs, tmp_path):
    settings = {"data": real[stage], "stage": stage, "crop": (64, 64)}
    if stage != "chairs":
        jaxcorr.load(name, weights="random").save(tmp_path / "last.safetensors")
        settings["weights"] = tmp_path / "last.safetensors"
    if name == "raft":
        settings |= {"iterations": 2} | {key: real[key] for key in ("things", "kitti", "hd1k")}
    check_a_few_steps(runs, name, tmp_path / "run", **settings)


@pytest.mark.parametrize(
    ("name", "stage", "steps", "rates"),
    [
        ("raft", "chairs", 100_000, {0: 1.6e-5, 5000: 4e-4, 52_500: 2e-4}),
        ("pwcnet", "chairs", 1_200_000, {399_999: 1e-4, 400_000: 5e-5, 1_100_000: 6.25e-6}),
        ("pwcnet", "sintel", 300_000, {0: 3e-5, 45_000: 1.5e-5, 150_000: 2e-5, 195_000: 1e-5}),
    ],
)
def test_the_full_schedules(name, stage, steps, rates, real):
    recipe, _ = build(name, {"data": real[stage], "stage": stage, "weights": "random"})
    assert recipe.steps == steps
    for count, rate in rates.items():
        state = jax.tree.map(
            lambda leaf, n=count: leaf + n * (leaf.dtype == np.int32), recipe.optimizer.init(np.ones(1, np.float32))
        )
        _, state = recipe.optimizer.update(np.ones(1, np.float32), state, np.ones(1, np.float32))
        assert state[1].hyperparams["learning_rate"] == pytest.approx(rate, rel=1e-3)


@pytest.mark.full
def test_fine_tuning_starts_from_the_published_weights(samples, runs, tmp_path):
    shutil.copytree(samples / "flow/flyingchairs/data", tmp_path / "mine")
    (held_out := tmp_path / "mine/validation").mkdir()
    for file in tmp_path.glob("mine/00002*"):
        file.rename(held_out / file.name)
    records = jaxcorr.data.write_records("folder", tmp_path / "mine", tmp_path / "records")
    settings = {"data": records, "weights": samples.parent / "weights/raft-small.pth", "crop": (64, 96)}
    check_a_few_steps(runs, "finetune", tmp_path / "run", learning_rate=1e-6, **settings)
    pair = jaxcorr.data.open_dataset("folder", held_out).samples[0]
    assert runs.lines(tmp_path / "run")[-1]["validation/epe"] < np.linalg.norm(pair.truth().values, axis=-1).mean() / 2


@pytest.mark.rare
@pytest.mark.full
def test_the_recipe_on_generated_scenes_runs(runs, tmp_path):
    check_a_few_steps(runs, "raft-small-generated", tmp_path, size=(32, 32), iterations=2)
    assert runs.lines(tmp_path)[-1]["generated/epe"] > 0


@pytest.mark.rare
@pytest.mark.full
@pytest.mark.parametrize("method", [name for name in jaxcorr.methods("mvs") if find_method(name).is_network])
def test_each_stage_of_the_multi_view_papers_runs(method, dtu_folder, runs, tmp_path):
    settings = {"data": dtu_folder, "method": method, "crop": (32, 64)} | ({} if "patch" in method else {"planes": 8})
    check_a_few_steps(runs, "mvsnet", tmp_path / "run", **settings)
    assert 0 < runs.lines(tmp_path / "run")[-1]["validation/abs_rel"] < 1


@pytest.mark.rare
@pytest.mark.full
def test_each_stage_of_the_recipe_of_the_learned_sweep_runs(runs, tmp_path):
    check_a_few_steps(runs, "learned_sweep", tmp_path, validate=False, size=(16, 16))


def test_the_schedule_of_mvsnet(dtu_folder):
    recipe, _ = build("mvsnet", {"data": dtu_folder})
    assert (recipe.steps, recipe.batch_size, recipe.model.options["planes"]) == (100_000, 1, 256)
    one = np.ones(1, np.float32)
    state = jax.tree.map(lambda leaf: leaf + 20_000 * (leaf.dtype == np.int32), recipe.optimizer.init(one))
    assert recipe.optimizer.update(one, state)[1].hyperparams["learning_rate"] == pytest.approx(1e-3 * 0.9**2)


@pytest.mark.rare
@pytest.mark.full
def test_each_stage_of_the_recipe_on_generated_views_runs(runs, tmp_path):
    check_a_few_steps(runs, "mvsnet-generated", tmp_path, size=(32, 32), planes=8)
    assert runs.lines(tmp_path)[-1]["generated/abs_rel"] > 0


@pytest.mark.rare
@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "folder", "settings"),
    [
        ("learned_sgm", "stereo", {"rough": 0.5}),
        ("mc_cnn", "stereo/middlebury2006", {}),
        ("mc_cnn", "stereo/middlebury2006", {"architecture": "accurate"}),
    ],
    ids=["learned_sgm", "fast", "accurate"],
)
def test_each_stage_of_the_stereo_recipes_runs(name, folder, settings, samples, runs, tmp_path):
    settings = settings | {"data": samples / folder, "crop": (8, 32), "labels": 8}
    check_a_few_steps(runs, name, tmp_path, validate=False, **settings)


@pytest.mark.rare
@pytest.mark.full
def test_each_stage_of_the_flow_example_runs(runs, tmp_path):
    check_a_few_steps(runs, "learned_flow", tmp_path, validate=False, size=(16, 16))


@pytest.mark.rare
@pytest.mark.full
def test_each_stage_of_the_recipe_for_features_runs(runs, tmp_path):
    check_a_few_steps(runs, "dc_flow", tmp_path, size=(16, 16), speed=2.0)
