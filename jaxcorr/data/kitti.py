"""KITTI 2012 (Geiger et al., CVPR 2012) and 2015 (Menze and Geiger, CVPR 2015), flow and stereo."""

from pathlib import Path
from typing import Literal

from jaxcorr import io
from jaxcorr.data.samples import Listing, Mask, Sample, Split, Truth, pair_sample, select, split_folder

# The folders of the left and right images, in order of preference, and the ending of the disparity folders.
_LAYOUTS = {
    2012: ([("colored_0", "colored_1"), ("image_0", "image_1")], ""),
    2015: ([("image_2", "image_3")], "_0"),
}


def list_kitti(root: Path, mask: Mask, split: Split, *, year: int, task: Literal["flow", "stereo"]) -> Listing:
    """The `occ` truth holds all known pixels, and the `noc` truth the visible ones."""
    root = split_folder(root, split)
    cameras, ending = _LAYOUTS[year]
    left, right = next((pair for pair in cameras if (root / pair[0]).is_dir()), cameras[0])
    read, pattern = (io.read_flow, "flow_{}") if task == "flow" else (io.read_disparity, "disp_{}" + ending)

    def sample(first: Path) -> Sample | None:
        second = first.with_name(first.name.replace("_10.", "_11.")) if task == "flow" else root / right / first.name
        every, visible = (root / pattern.format(kind) / first.name for kind in ("occ", "noc"))
        needs = {"all": [every], "visible": [visible], "occluded": [every, visible]}[mask]

        def truth() -> Truth:
            return select(read(needs[0]), mask, lambda: read(visible)[1])

        previous = first.with_name(first.name.replace("_10.", "_09.")) if task == "flow" else None
        return pair_sample(first.stem, (first, second), [] if split == "test" else needs, truth, previous=previous)

    return {first.stem: sample(first) for first in sorted((root / left).glob("[0-9]*_10.png"))}
