"""`jaxcorr eval-cloud`."""

import json
import statistics
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxcorr
from jaxcorr.cli.console import print_table, say, tell, track


def eval_cloud(
    cloud: Annotated[Path, typer.Argument(help="A PLY file; or for DTU, a folder with scanN/cloud.ply.")],
    truth: Annotated[Path, typer.Argument(help="A PLY file; or DTU's folder with Points and ObsMask.")],
    threshold: Annotated[float | None, typer.Option(help="For a PLY file: the distance of the F-score.")] = None,
    scan: Annotated[int | None, typer.Option(help="For DTU: the scan that one cloud shows.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Score a point cloud: by the F-score against a scan, or by DTU's accuracy and completeness."""
    for path in (cloud, truth):
        path.stat()
    if (threshold is None) != truth.is_dir() or (scan is not None) != (truth.is_dir() and not cloud.is_dir()):
        raise ValueError("Give two PLY files and --threshold; or DTU's folder, with a folder of clouds or with --scan.")
    if threshold is None:
        protocol, scores = _dtu(cloud, truth, scan)
    else:
        score = jaxcorr.evaluate.f_score(_read(cloud), _read(truth), threshold)
        protocol, scores = f"% of all points closer than {threshold:g} to the other cloud", {"all": score._asdict()}
    if as_json:
        print(json.dumps({"protocol": protocol, "scores": scores}, indent=2))
    else:
        say(protocol)
        rows = ([name, *(f"{value:.3f}" for value in row.values())] for name, row in scores.items())
        print_table(["", *scores["all"]], rows)


def _dtu(cloud: Path, root: Path, scan: int | None) -> tuple[str, dict[str, dict[str, float]]]:
    from jaxcorr.data.scenes import DTU_TEST_SCANS

    found = {number: file for number in DTU_TEST_SCANS if (file := cloud / f"scan{number}/cloud.ply").is_file()}
    if not (files := found if scan is None else {scan: cloud}):
        raise ValueError(f"{cloud} has no cloud of a test scan, such as scan1/cloud.ply.")
    scores = {
        f"scan{number}": jaxcorr.evaluate.dtu_score(_read(file), root, number)._asdict()
        for number, file in track(list(files.items()), "DTU")
    }
    mean = {name: statistics.mean(row[name] for row in scores.values()) for name in jaxcorr.evaluate.DTUScore._fields}
    tested = f"{len(files.keys() & DTU_TEST_SCANS)} of the {len(DTU_TEST_SCANS)} test scans"
    return f"DTU's protocol, in mm; the mean has {tested}", scores | {"all": mean}


def _read(path: Path) -> Any:
    """Scanners mark a missing point as NaN."""
    import numpy as np

    points = jaxcorr.io.read_ply(path)
    if not (finite := np.isfinite(points).all(axis=1)).any():
        raise ValueError(f"{path} has no points.")
    if not finite.all():
        tell(f"Left out of {path}, since they are not finite: {np.count_nonzero(~finite)} points.")
    return points[finite]
