import json

import numpy as np
import plyfile
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from jaxcorr import io
from jaxcorr.cli import main
from jaxcorr.evaluate import dtu_score, f_score, thin


@given(st.integers(0, 99), st.floats(0.02, 0.5))
def test_thinning_and_the_f_score_against_loops(seed, distance):
    points, truth = np.split(np.random.default_rng(seed).random((500, 3)) ** 2, [300])
    kept = []
    for point in np.random.default_rng(0).permutation(points):
        if not kept or cdist([point], kept).min() > distance:
            kept.append(point)
    np.testing.assert_array_equal(thin(points, distance), kept)
    precision, recall = (100 * np.mean(cdist(points, truth).min(axis=axis) < distance) for axis in (1, 0))
    assert f_score(points, truth, distance) == pytest.approx((precision, recall, 2 / (1 / precision + 1 / recall)))


def test_dtu_masks_the_cloud_cuts_the_scan_and_drops_outliers(tmp_path, capsys):
    (tmp_path / "ObsMask").mkdir()
    observed = np.ones((30, 5, 5), np.uint8)
    observed[5] = 0  # x from -5 to 5.
    scipy.io.savemat(
        tmp_path / "ObsMask/ObsMask9_10.mat", {"ObsMask": observed, "BB": [[-50, -20, -20], [240, 20, 20]], "Res": 10}
    )
    scipy.io.savemat(tmp_path / "ObsMask/Plane9.mat", {"P": [[-1], [0], [0], [150]]})
    io.write_ply(tmp_path / "Points/stl/stl009_total.ply", [(x, 0, 0) for x in (0, 40, 80, 120, 160)])
    # Unobserved; counted, and once only; an outlier; outside the mask's box; over a part below the plane.
    cloud = [(4, 0, 3), *[(40, 1, 0)] * 9, (100, 0, 15), (80, 0, -40), (160, 0, 2)]
    assert dtu_score(cloud, tmp_path, 9) == pytest.approx((1.5, 3, 2.25))
    with pytest.raises(ValueError, match="units"):
        dtu_score([(1e4, 0, 0)], tmp_path, 9)

    io.write_ply(tmp_path / "results/scan9/cloud.ply", cloud)
    with pytest.raises(SystemExit, match="0"):
        main(["eval-cloud", str(tmp_path / "results"), str(tmp_path), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (report["scores"]["all"]["overall"], "1 of the 22" in report["protocol"]) == (2.25, True)


@pytest.mark.parametrize("form", [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}])
def test_ply_files_of_another_library(tmp_path, form):
    vertices = np.array([(7, 1.5, 2, 3), (8, 4, 5, -6.25)], [("red", "u1"), ("x", "f4"), ("y", "f8"), ("z", "f4")])
    faces = np.array([([0, 1, 0],)], [("vertex_indices", "i4", 3)])
    elements = [plyfile.PlyElement.describe(*part) for part in ((vertices, "vertex"), (faces, "face"))]
    plyfile.PlyData(elements, comments=["a mesh"], **form).write(path := tmp_path / "mesh.ply")
    assert io.read_ply(path).tolist() == [[1.5, 2, 3], [4, 5, -6.25]]
    if "text" in form:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
        assert io.read_ply(path).tolist() == [[1.5, 2, 3], [4, 5, -6.25]]
    else:
        path.write_bytes(path.read_bytes().replace(b"vertex 2", b"vertex 9999999999999"))
        with pytest.raises(ValueError, match="cut off"):
            io.read_ply(path)
    path.write_text("not a cloud")
    with pytest.raises(ValueError, match="not a PLY file"):
        io.read_ply(path)
