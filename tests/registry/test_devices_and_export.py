import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr import io, reconstruct, video
from jaxcorr.data import open_dataset, synthetic
from jaxcorr.evaluate import evaluate
from jaxcorr.registry.devices import spread


@pytest.mark.two_devices
def test_jobs_run_at_once_on_all_devices_and_come_back_in_order():
    meeting = threading.Barrier(2, timeout=30)

    def job(number):
        meeting.wait()
        return jnp.asarray(number) + 1

    results = list(spread(job, range(6)))
    assert list(map(int, results)) == [1, 2, 3, 4, 5, 6]
    assert {result.device for result in results} == set(jax.local_devices())
    with jax.default_device(chosen := jax.local_devices()[1]):
        assert {result.device for result in spread(jnp.square, range(4))} == {chosen}


@pytest.mark.two_devices
def test_few_items_are_taken_ahead_and_an_error_comes_in_its_place():
    taken, done = [], []

    def items():
        for number in range(9):
            taken.append(number)
            yield number
        raise ValueError("damaged")

    with pytest.raises(ValueError, match="damaged"):
        for result in spread(int, items()):
            done.append(result)
            assert len(taken) <= len(done) + 3
    assert done == list(range(9))
    with pytest.raises(ZeroDivisionError):
        list(spread(lambda number: 1 / number, [1, 0, 2]))


@pytest.mark.two_devices
def test_scores_clips_and_scenes_are_the_same_on_one_device_and_on_two(scene_folder, tmp_path, monkeypatch):
    jaxcorr.register("shade", "flow", lambda a, b: (a - b)[..., :2])
    jaxcorr.register("murk", "mvs", lambda views: 2 + views.images.std(axis=(0, 3)))
    for number in range(5):
        io.write_flow(scene_folder / f"images/{number:08d}.flo", np.ones((60, 90, 2)))
    used, run = set(), jaxcorr.Estimator._run
    monkeypatch.setattr(jaxcorr.Estimator, "_run", lambda *args: used.add((found := run(*args))[0].device) or found)

    def work(folder):
        jobs = (
            lambda: evaluate(jaxcorr.load("shade"), open_dataset("folder", scene_folder / "images")).samples,
            lambda: video.write_flows(
                jaxcorr.load("shade"), io.read_video(scene_folder / "images"), video.Outputs(folder)
            ),
            lambda: reconstruct.DepthMaps(io.read_scene(scene_folder), folder).compute_all(
                jaxcorr.load("murk"), range(5)
            ),
        )
        results = [(used.clear(), job(), len(used))[1:] for job in jobs]
        files = {path.name: path.read_bytes() for path in [*folder.glob("*.flo"), *folder.glob("depths/*")]}
        return [result for result, _ in results], files, {count for _, count in results}

    *many, counts = work(tmp_path / "many")
    with jax.default_device(jax.local_devices()[0]):
        *one, count = work(tmp_path / "one")
    assert (counts, count, len(one[1])) == ({2}, {1}, 9)
    assert many == one


RELOAD = """
import sys, jax, numpy as np
inputs = np.load("inputs.npz").values()
np.savez("results.npz", **jax.export.deserialize(open("estimator.jax", "rb").read()).call(*inputs))
assert not {"jaxcorr", "flax"} & sys.modules.keys()
"""


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sgm", {"max_disparity": 11}),
        pytest.param("variational", {"check": True}, marks=[pytest.mark.full, pytest.mark.rare]),
        pytest.param("raft-small", {"weights": "random"}, marks=[pytest.mark.full, pytest.mark.rare]),
        pytest.param("plane-sweep", {}, marks=[pytest.mark.full, pytest.mark.rare]),
    ],
)
def test_an_exported_estimator_runs_without_jaxcorr(name, options, tmp_path):
    estimator = jaxcorr.load(name, **options)
    inputs = (
        synthetic.calibrated_views(37, 53)[:1]
        if name == "plane-sweep"
        else synthetic.stereo_pair(37, 53, disparity=6)[:2]
    )
    estimator.export(tmp_path / "estimator.jax", *inputs)
    np.savez(tmp_path / "inputs.npz", *jax.tree.leaves(inputs))
    subprocess.run([sys.executable, "-c", RELOAD], cwd=tmp_path, check=True)
    expected = {key: value for key, value in estimator(*inputs)._asdict().items() if value is not None}
    with np.load(tmp_path / "results.npz") as found:
        assert found.keys() == expected.keys()
        assert all(np.isclose(found[key], value, atol=1e-3).mean() > 0.99 for key, value in expected.items())


def test_an_export_for_other_platforms(tmp_path):
    jaxcorr.register("shade", "flow", lambda a, b: (a - b)[..., :2])
    jaxcorr.load("shade").export(tmp_path / "a.jax", *np.zeros((2, 4, 6, 3)), platforms=("cuda", "tpu"))
    assert jax.export.deserialize((tmp_path / "a.jax").read_bytes()).platforms == ("cuda", "tpu")


def test_exporting_stereo_needs_its_range(tmp_path):
    with pytest.raises(ValueError, match="max_disparity=64"):
        jaxcorr.load("sgm").export(tmp_path / "a.jax", np.zeros((8, 8)), np.zeros((8, 8)))
    assert not list(tmp_path.iterdir())
