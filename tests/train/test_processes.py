"""Whole processes: other numbers of devices and hosts, signals, and `kill -9`."""

import random
import shutil
import signal
import time

import numpy as np
import pytest

import jaxcorr

pytestmark = pytest.mark.full


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.001)


def logged(workdir):
    file = workdir / "metrics.jsonl"
    return file.read_bytes().count(b"\n") if file.exists() else 0


def test_the_smoke_recipe_has_the_same_losses_on_any_layout(tmp_path, runs):
    layouts = {"one": {}, "four": {"devices": 4}, "two hosts": {"devices": 2, "processes": 2}}
    for name, layout in layouts.items():
        runs.run("smoke", tmp_path / name, **layout)
        np.testing.assert_allclose(runs.losses(tmp_path / name), runs.losses(tmp_path / "one"), rtol=1e-4)
        scores = [runs.lines(tmp_path / folder)[-1]["generated/epe"] for folder in (name, "one")]
        np.testing.assert_allclose(*scores, rtol=1e-3)
    estimator = jaxcorr.load("raft-small", weights=tmp_path / "two hosts/weights.safetensors")
    assert estimator.model.design.hidden == 16


def test_saved_on_four_devices_it_goes_on_on_one_and_two(tmp_path, runs):
    runs.run(runs.toy, tmp_path / "four", devices=4)
    for devices in (1, 2):
        shutil.copytree(tmp_path / "four", workdir := tmp_path / str(devices))
        for step in (10, 12):
            shutil.rmtree(workdir / f"checkpoints/{step}")
        assert "from step 5" in runs.run(runs.toy, workdir, devices=devices)[0]
        np.testing.assert_allclose(runs.losses(workdir), runs.losses(tmp_path / "four"), rtol=1e-4)
        for name, array in runs.weights(workdir).items():
            np.testing.assert_allclose(array, runs.weights(tmp_path / "four")[name], atol=1e-4)


def test_sigterm_on_one_host_stops_both_at_one_saved_step(tmp_path, runs, monkeypatch):
    settings = {"steps": 200, "pause": 0.1, "checkpoint_every": 1000}
    caches = [tmp_path / "first cache", tmp_path / "second cache"]
    hosts = runs.start(runs.toy, workdir := tmp_path / "hosts", processes=2, caches=caches, **settings)
    wait_for(lambda: logged(workdir) >= 3, hosts[1])
    hosts[1].terminate()
    runs.finish(hosts, status=128 + signal.SIGTERM)
    (step,) = runs.checkpoints(workdir)
    assert step == logged(workdir) < 200
    assert not list(tmp_path.glob("* cache/*"))  # Only the first host would find its programs again.

    monkeypatch.setenv("TOY_READS", str(tmp_path))
    printed = runs.run(runs.toy, workdir, processes=2, caches=caches[:1] * 2, **settings | {"steps": step + 4})
    assert list(caches[0].glob("*train_step*"))
    assert ["Wrote" in text for text in printed] == [True, False]
    # Half of each batch of 8, after four reads for the fingerprint.
    assert [len((tmp_path / rank).read_text().split()) for rank in "01"] == [4 * 4 + 4] * 2
    runs.run(runs.toy, tmp_path / "alone", steps=step + 4)
    np.testing.assert_allclose(runs.losses(workdir), runs.losses(tmp_path / "alone"), rtol=1e-4)


def test_an_error_on_one_host_ends_both(tmp_path, runs, monkeypatch):
    monkeypatch.setenv("TOY_READS", str(tmp_path))
    (tmp_path / "1").mkdir()  # Host 1 cannot write its list of reads.
    first, second = runs.start(runs.toy, tmp_path / "run", processes=2)
    assert "Is a directory" in second.communicate(timeout=200)[0]
    first.communicate(timeout=200)
    assert (second.returncode, first.returncode != 0) == (1, True)


def test_ctrl_c_saves_before_the_command_ends(tmp_path, runs):
    (process,) = runs.start(runs.toy, tmp_path, steps=2000, pause=0.1, checkpoint_every=1000)
    wait_for(lambda: logged(tmp_path) >= 3, process)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in runs.finish([process], status=128 + signal.SIGINT)[0]
    assert runs.checkpoints(tmp_path) == [logged(tmp_path)]


def test_kill_9_at_any_moment_changes_nothing(tmp_path, runs):
    runs.run(runs.toy, whole := tmp_path / "whole", steps=150)
    workdir, rng, cut_saves = tmp_path / "killed", random.Random(0), 0

    def unfinished():
        return list(workdir.glob("checkpoints/*tmp*"))

    for attempt in range(6):
        (process,), done = runs.start(runs.toy, workdir, steps=150), logged(workdir)
        wait_for(lambda: logged(workdir) > done + 5, process)  # noqa: B023
        if attempt % 2:
            time.sleep(rng.uniform(0, 0.1))
        else:
            wait_for(unfinished, process)
        process.kill()
        runs.finish([process], status=-signal.SIGKILL)
        cut_saves += bool(unfinished())
    assert cut_saves
    runs.run(runs.toy, workdir, steps=150)
    assert runs.losses(workdir) == runs.losses(whole)
    np.testing.assert_equal(runs.weights(workdir), runs.weights(whole))
    assert not unfinished()
