"""Pretrained weights are scored on samples that they have not seen, or the report says that they have."""

import hashlib
import json
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr import io, models, ops
from jaxcorr.cli import main
from jaxcorr.data import DATASETS, Dataset, Sample, middlebury_training, open_dataset
from jaxcorr.evaluate import held_out_weights
from jaxcorr.evaluate.held_out import describe_training
from jaxcorr.registry import Published, find_method
from jaxcorr.registry.weights import training_data


class Drift(models.FlowNetwork):
    @property
    def framing(self):
        return ops.Framing(1)

    @nn.compact
    def match(self, first, second, initial_flow=None, keep_all=False):
        speed = self.param("speed", nn.initializers.zeros, (2,))
        return models.Prediction((jnp.broadcast_to(speed, (*first.shape[:-1], 2)),), {})


@pytest.mark.parametrize(
    ("method", "name", "split", "expected"),
    [
        ("raft", "sintel", "training", "C_T_V2"),
        ("raft", "kitti2015-flow", "training", "C_T_V2"),
        ("raft", "flyingthings3d", "training", "chairs"),
        ("raft", "flyingthings3d", "validation", None),
        ("raft", "flyingchairs", "training", None),
        ("raft", "sintel", "test", None),
        ("raft", "middlebury-flow", "training", None),
        ("pwcnet", "sintel", "training", "things"),
        ("vcn", "kitti2015-flow", "training", "things"),
        ("maskflownet", "sintel", "training", "things-one-stage"),
        ("variational", "sintel", "training", None),
    ],
)
def test_the_default_gives_way_only_if_it_has_seen_the_split(method, name, split, expected):
    dataset = Dataset(name, "flow", Path(), "all", (Sample("a", tuple, tuple),), split=split)
    assert held_out_weights(method, dataset) == expected


def test_every_built_in_checkpoint_names_its_training_data():
    for method in filter(lambda row: row.is_builtin, map(find_method, jaxcorr.methods())):
        for name in method.published:
            assert {entry.partition("/")[0] for entry in training_data(method, name)} <= {*DATASETS, "flyingchairs-occ"}


def test_the_shipped_stereo_weights_have_seen_their_training_scenes_and_no_others(samples):
    estimator = jaxcorr.load("cbmv")
    parts = *middlebury_training(samples / "stereo"), open_dataset("middlebury-stereo", samples / "stereo/MiddEval3")
    assert [describe_training(estimator, part)[0]["seen"] for part in parts] == [len(parts[0].samples), 0, 0]


def test_the_command_chooses_unseen_weights_and_reports_seen_ones(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        io.write_image(f"training/clean/a/frame_000{number}.png", np.zeros((2, 4), np.uint8))
    io.write_flow("training/flow/a/frame_0001.flo", np.zeros((2, 4, 2)))
    published = {}
    for speed, (name, data) in enumerate({"tuned": ["sintel"], "vague": None, "fair": ["flyingchairs"]}.items()):
        file = Path(f"jaxcorr/weights/{name}.safetensors")
        io.write_weights(file, io.WeightFile({"params/speed": np.array([speed, 0], "f4")}, "drift", {}))
        published[name] = Published(f"file:///{file.name}", hashlib.sha256(file.read_bytes()).hexdigest()[:8], data)
    jaxcorr.register("drift", "flow", Drift(), published=published, replace=True)
    Path("copy.bin").write_bytes(Path("jaxcorr/weights/tuned.safetensors").read_bytes())

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(["eval", "sintel", ".", "--method", "drift", *words])
        assert not stop.value.code
        return " ".join(capfd.readouterr().out.split())

    def outcome(*words):
        report = json.loads(run("--json", *words))
        return report["scores"]["clean"]["epe"], report["protocol"]["seen"], len(report["protocol"]["notes"])

    assert outcome() == (2, 0, 0)
    assert outcome("--weights", "vague") == (1, None, 0)
    assert outcome("--weights", "copy.bin") == (0, 1, 1)
    text = run("--weights", "TUNED")
    assert all(part in text for part in ("tuned (trained on sintel)", "Not a held-out score", "fair have seen none"))
    submit = ("--split", "training", "--submission", "out")
    for words, speed in (((), 0), (("--weights", "fair", "--overwrite"), 2)):  # A submission keeps the usual default.
        run(*submit, *words)
        assert io.read_flow("out/clean/a/frame_0001.flo")[0].max() == speed
