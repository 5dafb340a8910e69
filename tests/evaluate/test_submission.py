import cv2
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr import io
from jaxcorr.cli import main
from jaxcorr.data import MissingSplit, open_dataset
from jaxcorr.evaluate import evaluate, write_submission


def images(root, *names):
    for name in names:
        io.write_image(root / name, np.zeros((4, 6, 3), np.uint8))
    return root


@pytest.fixture(autouse=True)
def _methods():
    jaxcorr.register("far", "flow", lambda a, b: jnp.broadcast_to(jnp.array([700, -2.5]), (4, 6, 2)))
    jaxcorr.register("near", "stereo", lambda a, b, *, min_disparity, max_disparity: jnp.full((4, 6), -1.0))


def test_sintel(tmp_path):
    images(tmp_path, *(f"test/{group}/wall/frame_000{n}.png" for group in ("clean", "final") for n in (1, 2, 3)))
    command = ["eval", "sintel", str(tmp_path), "--method", "far", "--submission", str(out := tmp_path / "out")]
    with pytest.raises(SystemExit, match="0"):
        main(command)
    files = [out / f"{group}/wall/frame_000{n}.flo" for group in ("clean", "final") for n in (1, 2)]
    assert sorted(out.glob("[!.]*/**/*.*")) == files
    assert cv2.readOpticalFlow(str(files[0]))[0, 0].tolist() == [700, -2.5]
    with pytest.raises(ValueError, match="not public"):
        evaluate(jaxcorr.load("far"), open_dataset("sintel", tmp_path, split="test"))


@pytest.mark.parametrize(
    ("name", "file", "stored"),
    [
        ("kitti2015-flow", "flow/000003_10.png", [1, 32768 - 160, 65535]),
        ("kitti2012-flow", "000003_10.png", [1, 32768 - 160, 65535]),
        ("kitti2015-stereo", "disp_0/000003_10.png", 1),
    ],
)
def test_kitti_values_are_clipped_and_stay_valid(tmp_path, name, file, stored):
    images(
        tmp_path, *(f"testing/{camera}/000003_1{n}.png" for camera in ("image_2", "image_3", "colored_0") for n in "01")
    )
    estimator = jaxcorr.load("far") if "flow" in name else jaxcorr.load("near", max_disparity=4)
    assert write_submission(estimator, open_dataset(name, tmp_path, split="test"), tmp_path) == [tmp_path / file]
    assert cv2.imread(str(tmp_path / file), cv2.IMREAD_UNCHANGED)[0, 0].tolist() == stored


def test_a_submission_goes_on_and_never_mixes_methods_or_images(tmp_path):
    def stopping(samples):
        yield samples[0]
        raise KeyboardInterrupt

    images(tmp_path, *(f"test/clean/{scene}/frame_000{n}.png" for scene in "abc" for n in (1, 2)))
    jaxcorr.register("still", "flow", lambda a, b: jnp.zeros((4, 6, 2)))
    dataset, out = open_dataset("sintel", tmp_path, split="test"), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        write_submission(jaxcorr.load("far"), dataset, out, progress=stopping)
    (first,) = out.rglob("*.flo")
    written = first.stat().st_ino
    with pytest.raises(FileExistsError, match=r"other settings \(method=far\)"):
        write_submission(jaxcorr.load("still"), dataset, out)
    files = write_submission(jaxcorr.load("far"), dataset, out)
    assert (sorted(out.rglob("*.flo")), first.stat().st_ino) == (files, written)
    assert [path.name for path in out.rglob(".*")] == [".jaxcorr"]

    io.write_image(tmp_path / "test/clean/c/frame_0002.png", np.ones((4, 6, 3), np.uint8))
    with pytest.raises(FileExistsError, match=r"c/frame_0001.flo was made with other images"):
        write_submission(jaxcorr.load("far"), dataset, out)
    write_submission(jaxcorr.load("still"), dataset, out, overwrite=True)
    assert not any(io.read_flow(file)[0].any() for file in files)


def test_a_submission_goes_on_in_a_bucket(tmp_path, bucket):
    dataset = open_dataset(
        "sintel", images(tmp_path, *(f"test/clean/a/frame_000{n}.png" for n in (1, 2, 3))), split="test"
    )
    write_submission(jaxcorr.load("far"), dataset, "gs://bucket/out")
    first, second = sorted(bucket.rglob("*.flo"))
    written = first.stat().st_mtime_ns
    second.unlink()
    write_submission(jaxcorr.load("far"), dataset, "gs://bucket/out")
    assert (first.stat().st_mtime_ns, second.read_bytes()) == (written, first.read_bytes())


def test_training_pairs_do_not_pass_for_test_pairs(tmp_path):
    images(tmp_path, "training/image_2/000000_10.png", "training/image_2/000000_11.png")
    for root in (tmp_path, tmp_path / "training"):
        with pytest.raises(MissingSplit, match="testing/image_2"):
            open_dataset("kitti2015-flow", root, split="test")
