"""Ground truth of another size than the images. A slanted plane is known along every ray, so any shift shows."""

import cv2
import numpy as np
import pytest

from jaxcorr import io, train
from jaxcorr.data import open_dataset
from jaxcorr.evaluate import score

SIZE = (48, 80)
K = np.array([[400.0, 0, 41.6], [0, 390, 22.3], [0, 0, 1]])
PAIRS = "2\n0\n1 1 1.0\n1\n1 0 1.0\n"


def plane(intrinsics, size):
    """It changes by over 0.7 mm from one pixel of the image to the next."""
    y, x = np.indices(size)
    return 650 / (np.stack([x, y, np.ones_like(x)], -1) @ np.linalg.inv(intrinsics).T @ [0.7, -0.5, 1])


def resized(scale):
    return np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]]) @ K


def write_views(root, cam, image, intrinsics):
    rows = "\n".join(" ".join(map(str, row)) for row in intrinsics)
    for view in (0, 1):
        (path := root / cam.format(view)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"extrinsic\n1 0 0 {-50 * view}\n0 1 0 0\n0 0 1 0\n0 0 0 1\nintrinsic\n{rows}\n425 935\n")
        io.write_image(root / image.format(view, view + 1), np.full((*SIZE, 3), 128, np.uint8))


def dtu(root, edit=lambda depth: depth, cameras="Cameras"):
    small = K / [[4], [4], [1]]
    write_views(root, cameras + "/train/{:08d}_cam.txt", "Rectified/scan3_train/rect_{1:03d}_3_r5000.png", small)
    (root / cameras / "pair.txt").write_text(PAIRS)
    io.write_depth(root / "Depths/scan3_train/depth_map_0000.pfm", edit(plane(small, (12, 20))))
    return open_dataset("dtu", root, split="validation")


def dtu_raw(root, visual=255):
    """The photo is a crop at (10, 6) of a frame of 100x60, which is half of the depth map's."""
    depth = plane((K + np.array([[0, 0, 10], [0, 0, 6], [0, 0, 0]])) * [[2], [2], [1]], (120, 200))
    io.write_depth(root / "Depths_raw/scan3/depth_map_0000.pfm", depth)
    io.write_image(root / "Depths_raw/scan3/depth_visual_0000.png", np.full(depth.shape, visual, np.uint8))
    return dtu(root, lambda depth: depth + 9, "Cameras_1")


def scene(root, scale, cameras=1, name="mvsnet", edit=lambda depth: depth, **options):
    write_views(root / "a", "cams/{:08d}_cam.txt", "blended_images/{0:08d}.jpg", resized(cameras))
    (root / "a/cams/pair.txt").write_text(PAIRS)
    depth = plane(resized(scale), [round(scale * side) for side in SIZE])
    io.write_depth(root / "a/rendered_depth_maps/00000000.pfm", edit(depth))
    return open_dataset(name, root / "a" if name == "mvsnet" else root, **options)


# How to make each, and the share of an image's pixels that have ground truth of their own.
CASES = {
    "dtu": (dtu, 1 / 16),
    "dtu with Depths_raw": (dtu_raw, 1),
    "quarter-size depth": (lambda root: scene(root, 1 / 4), 1 / 16),
    "quarter-size depth and cameras": (lambda root: scene(root, 1 / 4, 1 / 4), 1 / 16),
    "reduced photos": (lambda root: scene(root, 1, max_size=50), 1),
    "blendedmvs with half-size depth": (lambda root: scene(root, 1 / 2, name="blendedmvs"), 1 / 4),
    "blendedmvs with double-size depth": (lambda root: scene(root, 2, name="blendedmvs"), 1),
}


def exact(sample):
    (views,) = sample.inputs()
    return plane(views.cameras.intrinsics[0], views.images.shape[1:3]), None


def crop(dataset, size, seed=0):
    """Its depth and mask, and the exact depth."""
    feed = train.depth.crops([dataset], size, sources=1)
    (views, depth, valid), corner, _ = feed.read(feed.examples[0], np.random.default_rng(seed))
    return depth, valid, plane(views.cameras.intrinsics[0] - np.pad(corner[:, None], ((0, 1), (2, 0))), size)


@pytest.mark.parametrize("case", CASES)
def test_exact_depth_has_no_error_and_training_gets_only_exact_depth(case, tmp_path):
    make, share = CASES[case]
    scores = score(exact, dataset := make(tmp_path)).scores["all"]
    assert (scores["rmse"] < 1e-3, scores["holes"]) == (True, 0)
    for seed in range(4):
        depth, valid, expected = crop(dataset, (16, 32), seed)
        np.testing.assert_allclose(depth[valid], expected[valid], atol=1e-3)
        assert valid.mean() == share
        assert valid[::4, ::4].all()  # The pixels that the losses compare with a coarse estimate.


def test_a_quarter_size_result_lies_on_every_fourth_pixel_of_depths_raw(tmp_path):
    coarse = plane(K / [[4], [4], [1]], (12, 20))
    assert score(lambda _: (coarse, None), dtu_raw(tmp_path)).scores["all"]["rmse"] < 1e-3


def test_edges_and_holes_are_not_blended(tmp_path):
    def step(depth):
        return np.where(np.arange(depth.shape[1]) < 0.5 * depth.shape[1], 500.0, 800.0) + 0 * depth

    depth, valid, _ = crop(scene(tmp_path, 1 / 4, edit=step), SIZE)
    assert set(depth[valid]) == {500, 800}
    assert np.flatnonzero(~valid[0, ::4]).tolist() == [10]
    result, present = step(np.zeros((24, 40))), np.ones((24, 40), bool)
    present[:6] = False
    scores = score(lambda _: (result, present), scene(tmp_path, 1, edit=step)).scores["all"]
    assert (scores["rmse"], scores["holes"]) == (0, 25)


@pytest.mark.parametrize("name", ["dtu", "blendedmvs", "mvsnet"])
def test_the_benchmarks_mask_ground_truth_outside_the_searched_range(name, tmp_path):
    def edit(depth):
        depth[0, :4] = 424, 426, 934, 936
        return depth

    dataset = dtu(tmp_path, edit) if name == "dtu" else scene(tmp_path, 1, name=name, edit=edit)
    assert np.flatnonzero(~dataset.samples[0].truth().mask).tolist() == ([] if name == "mvsnet" else [0, 3])


def test_depths_raw_is_masked_by_its_picture_and_the_notes_name_the_source(tmp_path):
    assert "1 of 1 views is from Depths," in dtu(tmp_path / "small").notes[-1]
    visual = np.random.default_rng(0).integers(9, 13, (120, 200)).astype(np.uint8)
    dataset = dtu_raw(tmp_path, visual)
    halved = cv2.resize(visual, (100, 60), interpolation=cv2.INTER_NEAREST)
    np.testing.assert_array_equal(dataset.samples[0].truth().mask, halved[6:54, 10:90] > 10)
    assert "is from Depths_raw" in dataset.notes[-1]
    io.write_depth(tmp_path / "Depths_raw/scan3/depth_map_0000.pfm", plane(K, SIZE))
    with pytest.raises(ValueError, match=r"rect_001.*at least twice the photo's 80x48"):
        score(exact, dataset)


def test_depth_of_another_shape_is_refused(tmp_path):
    dataset = scene(tmp_path, 1, edit=lambda depth: depth[:30])
    for use in (lambda: score(exact, dataset), lambda: crop(dataset, (16, 32))):
        with pytest.raises(ValueError, match=r"00000000: .*80x30"):
            use()


def test_middlebury_repeats_an_exact_small_result_without_a_shift(tmp_path):
    """Its kit does not interpolate, so the errors are those of a 4x4 block about its centre."""
    y, x = np.indices((8, 16))
    for name in ("im0.png", "im1.png"):
        io.write_image(tmp_path / name, np.zeros((2, 4), np.uint8))
    io.write_disparity(tmp_path / "disp0GT.pfm", 8 + x / 2 + y / 4)
    result = (8 + (4 * x[:2, :4] + 1.5) / 2 + (4 * y[:2, :4] + 1.5) / 4) / 4
    report = score(lambda _: (result, None), open_dataset("middlebury-stereo", tmp_path, mask="all"))
    block = (x[:4, :4] - 1.5) / 2 + (y[:4, :4] - 1.5) / 4
    assert report.scores["all"]["avg_error"] == pytest.approx(np.abs(block).mean())
