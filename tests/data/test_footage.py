import jax
import numpy as np
import pytest

from jaxcorr import io, ops
from jaxcorr.data import augment, open_footage

FRAME = np.zeros((4, 6, 3), np.uint8)


def pairs(root, names, **options):
    for name in names.split():
        io.write_image(root / name, FRAME)
    footage = open_footage(root, **options)
    files = (
        [window.clip.files[window.clip.numbers[window.first + i]] for i in range(window.frames)] for window in footage
    )
    return " ".join(sorted(">".join(file.stem for file in own) for own in files))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("f9.png F10.PNG f11.jpg", "F10>f11 f9>F10"),
        ("a/1.png a/2.png b/c/3.png b/c/4.png", "1>2 3>4"),
        ("000010_10.png 000010_11.png 000011_10.png 000011_11.png", "000010_10>000010_11 000011_10>000011_11"),
        ("1_img1.ppm 1_img2.ppm 2_img1.ppm 2_img2.ppm 2_flow.png", "1_img1>1_img2 2_img1>2_img2"),
        ("a_after.png a_before.png b_after.png b_before.png", "a_before>a_after b_before>b_after"),
        ("image1.png image2.png image3.png image4.png", "image1>image2 image2>image3 image3>image4"),
        ("10.png 20.png 30.png 90.png 100.png cover.png", "10>20 20>30 90>100"),
        ("1_l.png 1_r.png 2_l.png 2_r.png", "1_l>2_l 1_r>2_r"),
        ("10-00_417.png 10-01_392.png 10-02_401.png", "10-00_417>10-01_392 10-01_392>10-02_401"),
        ("f0_cam0.png f0_cam1.png f1_cam0.png f1_cam1.png", "f0_cam0>f1_cam0 f0_cam1>f1_cam1"),
        ("a_0_720p.png a_1_720p.png b_0_720p.png b_1_720p.png", "a_0_720p>a_1_720p b_0_720p>b_1_720p"),
        ("0_1_8bit.png 0_2_8bit.png 1_1_8bit.png 1_2_8bit.png", "0_1_8bit>0_2_8bit 1_1_8bit>1_2_8bit"),
        ("10.png 11.png 500.png 900.png 901.png 1500.png 1501.png 2000.png", "10>11 1500>1501 900>901"),
        ("flow_1.png flow_2.png", "flow_1>flow_2"),
        ("7-img_0.png 7-img_1.png 7-occ_01.png 7-occ_10.png 7-mb_01.png 7-mb_10.png", "7-img_0>7-img_1"),
        ("a/1.png a/2.png Annotations/a/3.png Annotations/a/4.png flow_fw/5.png flow_fw/6.png", "1>2"),
        ("1.png 2.png out/3.png out/4.png out/.jaxcorr/3.png", "1>2"),
        ("a.png b.png c.png", "a>b b>c"),
        (
            "1.png 2.png 1_mask.png 2_mask.png flow_occ/3.png flow_occ/4.png Occlusions/a/5.png Occlusions/a/6.png",
            "1>2",
        ),
        ("flowers/1.png flowers/2.png display/3.png display/4.png .cache/5.png .cache/6.png", "1>2 3>4"),
    ],
)
def test_which_frames_make_pairs(names, expected, tmp_path):
    assert pairs(tmp_path, names) == expected


def test_strides_triples_and_links_in_a_circle(tmp_path):
    (tmp_path / "again").symlink_to(tmp_path)
    assert pairs(tmp_path, " ".join(f"{n}.png" for n in range(7)), frames=3, stride=2) == "0>2>4 2>4>6"


def test_no_pair_spans_two_clips(tmp_path):
    def clip(shade, count):
        return [np.full((16, 24, 3), shade + 10 * number, np.uint8) for number in range(count)]

    io.write_video(tmp_path / "a.MP4", clip(10, 4))
    io.write_video(tmp_path / "more/b.mkv", clip(100, 3))
    io.write_video(tmp_path / "more/short.mp4", clip(0, 1))
    for number, frame in enumerate(clip(200, 2)):
        io.write_image(tmp_path / f"{number}.png", frame)
    (tmp_path / "app.ts").write_text("let x = 1")
    footage = open_footage(tmp_path)
    shades = sorted([round(frame.mean() / 10) for frame in window.read()] for window in footage)
    assert shades == [[1, 2], [2, 3], [3, 4], [10, 11], [11, 12], [20, 21]]
    assert footage.left_out == (tmp_path / "app.ts", tmp_path / "more/short.mp4")


@pytest.mark.parametrize(
    ("folder", "clips", "count"), [("sintel", 6, 12), ("middlebury", 4, 4), ("kitti2015", 1, 1), ("flyingchairs", 2, 2)]
)
def test_the_data_sets_give_their_frames_and_no_picture_of_truth(folder, clips, count, samples):
    footage = open_footage(samples / "flow" / folder)
    assert (len(footage.clips), len(footage)) == (clips, count)


@pytest.mark.parametrize(
    ("path", "message"),
    [("one/1.png", "is one image"), ("one", r"no video or series.*1\.png is too short"), ("none", "none")],
)
def test_what_is_no_footage_is_named(path, message, tmp_path):
    io.write_image(tmp_path / "one/1.png", FRAME)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        open_footage(tmp_path / path)


def test_superpixels_end_at_edges_and_are_hidden_whole():
    y, x = np.indices((48, 60))
    disc = (x - 27) ** 2 + (y - 21) ** 2 < 15**2
    image = np.where(disc[..., None], [0.9, 0.2, 0.1], [0.1, 0.4, 0.8]).astype(np.float32)
    regions = np.asarray(ops.superpixels(image, 12))
    hidden = (augment.hide_superpixels(jax.random.key(0), image, share=0.4, cell=12) != image).any(axis=-1)
    assert len(np.unique(regions)) > 15
    assert 0.15 < hidden.mean() < 0.65
    for region in np.unique(regions):
        assert len(np.unique(disc[regions == region])) == len(np.unique(hidden[regions == region])) == 1
