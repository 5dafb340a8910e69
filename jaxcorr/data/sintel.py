"""MPI Sintel (Butler et al., ECCV 2012)."""

import itertools
from pathlib import Path

from jaxcorr import io
from jaxcorr.data.samples import Listing, Mask, Sample, Split, Truth, pair_sample, select, split_folder
from jaxcorr.io.images import read_grey_values


def list_sintel(root: Path, mask: Mask, split: Split) -> Listing:
    """Reads `{clean,final,flow,occlusions}/SCENE/frame_NNNN.*`."""
    root = split_folder(root, split)

    def sample(name: str, first: Path) -> Sample | None:
        scene, number = first.parent, int(first.stem.removeprefix("frame_"))
        flow, occlusions = (
            root / "flow" / scene.name / f"{first.stem}.flo",
            root / "occlusions" / scene.name / first.name,
        )

        def truth() -> Truth:
            return select(io.read_flow(flow), mask, lambda: read_grey_values(occlusions) == 0)

        previous, second = (scene / f"frame_{number + step:04d}.png" for step in (-1, 1))
        needs = [] if split == "test" else [flow] if mask == "all" else [flow, occlusions]
        return pair_sample(name, (first, second), needs, truth, group=scene.parent.name, previous=previous)

    listing: Listing = {}
    for scene in itertools.chain(*(sorted(root.glob(f"{group}/*/")) for group in ("clean", "final"))):
        for first in sorted(scene.glob("frame_[0-9][0-9][0-9][0-9].png"))[:-1]:
            name = first.relative_to(root).with_suffix("").as_posix()
            listing[name] = sample(name, first)
    return listing
