"""`jaxcorr eval`."""

import dataclasses
import functools
import json
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import jaxcorr
from jaxcorr.cli import options
from jaxcorr.cli.console import print_table, say, track

if TYPE_CHECKING:
    from jaxcorr.evaluate import Report


def evaluate(
    name: options.DatasetName,
    root: options.DatasetRoot,
    split: Annotated[
        Literal["training", "validation", "test"] | None,
        typer.Option(help="By default training, and for a submission test."),
    ] = None,
    submission: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Write the files for KITTI's or Sintel's server, not scores.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="With --submission: compute all again, replacing what is there.")
    ] = False,
    mask: Annotated[
        Literal["all", "visible", "occluded"] | None,
        typer.Option(help="The pixels to score; by default those by which the benchmark ranks."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole report as JSON.")] = False,
    per_sample: Annotated[bool, typer.Option("--per-sample", help="Also list every pair or view.")] = False,
    sparse: options.Sparse = False,
    min_disparity: options.MinDisparity = None,
    max_disparity: options.MaxDisparity = None,
    views: options.ViewIds = None,
    sources: options.Sources = None,
    depth_line: options.DepthLine = None,
    camera_scale: options.CameraScale = None,
    method: options.Method = None,
    weights: Annotated[
        str | None,
        typer.Option(
            help="A network's weight file, or a name from `jaxcorr methods`; by default the first that has not seen "
            "the samples, and for a submission the first."
        ),
    ] = None,
    settings: options.Settings = None,
) -> None:
    """Score a method on a data set, by that benchmark's own protocol."""
    if overwrite and not submission:
        raise ValueError("--overwrite replaces the files of a submission; add --submission FOLDER, or leave it out.")
    scene_options = options.given(views=views, sources=sources, depth_line=depth_line, camera_scale=camera_scale)
    options.keep_compiled_programs()
    split = split or ("test" if submission else "training")
    dataset = jaxcorr.data.open_dataset(name, root, mask=mask, split=split, **scene_options)
    if method and not weights and not submission:
        weights = jaxcorr.evaluate.held_out_weights(method, dataset)
    estimator = options.load_estimator(
        dataset.task, method, weights, settings, min_disparity=min_disparity, max_disparity=max_disparity
    )
    progress = functools.partial(track, description=name)
    if submission:
        files = jaxcorr.evaluate.write_submission(
            estimator, dataset, submission, sparse=sparse, overwrite=overwrite, progress=progress
        )
        say(f"Wrote {len(files)} results for the {split} split to {submission}")
        return
    report = jaxcorr.evaluate.evaluate(estimator, dataset, sparse=sparse, progress=progress)
    if as_json:
        print(json.dumps(dataclasses.asdict(report), indent=2))
    else:
        _print_report(report, per_sample)


def _print_report(report: "Report", per_sample: bool) -> None:
    protocol = report.protocol
    left_out, settings = protocol["left_out"], ", ".join(f"{k}={v}" for k, v in protocol["options"].items())
    say(f"Method: {protocol['method']} ({settings}), {protocol['result']}")
    if protocol["weights"]:
        data = protocol["trained_on"]
        origin = "training data not known" if data is None else f"trained on {', '.join(data) or 'synthetic data'}"
        say(f"Weights: {protocol['weights']}" + f" ({origin})" * (protocol["weights"] != "random"))
    say(f"Data: {protocol['dataset']}, {protocol['split']} split, in {protocol['root']}; {protocol['resolution']}")
    say(f"Scored: {protocol['scored']} of {protocol['scored'] + len(left_out)} samples, mask '{protocol['mask']}'")
    if left_out:
        say(f"Left out, for lack of truth or of a partner: {', '.join(left_out[:8])}{', ...' * (len(left_out) > 8)}")
    for note in protocol["notes"]:
        say(note)
    say("")
    rows = [*(report.samples.items() if per_sample else ()), *report.scores.items()]
    cells = ([name, *("-" if value is None else f"{value:.3f}" for value in scores.values())] for name, scores in rows)
    print_table(["", *report.measures], cells)
    say("")
    for name, meaning in report.measures.items():
        say(f"{name}: {meaning}")
