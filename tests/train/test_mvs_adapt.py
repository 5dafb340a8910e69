"""Self-supervised multi-view training: crops, labels, uncertainty, the loss, and the recipe."""

import shutil

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr import geometry, io, losses, models, ops, train
from jaxcorr.data import open_dataset, synthetic
from jaxcorr.evaluate import evaluate
from jaxcorr.geometry import Camera
from jaxcorr.registry import table
from jaxcorr.train import depth_labels, label_fusion, photos, uncertainty
from jaxcorr.train.depth import Example, regression
from jaxcorr.train.recipe_files import build


class Guess(models.DepthNetwork):
    """Its depth is `2 + level` times the mean square of features that are all 1."""

    stride = 2

    def encode(self, image):
        return {"ones": jnp.ones((*image.shape[:-1], 16))}

    @nn.compact
    def match(self, features, views, key=None, keep_all=False):
        products = features["ones"][..., 0, :, :, :] * features["ones"][..., 1, :, :, :]
        depth = (2 + self.param("level", nn.initializers.zeros, ())) * products.mean(axis=-1)
        return models.Prediction((depth[..., ::2, ::2], depth), {})


@pytest.fixture
def guess(monkeypatch):
    monkeypatch.setattr(table, "_TABLE", dict(table._TABLE))
    jaxcorr.register("guess", "mvs", Guess(), differentiable=True)
    return jaxcorr.load("guess", weights="random")


def test_crops_of_the_sources_show_the_crop_of_the_reference(scene_folder):
    shot = photos.open_scenes(scene_folder, multiple=2)[0]
    feed = photos.crops([shot], (32, 48), sources=5, labels={shot: scene_folder / "depths/00000000.pfm"})
    for index in range(3):
        (images, cameras, _), depth, valid = jax.jit(feed.prepare)(jax.random.key(0), feed.stream(0)[index])
        true, wrong = (
            losses.synthesis_loss(images, cameras, scale * depth, distance=losses.charbonnier_distance)
            for scale in (1, 1.5)
        )
        assert images.shape == (6, 32, 48, 3)
        assert valid.all()
        assert 0 < true < wrong / 2


def test_a_folder_of_scenes_is_opened_without_its_depth_files(scene_folder, tmp_path):
    (scene_folder / "depths/00000000.pfm").write_text("damaged")
    shutil.copytree(scene_folder, tmp_path / "other")
    (tmp_path / "other/pair.txt").write_text("2\n0\n1 1 1.0\n1\n0\n")
    (tmp_path / "notes").mkdir()
    shots = photos.open_scenes(tmp_path)
    assert [(shot.view, shot.size) for shot in shots] == [(view, (64, 96)) for view in (0, 0, 1, 2, 3, 4)]
    assert photos.crops(shots, (160, 64)).stream(0)[0][0].shape == (3, 64, 64, 3)
    io.write_image(scene_folder / "images/00000000.png", np.zeros((240, 360, 3), np.uint8))
    with pytest.raises(ValueError, match="camera seems made for"):
        photos.open_scenes(scene_folder)


def test_fusion_drops_what_the_views_dispute_and_borrows_what_they_share():
    cameras = [Camera(np.diag([8.0, 8, 1]), np.eye(3), np.array([move, 0, 0.0])) for move in (0, 1, -1)]
    own, others = np.full((4, 16), 4.03, np.float32), [(np.full((4, 16), 4, np.float32), c) for c in cameras[1:]]
    own[:, 6:9] = 3
    expected = np.where((own > 4) & (np.abs(np.arange(16) - 7.5) < 6), 4.01, 0)
    np.testing.assert_allclose(confirmed := label_fusion.confirm((own, cameras[0]), others), expected, rtol=1e-5)
    np.testing.assert_allclose(label_fusion.borrow((confirmed, cameras[0]), others), np.maximum(expected, 4), rtol=1e-5)


def test_dropout_has_the_binomial_spread_and_keeps_the_mean(guess):
    views = synthetic.calibrated_views(4, 6, sources=1)[0]._replace(depth_range=np.array([0.1, 9]))
    depth, spread, _ = uncertainty.monte_carlo(guess, views, jax.random.key(0), draws=100, rate=0.2)
    np.testing.assert_allclose(depth, 2, rtol=0.04)
    np.testing.assert_allclose(spread, (0.2 / 0.8 / 16) ** 0.5, rtol=0.2)


def test_the_loss_is_the_weighted_sum_of_its_terms_from_one_run(guess):
    views, (depth, valid) = synthetic.calibrated_views(8, 12, sources=2)
    batch = jax.tree.map(
        lambda leaf: jnp.array(leaf)[None], Example(views._replace(images=views[0] / 255), depth, valid)
    )
    jaxcorr.register("still", "flow", lambda image1, image2: jnp.zeros((*image1.shape[:2], 2)))
    loss, calls = train.SelfSupervised(regression(), 2.0, losses.charbonnier_distance, 3.0, jaxcorr.load("still")), []

    def model(*arguments, **options):
        calls.append(options)
        return guess.model.apply(guess.variables, *arguments, **options)

    total, terms = jax.jit(lambda batch: loss(model, batch, jax.random.key(0), jnp.array(0)))(batch)
    assert len(calls) == 1
    np.testing.assert_allclose(terms["consistency"], views.cameras.intrinsics[0, 0, 0] * 0.2 / 2, rtol=1e-4)
    np.testing.assert_allclose(total, terms["labels"] + 2 * terms["synthesis"] + 3 * terms["consistency"], rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rounds": 0, "synthesis": 0}, "nothing to learn from"),
        ({"crop": (31, 32)}, "multiples of 2"),
        ({"teacher": "sgm"}, "sgm is a stereo method"),
        ({"draws": 4}, "teacher=self"),
        ({"draws": 1, "teacher": "self"}, "at least 2 draws"),
        ({"consistency": 1, "flow": "sgm"}, "needs a flow method"),
        ({"finer": 0}, "finer must be"),
        ({"steps": 0}, "steps must be"),
    ],
)
def test_bad_settings_are_refused_before_any_labelling(settings, message, guess, scene_folder, tmp_path):
    with pytest.raises(ValueError, match=message):
        build("mvs_adapt", {"data": scene_folder, "method": "guess", "weights": "random"} | settings, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.full
def test_holes_are_closed_with_the_planes_on_their_side_of_an_edge():
    x, y = np.moveaxis(ops.pixel_grid(64, 96), -1, 0)
    depth, image = 1 / np.where(x < 48, 0.5 + 0.002 * y, 0.25 + 0.0005 * x), (x < 48)[..., None].astype(np.float32)
    closed = label_fusion.close_holes(image, np.where((abs(x - 40) < 20) & (abs(y - 32) < 16), 0, depth))
    assert np.abs(closed / depth - 1)[abs(x - 47.5) > 4].max() < 0.05  # The sides differ by a factor of 2.
    assert not label_fusion.close_holes(image, np.zeros_like(depth)).any()


@pytest.mark.full
def test_rounds_go_on_from_each_other_and_labels_are_made_once(guess, scene_folder, runs, tmp_path):
    jaxcorr.register("wall", "mvs", lambda views: jnp.full(views.images.shape[1:3], 3.0))
    settings = {"data": scene_folder, "method": "guess", "weights": "random", "teacher": "wall", "rounds": 2}
    settings |= {"steps": 40, "learning_rate": 0.1, "synthesis": 0, "finer": 2, "draws": 2, "dropout": 1e-6}
    trained = train.fit("mvs_adapt", run := tmp_path / "run", **settings)
    assert abs(trained.variables["params"]["level"] - 1) < 0.05
    assert runs.lines(run)[0]["error"] < runs.lines(run / "round1")[0]["error"] / 3

    files = {file: file.stat().st_mtime_ns for file in run.rglob("*.pfm")}
    (lost := next(run.glob("labels/*/labels/*.pfm"))).unlink()
    train.fit("mvs_adapt", run, **settings)
    assert [file for file in run.rglob("*.pfm") if file.stat().st_mtime_ns != files.get(file)] == [lost]

    doubtful = depth_labels.Labelling(draws=4, dropout=0.5)
    with pytest.raises(ValueError, match="too few to learn from"):
        depth_labels.label_scenes(guess, photos.open_scenes(scene_folder), tmp_path / "labels", doubtful)


@pytest.mark.rare
@pytest.mark.full
def test_synthesis_and_flow_alone_find_the_depth(guess, scene_folder, tmp_path):
    views, texture = io.read_scene(scene_folder).views(0), io.read_image(scene_folder / "images/00000000.png") / 255
    for view in range(5):  # A wall at a depth of 3.
        homography = geometry.plane_homography(views.cameras.select(view), views.cameras.select(0), 3.0)
        image = geometry.warp_homography(texture, homography, fill=None)[0]
        io.write_image(scene_folder / f"images/{view:08d}.png", image)
    settings = {"data": scene_folder, "method": "guess", "weights": "random", "steps": 60, "learning_rate": 0.1}
    for name, terms in {
        "images": {"synthesis": 1, "smoothness": 1},
        "flow": {"synthesis": 0, "consistency": 1},
    }.items():
        trained = train.fit("mvs_adapt", tmp_path / name, rounds=0, **settings, **terms)
        assert abs(trained.variables["params"]["level"] - 1) < 0.1


@pytest.mark.rare
@pytest.mark.optimised
@pytest.mark.full
def test_adapting_with_no_truth_lowers_the_true_error(samples, tmp_path):
    scene, start = samples / "mvs/hololens_table", samples.parent / "weights/patchmatchnet.ckpt"
    shutil.copytree(scene, tmp_path / "scene", ignore=shutil.ignore_patterns("depths"))
    trained = train.fit("mvs_adapt", tmp_path / "run", data=tmp_path / "scene", weights=start, steps=60)
    scored = open_dataset("mvsnet", scene, views=[2])
    before, after = (
        next(iter(evaluate(estimator, scored).samples.values()))["within_5"]
        for estimator in (jaxcorr.load(weights=start), trained)
    )
    assert after > before + 3
