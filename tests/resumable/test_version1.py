"""Folders that version 0.1.0 wrote, from the frames and the scene that lie beside them."""

import shutil
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr import io, reconstruct
from jaxcorr.cli import main
from jaxcorr.results import OrientedDepthResult
from jaxcorr.video import Outputs, write_flows


def drift(image1, image2, edge=1.0):
    return jnp.full((*image1.shape[:2], 2), edge)


def wall(views):
    size = views.images.shape[1:3]
    return OrientedDepthResult(jnp.full(size, 3.0), jnp.ones(size), jnp.ones(size, bool), jnp.ones((*size, 3)))


@pytest.fixture
def old(tmp_path):
    jaxcorr.register("drift", "flow", drift)
    jaxcorr.register("wall", "mvs", wall)
    return shutil.copytree(Path(__file__).parent / "fixtures/version1", tmp_path / "old")


def mvs(old, *options, status="0"):
    with pytest.raises(SystemExit, match=status):
        main(["mvs", str(old / "scene"), "-o", str(old / "depth"), "--method=wall", "--agreeing=0", *options])


def test_a_clip_s_folder_keeps_its_settings_and_is_finished_by_today_s_code(old):
    clip, outputs = io.read_video(old / "frames"), Outputs(old / "flow", confidence=old / "confidence")
    with pytest.raises(FileExistsError, match=r"other settings \(edge=1.0\)"):
        write_flows(jaxcorr.load("drift", edge=2.0), clip, outputs)
    assert [write_flows(jaxcorr.load("drift"), clip, outputs).computed for _ in range(2)] == [3, 0]


def test_the_flow_that_a_warm_start_left_is_not_in_the_way(old):
    jaxcorr.register("drift", "flow", lambda a, b, initial_flow=None: drift(a, b), replace=True)
    for record in (old / "flow/.jaxcorr").glob("*.json"):
        record.write_text(record.read_text().replace('"warm_from": null', '"warm_from": 0'))
    np.save(old / "flow/.jaxcorr/1.npy", np.ones((16, 16, 2), np.float32))
    clip = io.read_video(old / "frames")
    assert write_flows(jaxcorr.load("drift"), clip, Outputs(old / "flow"), warm_start=True).computed == 3


def test_the_old_default_of_variational_is_no_other_setting(old, monkeypatch):
    for record in (old / "flow/.jaxcorr").glob("*.json"):
        record.write_text(record.read_text().replace("drift", "variational"))
    jaxcorr.register("variational", "flow", drift, replace=True)
    assert write_flows(
        jaxcorr.load("variational", edge=1.4), io.read_video(old / "frames"), Outputs(old / "flow")
    ).computed


def test_depth_maps_are_read_as_they_are_and_made_again_with_their_cloud(old, capsys):
    maps = reconstruct.DepthMaps(io.read_scene(old / "scene"), old / "depth")
    np.testing.assert_array_equal(maps.read_normals(0), np.ones((16, 16, 3)))
    assert len(reconstruct.fuse(maps, [0, 1], agreeing=0).points)
    mvs(old)
    assert "Wrote 2 depth maps" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["cloud.ply", "depths/00000001.pfm"])
def test_an_edited_map_or_cloud_is_replaced_only_when_asked(old, capsys, name):
    (file := old / "depth" / name).write_bytes(b"mine")
    for _ in range(2):  # In the old folder, and then in today's.
        mvs(old, status="1")
        assert ("--overwrite" in capsys.readouterr().err, file.read_bytes()) == (True, b"mine")
        mvs(old, "--overwrite")
        assert file.read_bytes() != b"mine"
        file.write_bytes(b"mine")


def test_found_cameras_are_kept(old, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    monkeypatch.setattr("jaxcorr.reconstruct.cameras.__version__", "0.1.0")
    assert [reconstruct.find_cameras(old / "frames", old / "colmap") for _ in range(2)] == [False, False]
    io.write_image(old / "frames/0.png", np.zeros((16, 16), np.uint8))
    with pytest.raises(ModuleNotFoundError):
        reconstruct.find_cameras(old / "frames", old / "colmap")
