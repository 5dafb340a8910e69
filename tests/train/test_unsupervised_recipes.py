"""The recipes that need no truth, on copies of real data sets from which every file of truth has been left out."""

import dataclasses
import functools
import shutil

import jax
import numpy as np
import pytest

import jaxcorr
from jaxcorr import io, models, train
from jaxcorr.cli import main
from jaxcorr.data import open_dataset
from jaxcorr.registry.weights import flatten
from jaxcorr.train import hosts, step
from jaxcorr.train.recipe_files import build

STAGES = {
    **{f"smurf-{setting}": ("smurf", {"setting": setting, "iterations": 2}) for setting in ("sintel", "kitti")},
    **{f"uflow-{setting}": ("uflow", {"setting": setting}) for setting in ("sintel", "kitti")},
    **{f"ddflow-{stage}": ("ddflow", {"stage": stage}) for stage in ("warm-up", "teacher", "ddflow")},
    "selflow-kitti": ("ddflow", {"stage": "selflow", "setting": "kitti"}),
    **{f"back2future-{stage}": ("back2future", {"stage": stage}) for stage in ("hard", "sintel", "kitti")},
    "small": ("uflow_small", {}),
}


@pytest.fixture
def frames(samples, tmp_path):
    shutil.copytree(samples / "flow/sintel/training/clean/alley_1", tmp_path / "frames/clean/alley_1")
    return tmp_path / "frames"


def a_few_steps(stage, frames, tmp_path):
    name, settings = STAGES[stage]
    settings = settings | {"data": frames, "steps": 3, "batch_size": 1, "crop": (64, 64), "log_every": 1}
    if settings.get("stage") not in (None, "warm-up", "hard"):
        tiny = {"design": models.PWCDesign((8, 8, 8), (8,), radius=1, residual=True), "context": False}
        method, options = ("pwcnet", tiny) if name == "ddflow" else (name, {"velocity": "hard"})
        settings["weights"] = tmp_path / "last.safetensors"
        jaxcorr.load(method, weights="random", **options).save(settings["weights"])
    return dataclasses.replace(build(name, settings)[0], validate=None)


def check_run(runs, workdir, before):
    assert all(0 < loss < np.inf for loss in runs.losses(workdir))
    trained = runs.weights(workdir)
    assert np.mean([(trained[key] != old).any() for key, old in flatten(before).items() if "kernel" in key]) > 0.9


@pytest.mark.full
@pytest.mark.parametrize("stage", [s if "selflow" in s else pytest.param(s, marks=pytest.mark.rare) for s in STAGES])
def test_each_stage_without_truth_runs(stage, frames, runs, tmp_path):
    recipe = a_few_steps(stage, frames, tmp_path)
    train.fit(recipe, tmp_path / "run")
    check_run(runs, tmp_path / "run", recipe.model.variables)
    lines = runs.lines(tmp_path / "run")
    assert 0.5 < lines[0]["visible"] <= 1
    if stage.startswith("uflow"):  # An untrained SMURF is too far off for its teacher to be trusted anywhere.
        assert lines[0]["teaching"] == 0 < lines[-1]["teaching"]


@pytest.mark.full
@pytest.mark.two_devices
def test_teaching_lowers_for_a_tpu(frames, tmp_path):
    recipe = dataclasses.replace(a_few_steps("selflow-kitti", frames, tmp_path), batch_size=2)
    mesh = hosts.make_mesh(2)
    state = jax.eval_shape(functools.partial(step.initial_state, recipe), recipe.model.variables)
    batch = jax.tree.map(lambda leaf: np.stack([leaf] * 2), recipe.data.stream(0)[0])
    assert jax.export.export(step.jit_step(recipe, mesh), platforms=["tpu"])(state, batch).nr_devices == 2


@pytest.mark.rare
@pytest.mark.full
def test_each_stage_of_many_frames_runs(samples, frames, runs, tmp_path):
    start = jaxcorr.load(weights=samples.parent / "weights/raft-small.pth")
    settings = {"steps": 3, "batch_size": 1, "crop": (32, 32), "iterations": 2, "label_iterations": 2, "inpainting": 5}
    paths = {"data": frames, "weights": start.weights, "labels": tmp_path / "labels"}
    train.fit("smurf_multi_frame", tmp_path / "run", max_size=96, log_every=1, **settings, **paths)
    check_run(runs, tmp_path / "run", start.variables)
    assert [io.read_flow(file)[0].shape for file in tmp_path.glob("labels/*/*.flo")] == [(41, 96, 2)]


@pytest.mark.optimised
@pytest.mark.full
def test_adapting_on_a_video_with_no_truth_lowers_the_true_error(samples, runs, tmp_path):
    pair = next(s for s in open_dataset("middlebury-flow", samples / "flow/middlebury").samples if "Whale" in s.name)
    window = np.s_[220:380, 60:252]
    images, (truth, known) = [image[window] for image in pair.inputs()], (array[window] for array in pair.truth())
    io.write_video(tmp_path / "clip.mp4", images)
    start, run = samples.parent / "weights/raft-small.pth", tmp_path / "run"
    settings = {"data": tmp_path / "clip.mp4", "weights": start, "steps": 30, "crop": "128x128"}
    with pytest.raises(SystemExit, match="0"):
        main(["train", "smurf_adapt", "--workdir", str(run), *(f"--set={k}={v}" for k, v in settings.items())])
    flows = (jaxcorr.load(weights=weights)(*images).flow for weights in (start, run / "weights.safetensors"))
    before, after = (np.linalg.norm(flow - truth, axis=-1)[known].mean() for flow in flows)
    assert after < 0.9 * before
    assert runs.lines(run)[-1]["footage/census"] < runs.lines(run)[-1]["footage/census_at_start"]


def test_adapting_takes_a_network_that_has_no_iterations(frames, tmp_path):
    design = models.PWCDesign((4, 4), (4,), radius=1)
    jaxcorr.load("pwcnet", weights="random", design=design, context=False).save(tmp_path / "last.safetensors")
    assert (
        build("smurf_adapt", {"data": frames, "weights": tmp_path / "last.safetensors"})[0].model.model.design == design
    )


def test_smurf_without_weights_points_to_the_recipe():
    with pytest.raises(ValueError, match=r"no published weights.*jaxcorr train smurf_adapt"):
        jaxcorr.load("smurf")
