import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxcorr import io

FORMATS = [
    *((io.write_flow, io.read_flow, suffix, (2,)) for suffix in (".flo", ".png", ".pfm", ".npy", ".FLO")),
    *((io.write_disparity, io.read_disparity, suffix, ()) for suffix in (".pfm", ".png", ".npy")),
    *((io.write_depth, io.read_depth, suffix, ()) for suffix in (".pfm", ".NPY")),
]


@pytest.mark.parametrize(("write", "read", "suffix", "channels"), FORMATS)
@given(height=st.integers(1, 5), width=st.integers(1, 5))
def test_values_and_masks_survive(tmp_path, write, read, suffix, channels, height, width):
    rng = np.random.default_rng(height * width)
    values, valid = rng.integers(1, 255 * 64, (height, width, *channels)) / 64, rng.random((height, width)) < 0.7
    values[0, 0] = np.nan
    write(tmp_path / f"a{suffix}", values, valid)
    found, known = read(tmp_path / f"a{suffix}")
    valid[0, 0] = False
    np.testing.assert_array_equal(known, valid)
    np.testing.assert_array_equal(found[valid], values[valid])
    assert not found[~valid].any()


def test_flo_agrees_with_opencv(tmp_path):
    flow = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
    io.write_flow(tmp_path / "a.flo", flow, flow[..., 0] > 0)
    flow[0, 0] = 1e10
    np.testing.assert_array_equal(cv2.readOpticalFlow(str(tmp_path / "a.flo")), flow)
    flow[0, 1, 1], flow[0, 2, 0] = -2e9, np.nan
    cv2.writeOpticalFlow(str(tmp_path / "b.flo"), flow)
    assert io.read_flow(tmp_path / "b.flo")[1].tolist() == [[False] * 3, [True] * 3]


def test_kitti_s_stored_numbers(tmp_path):
    io.write_flow(tmp_path / "f.png", [[[1 / 64, -300.5]]])
    assert cv2.imread(str(tmp_path / "f.png"), -1)[0, 0, ::-1].tolist() == [32769, 32768 - 19232, 1]
    assert io.read_flow(tmp_path / "f.png")[0].tolist() == [[[1 / 64, -300.5]]]
    io.write_disparity(tmp_path / "d.png", [[0, -0.4, 2.5, 999]], [[True, True, True, False]])
    assert cv2.imread(str(tmp_path / "d.png"), -1).tolist() == [[1, 1, 640, 0]]


@pytest.mark.parametrize(
    ("write", "values"),
    [
        (io.write_flow, [[[512.0, 0]]]),
        (io.write_flow, [[[0, -513.0]]]),
        (io.write_disparity, [[-1.0]]),
        (io.write_disparity, [[256.0]]),
    ],
)
def test_what_a_kitti_png_cannot_hold_is_refused(tmp_path, write, values):
    with pytest.raises(ValueError, match=r"do not fit.*use \."):
        write(tmp_path / "a.png", values)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("header", "order"),
    [(b"Pf\n2 2\n-1\n", "<"), (b"Pf\n2 2\n1.0\n", ">"), (b"Pf 2  2 -0.003922 ", "<"), (b"Pf\r\n2 2\r\n-1\r\n", "<")],
)
def test_pfm_is_bottom_up_and_only_the_scale_s_sign_counts(tmp_path, header, order):
    first = struct.unpack(f"{order}f", b"\n  A")[0]  # Data that starts with white space.
    (tmp_path / "a.pfm").write_bytes(header + struct.pack(f"{order}4f", first, 4, 1, np.inf))
    disparity, known = io.read_disparity(tmp_path / "a.pfm")
    assert disparity.tolist() == [[1, 0], [first, 4]]
    assert known.tolist() == [[True, False], [True, True]]


def test_pfm_agrees_with_opencv_and_holds_flow_in_its_first_two_channels(tmp_path):
    values = np.arange(18, dtype=np.float32).reshape(2, 3, 3)
    io.write_pfm(tmp_path / "a.pfm", values)
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "a.pfm"), -1)[..., ::-1], values)
    np.testing.assert_array_equal(io.read_flow(tmp_path / "a.pfm")[0], values[..., :2])


def npy(header):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + bytes(16)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.flo", b""),
        ("a.flo", b"HEIP" + struct.pack("<2i2f", 1, 1, 0, 0)),
        ("a.flo", b"PIEH" + struct.pack("<2i3f", 1, 1, 0, 0, 0)),
        ("a.flo", b"PIEH" + struct.pack("<2i2f", 2**31 - 1, 2**31 - 1, 0, 0)),
        ("a.flo", b"PIEH" + struct.pack("<2i2f", -1, -1, 0, 0)),
        ("a.pfm", b"PF\n999999 999999\n-1\n" + bytes(12)),
        ("a.pfm", b"PF\n1 1\nx\n" + bytes(12)),
        ("a.pfm", b"Pf\n1 1\n-1\n" + bytes(4)),
        ("a.npy", b""),
        ("a.npy", npy(b"{'descr': '<f4', 'fortran_order': False, 'shape': (999999, 999999, 2)}\n")),
        ("a.npy", npy(b"{'descr': '|O', 'fortran_order': False, 'shape': (1, 1, 2)}\n")),
        ("a.npy", npy(b"{'descr': ((\n")),
        ("a.png", cv2.imencode(".png", np.zeros((2, 2, 3), np.uint8))[1].tobytes()),
        ("a.txt", b"1 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_flow_files_are_named(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=name):
        io.read_flow(tmp_path / name)


def test_real_files(samples):
    disparity, known = io.read_disparity(samples / "stereo/MiddEval3/trainingQ/Teddy/disp0GT.pfm")
    assert 12 <= disparity[known].min() < disparity[known].max() <= 55  # vmin and vmax in its calib.txt.
    assert io.read_flow(samples / "flow/middlebury/other-gt-flow/Hydrangea/flow10.flo")[1].mean() == pytest.approx(
        0.93, abs=0.01
    )
    assert io.read_flow(samples / "flow/kitti2015/training/flow_occ/000010_10.png")[1].mean() == pytest.approx(
        0.24, abs=0.02
    )
