"""`jaxcorr mvs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxcorr.cli import options
from jaxcorr.cli.console import say, tell, track, working
from jaxcorr.cli.paths import check_outputs

if TYPE_CHECKING:
    from jaxcorr.reconstruct import DepthMaps
    from jaxcorr.resumable import Result


def mvs(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="SCENE", help="Photos: alone, with a COLMAP model or a _par.txt, or in MVSNet's layout."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the depth maps and the cloud.")],
    photos: Annotated[Path | None, typer.Option(help="The folder of a COLMAP model's photos, if elsewhere.")] = None,
    views: options.ViewIds = None,
    sources: options.Sources = None,
    max_size: Annotated[
        int | None, typer.Option(min=1, help="Reduce photos with a longer side; by default 1600.")
    ] = None,
    agreeing: Annotated[int, typer.Option(min=0, help="How many other views must confirm a point of the cloud.")] = 2,
    dynamic: Annotated[
        bool, typer.Option("--dynamic", help="Count each view by how closely it confirms a point.")
    ] = False,
    depth_range: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="NEAR FAR",
            help="The depths to search, in the cameras' unit; by default from the cam files, or the points and photos.",
        ),
    ] = None,
    depth_line: options.DepthLine = None,
    camera_scale: options.CameraScale = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Compute all again, and replace edited files and those from elsewhere.")
    ] = False,
    sparse: options.Sparse = False,
    method: options.Method = None,
    weights: options.Weights = None,
    settings: options.Settings = None,
) -> None:
    """Find a depth map for each photo of a scene, and fuse them into a point cloud."""
    from jaxcorr import io, reconstruct
    from jaxcorr.io.depth_ranges import check_depth_range
    from jaxcorr.resumable import OutputFolder

    estimator = options.load_estimator("mvs", method, weights, settings)
    if output.resolve() == folder.resolve():
        raise ValueError(f"{output} is the scene itself, whose depths/ is for the true depth; choose another folder.")
    reading = options.given(max_size=max_size, depth_line=depth_line, camera_scale=camera_scale, photos=photos)
    if depth_range:  # Before the long search for cameras.
        reading["depth_range"] = check_depth_range(depth_range)
    known = io.has_cameras(folder)
    if not known and (unfit := sorted(reading.keys() - {"max_size", "depth_range"})):
        raise ValueError(f"{folder} has no cameras, so --{unfit[0].replace('_', '-')} does not apply; leave it out.")
    with OutputFolder(output, overwrite=overwrite, renew=True) as results:
        if not known:
            for result in () if views else (*results.stored(), _cloud(results.path, "cloud")):
                results.check(result)  # Before the cameras of an earlier run are replaced.
            with working("Finding the cameras by structure from motion"):
                # The other views' maps would not fit new cameras.
                reconstruct.find_cameras(folder, results.path / "colmap", overwrite=overwrite and not views)
        scene = (
            io.read_scene(folder, **reading)
            if known
            else io.read_scene(results.path / "colmap", photos=folder, **reading)
        )
        chosen = list(dict.fromkeys(views or (view for view, photo in scene.photos.items() if photo.sources)))
        if not chosen:
            raise ValueError(f"No view of {folder} has a source view with an image and a camera; check its pair.txt.")
        maps = reconstruct.DepthMaps(scene, results)
        cloud = _check_files(maps, chosen, bool(views))
        scene.check_views(chosen, **options.given(sources=sources))
        for note in scene.notes:
            tell(note)
        if not views and (alone := sorted(scene.photos.keys() - chosen)):
            names = ", ".join(f"{view} ({scene.photo(view).image.name})" for view in alone)
            tell(f"Left out, for lack of a source view: views {names}.")
        if overwrite and not views:
            results.remove_later(result for result in results.stored() if result.kind in ("depth", "cloud"))

        choices = options.given(sources=sources, sparse=sparse)
        computed = maps.compute_all(estimator, track(chosen, estimator.method.name), **choices)
        earlier = f", which had {len(chosen) - computed} already" if computed < len(chosen) else ""
        say(f"Wrote {computed} depth map{'s' * (computed != 1)} to {output / 'depths'}{earlier}")
        _write_cloud(maps, chosen, cloud, sources, agreeing=agreeing, dynamic=dynamic)


def _cloud(folder: Path, name: str) -> "Result":
    from jaxcorr.resumable import Result

    return Result("cloud", (folder / f"{name}.ply", folder / f"{name}.png"), {})


def _check_files(maps: "DepthMaps", chosen: list[int], some: bool) -> "Result":
    """Raises if anything is in the way of the depth maps or of the cloud, whose files it returns."""
    # A look at a few views must not replace the cloud of more.
    others = (maps.files(view).depth for view in maps.scene.photos.keys() - chosen)
    name = (
        "chosen-views" if some and (maps.folder / "cloud.ply").exists() and any(map(Path.exists, others)) else "cloud"
    )
    cloud = _cloud(maps.folder, name)
    outputs = [*cloud.files, *(path for view in chosen for path in maps.files(view))]
    inputs = [path for photo in maps.scene.photos.values() for path in (photo.image, photo.truth)]
    check_outputs([(path, (path.suffix,), "an output") for path in outputs], inputs)
    for view in chosen:
        maps.check_own(view)
    maps.output.check(cloud)
    return cloud


def _write_cloud(maps: "DepthMaps", chosen: list[int], result: "Result", sources: int | None, **fusion: Any) -> None:
    from jaxcorr import io, reconstruct

    scene, (ply, picture) = maps.scene, result.files
    if unchecked := sum(not set(scene.photo(view).sources) & set(chosen) for view in chosen):
        tell(f"{unchecked} of the views had none of their sources run, so their points are not cross-checked.")
    try:
        cloud = reconstruct.fuse(maps, chosen, **fusion, progress=lambda items: track(items, "fusion"))
    except ValueError as error:
        raise ValueError(f"{error} {ply} is still that of an earlier run." if ply.exists() else error) from None
    if fault := maps.range_fault(chosen, **options.given(sources=sources)):
        tell(f"Warning: The cloud lacks part of the scene, since {fault}.")
    with maps.output.write(result) as drafts:
        io.write_ply(drafts[0], cloud.points, cloud.colors, normals=cloud.normals)
        io.write_image(drafts[1], reconstruct.cloud_picture(cloud, scene.photo(chosen[0]).camera))
    removed = ", ".join(f"{count:,} {name}" for name, count in cloud.removed.items())
    say(
        f"Wrote {ply} with {len(cloud.points):,} points, and {picture.name}. Pixels that the filters removed: {removed}"
    )
