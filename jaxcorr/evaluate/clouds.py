"""Scoring a point cloud against a scan."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
import scipy.spatial
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jaxcorr import io
from jaxcorr.io.files import PathLike

_DTU_SPACING, _DTU_LIMIT = 0.2, 20.0  # In mm.

Points = Float[np.ndarray, "N 3"]


class FScore(NamedTuple):
    """In percent: the points near the scan, the scan's points near one, and the harmonic mean of the two."""

    precision: float
    recall: float
    f_score: float


class DTUScore(NamedTuple):
    """In mm: the mean distance to the scan, that from the scan, and the mean of the two."""

    accuracy: float
    completeness: float
    overall: float


def _checked(points: ArrayLike, name: str) -> Points:
    points = np.asarray(points, float)
    if points.ndim != 2 or points.shape[1] != 3 or not points.size or not np.isfinite(points).all():
        raise ValueError(f"{name} must be one or more finite points (N, 3), got shape {points.shape}.")
    return points


def _distances(points: Points, targets: Points, limit: float) -> Float[np.ndarray, " N"]:
    """To the nearest target; infinite from `limit` on."""
    return np.asarray(scipy.spatial.KDTree(targets).query(points, distance_upper_bound=limit, workers=-1)[0])


def _first_apart(points: Points, spacing: float) -> Bool[np.ndarray, " N"]:
    """The points with no earlier one within `spacing` that is itself kept."""
    earlier, later = scipy.spatial.KDTree(points).query_pairs(spacing, output_type="ndarray").T
    kept = np.ones(len(points), bool)
    while len(earlier):
        waits = np.bincount(later, minlength=len(points)) > 0
        kept[later[~waits[earlier]]] = False
        earlier, later = np.stack([earlier, later])[:, kept[earlier] & kept[later]]
    return kept


def thin(points: ArrayLike, spacing: float, *, seed: int = 0) -> Points:
    """Goes through the points in a random order, and keeps each that has none of those kept within `spacing`."""
    points = np.random.default_rng(seed).permutation(_checked(points, "The cloud"))
    kept, start = points[:1], 1
    while start < len(points):  # In batches that double, few of the survivors are near each other.
        batch, start = points[start : 2 * start], 2 * start
        batch = batch[np.isinf(_distances(batch, kept, spacing))]
        kept = np.concatenate([kept, batch[_first_apart(batch, spacing)]])
    return kept


def f_score(points: ArrayLike, truth: ArrayLike, threshold: float) -> FScore:
    """Counts the points of each cloud that are closer than `threshold` to the other. Both are taken as they are.

    References:
        Knapitsch, Park, Zhou and Koltun, "Tanks and Temples", SIGGRAPH 2017.

    Examples:
        >>> f_score([[0, 0, 0], [5, 0, 0]], [[0, 0.5, 0]], 1.0)[:2]
        (50.0, 100.0)
    """
    if not 0 < threshold < np.inf:
        raise ValueError(f"The threshold must be above 0, got {threshold}.")
    clouds = _checked(points, "The cloud"), _checked(truth, "The true cloud")
    precision, recall = (
        100 * float(np.mean(_distances(own, other, threshold) < threshold)) for own, other in (clouds, clouds[::-1])
    )
    return FScore(precision, recall, 2 * precision * recall / (precision + recall or 1))


def _matlab(path: Path, *names: str) -> list[Any]:
    with path.open("rb") as file:
        try:
            arrays = scipy.io.loadmat(file, variable_names=names)
            return [arrays[name] for name in names]
        except (KeyError, ValueError, OSError, scipy.io.matlab.MatReadError):
            raise ValueError(f"{path} must be DTU's MATLAB file with {', '.join(names)}; get it again.") from None


def dtu_score(points: ArrayLike, root: PathLike, scan: int) -> DTUScore:
    """The score of DTU's kit. The cloud is thinned to 0.2 mm, and distances of 20 mm or more are left out.

    Args:
        points: In the scan's coordinates, in mm.
        root: The folder with DTU's `Points/stl` and `ObsMask`.
        scan: Its number.

    References:
        Aanæs et al., "Large-Scale Data for Multiple-View Stereopsis", IJCV 2016.
    """
    observed, bounds, step = _matlab(Path(root, f"ObsMask/ObsMask{scan}_10.mat"), "ObsMask", "BB", "Res")
    plane = _matlab(Path(root, f"ObsMask/Plane{scan}.mat"), "P")[0].ravel()
    truth, points = io.read_ply(Path(root, f"Points/stl/stl{scan:03d}_total.ply")), thin(points, _DTU_SPACING)
    cells = np.floor((points - bounds[0]) / step.item() + 0.5)
    counted = ((cells >= 0) & (cells < observed.shape)).all(axis=1)
    counted[counted] = observed[*cells[counted].astype(int).T]
    pairs = (points[counted], truth), (truth[truth @ plane[:3] + plane[3] > 0], points)
    near = [distances[distances < _DTU_LIMIT] for distances in (_distances(*pair, _DTU_LIMIT) for pair in pairs)]
    if not all(map(len, near)):
        raise ValueError(
            f"No point is within {_DTU_LIMIT:g} mm of the observed part of scan {scan}; check its number and the units."
        )
    accuracy, completeness = (float(distances.mean()) for distances in near)
    return DTUScore(accuracy, completeness, (accuracy + completeness) / 2)
