"""Files are written by tifffile, Pillow and OpenCV. The right values are the arrays that went in, or Pillow's."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from jaxcorr import io
from jaxcorr.io.clips import shrink

DEEP = np.random.default_rng(0).integers(0, 65536, (20, 30, 6), np.uint16)
BYTES = (DEEP >> 8).astype(np.uint8)
SMOOTH = Image.fromarray(cv2.resize(BYTES[:2, :3, :3], (48, 32), interpolation=cv2.INTER_LINEAR))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def assert_reads(path, expected, **options):
    np.testing.assert_array_equal(io.read_image(path, **options), expected, strict=True)


@pytest.mark.parametrize("bands", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
def test_every_band_and_bit_survives_in_any_arrangement(path, bands, dtype):
    image = DEEP[..., :bands].astype(dtype)
    for options in ({}, {"compression": "lzw", "tile": (16, 16)}, {"bigtiff": True, "byteorder": ">"}):
        tifffile.imwrite(path, image, photometric="minisblack", planarconfig="contig", **options)
        assert_reads(path, image)
        tifffile.imwrite(path, np.moveaxis(image, -1, 0), photometric="minisblack", planarconfig="separate", **options)
        assert_reads(path, image)
    tifffile.imwrite(path, image, photometric="minisblack")  # As 20 pages.
    assert_reads(path, image)
    assert shrink(image, 13).shape == (9, 13, bands)


def test_alpha_is_dropped_and_data_is_kept(path):
    tifffile.imwrite(path, BYTES[..., :5], photometric="rgb", extrasamples=["unassalpha", "unspecified"])
    assert_reads(path, BYTES[..., [0, 1, 2, 4]])
    tifffile.imwrite(path, DEEP[..., :2], photometric="minisblack", extrasamples=["unassalpha"])
    assert_reads(path, DEEP[..., 0])
    cv2.imwrite(str(path), DEEP[..., [2, 1, 0, 3]])
    assert_reads(path, DEEP[..., :3])
    premultiplied = np.array([[[10, 20, 51, 51], [7, 8, 9, 255], [0, 0, 0, 0]]], np.uint8)
    tifffile.imwrite(path, premultiplied, photometric="rgb", extrasamples=["assocalpha"])
    assert io.read_image(path).tolist() == [[[50, 100, 255], [7, 8, 9], [0, 0, 0]]]


@pytest.mark.parametrize(
    ("bits", "stored", "expected"),
    [
        (1, np.array([False, True]), [255, 0]),
        (4, np.uint8([0x05, 0xFA]), [255, 170, 0, 85]),
        (8, np.uint8([0, 55]), [255, 200]),
        (16, np.uint16([0, 535]), [65535, 65000]),
    ],
)
def test_min_is_white_becomes_min_is_black(path, bits, stored, expected):
    tifffile.imwrite(path, stored[None], photometric="miniswhite", metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        if bits == 4:  # Two pixels to a byte.
            file.pages.first.tags["BitsPerSample"].overwrite(4)
            file.pages.first.tags["ImageWidth"].overwrite(4)
    assert io.read_image(path).tolist() == [expected]


@pytest.mark.parametrize(
    ("mode", "compression", "tolerance"),
    [
        *(("1", codec, 0) for codec in (None, "group4")),
        *((mode, codec, 0) for mode in ("L", "P", "RGB", "RGBA") for codec in ("tiff_lzw", "packbits")),
        *((mode, "jpeg", 6) for mode in ("L", "RGB", "YCbCr")),
        ("YCbCr", None, 3),
    ],
)
def test_what_pillow_saves_reads_as_it_shows_under_any_name(tmp_path, mode, compression, tolerance):
    image = SMOOTH.convert(mode)
    image.save(tmp_path / "a.png", "TIFF", compression=compression, **({"quality": 98} if tolerance == 6 else {}))
    expected = np.array(image.convert("L" if mode in ("1", "L") else "RGB"), int)
    found = io.read_image(tmp_path / "a.png")
    assert found.dtype == np.uint8
    np.testing.assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize("bands", [2, 4])
def test_a_scene_keeps_extra_bands_unless_its_photos_differ(scene_folder, bands):
    for view in range(5):
        image = io.read_image(file := scene_folder / f"images/{view:08d}.png")
        tifffile.imwrite(file, image[..., [0, 1, 2, 0][:bands]], photometric="minisblack", planarconfig="contig")
    assert io.read_scene(scene_folder).views(4).images.shape == (5, 60, 90, bands)
    io.write_image(scene_folder / "images/00000000.png", image)
    expected = image[..., [0, 0, 0] if bands == 2 else [0, 1, 2]] / 255
    np.testing.assert_allclose(io.read_scene(scene_folder).views(4).images[0], expected, atol=1e-6)


def test_inks_become_rgb(path):
    (inks := Image.frombytes("CMYK", (30, 20), BYTES[..., :4].tobytes())).save(path)
    np.testing.assert_allclose(io.read_image(path), np.array(inks.convert("RGB"), int), atol=1)


def test_the_first_of_several_pages_is_read(path):
    tifffile.imwrite(path, np.moveaxis(DEEP, -1, 0))
    assert_reads(path, DEEP[..., 0])


@pytest.mark.parametrize("mode", ["RGB", "YCbCr"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_orientation_is_applied_only_on_request(path, mode, orientation):
    (image := SMOOTH.convert(mode)).save(path)
    stored = Image.fromarray(io.read_image(path))
    image.save(path, tiffinfo={274: orientation})
    assert_reads(path, np.array(stored), upright=False)
    stored.getexif()[274] = orientation
    assert_reads(path, np.array(ImageOps.exif_transpose(stored)))


@pytest.mark.parametrize("tags_first", [False, True])
def test_a_cut_off_file_is_one_error_and_no_other_noise(path, caplog, tags_first):
    image = DEEP[..., :3].astype(np.float32)
    tifffile.imwrite(path, image, photometric="rgb", rowsperstrip=4) if tags_first else cv2.imwrite(str(path), image)
    data = path.read_bytes()
    for length in (4, 8, 100, len(data) // 2, len(data) - 20, len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match=r"a\.tif is cut off"):
            io.read_image(path)
    assert not caplog.records


@pytest.mark.parametrize(("side", "message"), [(3000, "cut off or damaged"), (60000, "too large.*60000x60000")])
def test_a_header_that_claims_more_than_the_file_holds_is_refused(path, side, message):
    tifffile.imwrite(path, DEEP[..., 0], compression="zlib", tile=(16, 16), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(side)
    with pytest.raises(ValueError, match=message):
        io.read_image(path)


@pytest.mark.parametrize(
    ("image", "photometric", "message"),
    [(DEEP[..., :3], "cielab", "16-bit CIELAB"), (DEEP, "minisblack", "6 bands"), (DEEP[..., 0] * 1j, None, "complex")],
)
def test_a_kind_that_no_method_takes_is_named(path, image, photometric, message):
    tifffile.imwrite(path, image, photometric=photometric)
    with pytest.raises(ValueError, match=message):
        io.read_image(path)
