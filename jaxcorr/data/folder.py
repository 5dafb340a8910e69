"""A user's own pairs with true flow, in a plain folder."""

import itertools
from pathlib import Path

from jaxcorr.data import naming
from jaxcorr.data.samples import Listing, Mask, Split, flow_sample
from jaxcorr.io.fields import FLOW_SUFFIXES
from jaxcorr.io.files import list_files
from jaxcorr.io.images import IMAGE_SUFFIXES

_FRAME_FOLDERS, _FLOW_FOLDERS = ("images", "frames"), ("flow", "flows")
_HELD_OUT, _UNUSED = ("validation", "valid", "val"), ("test", "testing")

_Pairs = dict[str, tuple[Path | None, Path | None]]


def list_folder(root: Path, mask: Mask, split: Split) -> Listing:
    """Reads the folder and those in it. One named `validation` or `val` holds that split, laid out likewise."""
    children = _children(root)
    held_out = [children.pop(name) for name in _HELD_OUT if name in children]
    if split == "validation":
        return list_folder(held_out[0], mask, "training") if held_out else {}
    if training := children.get("training") or children.get("train"):
        return list_folder(training, mask, split)
    listing = _list_clip(root, "")
    for name, clip in children.items():
        if name not in (*_FRAME_FOLDERS, *_FLOW_FOLDERS, *_UNUSED):
            listing |= _list_clip(clip, f"{clip.name}/")
    return listing


def _children(folder: Path) -> dict[str, Path]:
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "__")))
    return {
        path.name.casefold(): path for path in visible if path.suffix.lower() not in IMAGE_SUFFIXES and path.is_dir()
    }


def _by_stem(paths: list[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        if (other := found.setdefault(path.stem.casefold(), path)) != path:
            raise ValueError(f"{path} and {other} differ only in their extension or case; move one of them away.")
    return found


def _named_pairs(images: dict[str, Path]) -> _Pairs:
    roles = {naming.role(stem): path for stem, path in images.items()}
    return {name: (roles.get((name, "first")), roles.get((name, "second"))) for name, role in roles if role}


def _sequences(images: dict[str, Path]) -> list[_Pairs]:
    """Frames follow each other if their names differ only in the last number, and no frame is missing between them."""
    sequences = []
    for runs in naming.series(stem for stem in images if naming.role(stem)[1] is None):
        following = {stem: images[later] for run in runs for stem, later in itertools.pairwise(run)}
        sequences.append({stem: (images[stem], following.get(stem)) for stem in [*itertools.chain(*runs)][:-1]})
    return sequences


def _list_clip(folder: Path, prefix: str) -> Listing:
    """Named pairs, as `a_img1.png` and `a_img2.png` with `a_flow.flo`; and frames, with flow named as the first."""
    children = _children(folder)
    frames = next((children[name] for name in _FRAME_FOLDERS if name in children), folder)
    files = list_files(frames, IMAGE_SUFFIXES)
    images = _by_stem([path for path in files if naming.role(path.stem)[1] != "flow"])
    flows = list_files(folder, set(FLOW_SUFFIXES) - {".png"})
    flows += [path for name in _FLOW_FOLDERS if name in children for path in list_files(children[name], FLOW_SUFFIXES)]
    # A PNG holds flow only if its folder or its name says so; beside a `.flo` of that name, it is a preview.
    stems = {path.stem.casefold() for path in flows}
    pngs = (path for path in files if path.suffix.lower() == ".png" and path.stem.casefold() not in stems)
    flows += [path for path in pngs if naming.role(path.stem)[1] == "flow"]
    roles = {stem: (*naming.role(stem), path) for stem, path in _by_stem(flows).items()}
    truths = {name if role == "flow" else stem: path for stem, (name, role, path) in roles.items()}

    groups = [group for group in (_named_pairs(images), *_sequences(images)) if group]
    if len(truths) == 1 and [len(group) for group in groups] == [1] and not truths.keys() & images.keys():
        truths = dict(zip(groups[0], truths.values(), strict=True))  # The one flow of the one pair.
    # Series without any flow are masks, previews or the like.
    pairs = {name: pair for group in groups if group.keys() & truths.keys() for name, pair in group.items()}
    listing: Listing = {}
    for name in pairs | truths:
        own, (first, second) = prefix + (name or "pair"), pairs.get(name, (None, None))
        listing[own] = (
            flow_sample(own, (first, second), truths[name], upright=True)
            if first and second and name in truths
            else None
        )
    return listing
