import shutil

import jax
import numpy as np
import pytest

import jaxcorr
from jaxcorr import geometry, io, train
from jaxcorr.data import MissingSplit, open_dataset
from jaxcorr.evaluate import evaluate, score


def test_dtu_has_its_splits_and_cameras_that_fit_the_photos(dtu_folder):
    (dtu_folder / "Rectified/scan2_train/rect_002_5_r5000.png").unlink()
    training, held_out = (open_dataset("dtu", dtu_folder.parent, split=split) for split in ("training", "validation"))
    assert {sample.name[:6] for sample in training.samples} == {"scan2/"}
    assert (len(training.samples), training.left_out) == (20, ("scan2/rect_002_5_r5000",))
    assert [sample.name for sample in held_out.samples] == [f"scan3/rect_00{n}_3_r5000" for n in (1, 2, 3)]
    assert evaluate(jaxcorr.load("plane-sweep"), held_out).samples["scan3/rect_001_3_r5000"]["within_3"] > 80
    with pytest.raises(ValueError, match="many scenes"):
        open_dataset("dtu", dtu_folder, views=[1])


def test_dtu_in_a_bucket(dtu_folder, bucket):
    shutil.copytree(dtu_folder, bucket / "dtu")
    there, here = (open_dataset("dtu", root).samples[4] for root in ("gs://bucket/dtu", dtu_folder))
    jax.tree.map(np.testing.assert_array_equal, (there.inputs(), there.truth()), (here.inputs(), here.truth()))


def test_a_crop_keeps_images_cameras_and_depth_together(dtu_folder):
    feed = train.depth.crops([open_dataset("dtu", dtu_folder)], (32, 64), sources=3)
    (images, cameras, _), depth, valid = jax.jit(feed.prepare)(
        None, feed.read(feed.examples[0], np.random.default_rng(1))
    )
    assert (images.shape, valid[::4, ::4].all(), valid.sum()) == ((4, 32, 64, 3), True, 8 * 16)
    np.testing.assert_array_equal(images[1], images[3])
    tried = np.where(valid, depth, 1)[..., None] * np.array([1, 0.93, 1.07])
    warped, seen = geometry.warp_by_depth(images[2], cameras.select(0), cameras.select(2), tried)
    right, *wrong = np.abs(warped - images[0, :, :, None])[valid & seen.all(axis=-1)].mean(axis=(0, 2))
    assert right < 0.5 * min(wrong)
    feed = train.depth.crops([open_dataset("dtu", dtu_folder)], (96, 96))
    with pytest.raises(ValueError, match="scan2/rect_001_0_r5000 is 96x64, too small"):
        feed.read(feed.examples[0], np.random.default_rng(0))


def test_blendedmvs(scene_folder, tmp_path):
    for name, ending in (("5a3f", ".jpg"), ("5b00", "_masked.jpg")):
        folder = tmp_path / "blended" / name
        shutil.copytree(scene_folder / "cams", folder / "cams")
        shutil.copytree(scene_folder / "depths", folder / "rendered_depth_maps")
        shutil.copy(scene_folder / "pair.txt", folder / "cams")
        for image in scene_folder.glob("images/*"):
            io.write_image(folder / f"blended_images/{image.stem}{ending}", io.read_image(image))
    (cam := folder / "cams/00000002_cam.txt").write_text(cam.read_text().replace("1.5 6", "-1 6"))
    dataset = open_dataset("blendedmvs", folder.parent)
    assert [sample.inputs()[0].images.shape[0] for sample in dataset.samples] == [5, 4]
    assert "5b00/00000002" in dataset.left_out
    with pytest.raises(MissingSplit, match=r"validation_list\.txt"):
        open_dataset("blendedmvs", folder.parent, split="validation")
    (folder.parent / "validation_list.txt").write_bytes(b"\xef\xbb\xbf5b00\r\n\r\n")
    splits = (open_dataset("blendedmvs", folder.parent, split=split) for split in ("training", "validation"))
    assert [sample.name for split in splits for sample in split.samples] == ["5a3f/00000000", "5b00/00000000_masked"]


def test_depth_scores_of_known_errors(dtu_folder):
    dataset, errors = open_dataset("dtu", dtu_folder, split="validation"), np.tile([0, 3, -7, 400], (16, 6))
    scores = score(lambda sample: (sample.truth().values + errors, None), dataset).scores["all"]
    expected = {"within_2mm": 25, "within_4mm": 50, "within_8mm": 75, "delta_1.25": 75, "abs_error": 102.5}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
