import itertools

import cv2
import jax
import numpy as np
import pytest
from etils.epath import backend
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from jaxcorr import geometry, io
from jaxcorr.data import cards, synthetic


def write_cam(path, camera, depth_line):
    pose = np.r_[np.c_[camera.rotation, camera.translation], [[0, 0, 0, 1]]]
    extrinsic, intrinsic = ("\n".join(" ".join(map(str, row)) for row in m) for m in (pose, camera.intrinsics))
    path.write_text(f"extrinsic\n{extrinsic}\n\nintrinsic\n{intrinsic}\n\n{depth_line}\n")


def all_pairs(count):
    lines = (f"{v}\n{count - 1} " + " ".join(f"{o} 1.5" for o in range(count) if o != v) for v in range(count))
    return "\n".join([str(count), *lines])


@pytest.fixture
def scene_folder(tmp_path):
    """A generated scene in MVSNet's layout, with five views and the true depth of view 0."""
    folder = tmp_path / "scene"
    (folder / "cams").mkdir(parents=True)
    (folder / "images").mkdir()
    (images, cameras, _), (depth, _) = synthetic.calibrated_views(60, 90)

    for view in range(5):
        write_cam(folder / f"cams/{view:08d}_cam.txt", cameras.select(view), "1.5 6")
        cv2.imwrite(str(folder / f"images/{view:08d}.png"), images[view][..., ::-1])
    (folder / "pair.txt").write_text(all_pairs(5))
    io.write_depth(folder / "depths/00000000.pfm", depth)
    return folder


@pytest.fixture
def dtu_folder(tmp_path):
    """Three generated views in DTU's layout and units, as scans for testing (1), training (2) and validation (3)."""
    folder = tmp_path / "dtu"
    (folder / "Cameras/train").mkdir(parents=True)
    (folder / "Cameras/pair.txt").write_text(all_pairs(3))
    (images, cameras, _), depths = jax.device_get(cards.depth_scene(jax.random.key(0), (64, 96), shapes=0))
    small = geometry.Camera(cameras.intrinsics / [[4], [4], [1]], cameras.rotation, 430 * cameras.translation)
    for view, scan in itertools.product(range(3), (1, 2, 3)):
        write_cam(folder / f"Cameras/train/{view:08d}_cam.txt", jax.device_get(small.select(view)), "425 2.5")
        depth = 430 * depths[view, ::4, ::4]
        io.write_depth(folder / f"Depths/scan{scan}_train/depth_map_{view:04d}.pfm", depth)
        for light in range(7):
            io.write_image(folder / f"Rectified/scan{scan}_train/rect_{view + 1:03d}_{light}_r5000.png", images[view])
    return folder


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A folder that `etils.epath` takes for `gs://bucket`. As in a real one, files cannot be appended to."""

    class Storage(DirFileSystem):
        def _join(self, path):
            return super()._join(path.removeprefix("gs://") if isinstance(path, str) else path)

        def open(self, path, mode="rb", **options):
            assert "a" not in mode
            return super().open(path, mode, **options)

    storage = Storage(tmp_path / "cloud", LocalFileSystem(auto_mkdir=True), skip_instance_cache=True)
    monkeypatch.setattr(backend.fsspec_backend, "_get_filesystem", lambda name: storage)
    (folder := tmp_path / "cloud/bucket").mkdir(parents=True)
    return folder
