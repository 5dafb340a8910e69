"""Opening a data set."""

import dataclasses
import errno
from pathlib import Path
from typing import Any, Literal

from jaxcorr.data import records
from jaxcorr.data.layouts import LAYOUTS
from jaxcorr.data.samples import Mask, Sample, Split
from jaxcorr.io.buckets import PathLike, as_path

DATASETS = tuple(LAYOUTS)

_HELD_OUT = ("Books", "Reindeer", "Aloe", "Flowerpots", "Monopoly")


class MissingSplit(ValueError):
    """The folder has no pairs of the split that was asked for."""


@dataclasses.dataclass(frozen=True)
class Dataset:
    """The samples of a folder that have truth.

    Attributes:
        name: One of `DATASETS`.
        task: `flow`, `stereo` or `mvs`.
        root: The folder.
        mask: Which pixels the samples' truths select.
        samples: In the order of their names.
        left_out: The names of the folder's other pairs or views.
        notes: For the user, on how the files were read.
        split: `training`, `validation`, or `test`, whose samples have no truth.
    """

    name: str
    task: Literal["flow", "stereo", "mvs"]
    root: Path
    mask: Mask
    samples: tuple[Sample, ...]
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    split: Split = "training"

    def group(self, name: str) -> "Dataset":
        """Only the samples of one group, such as `clean`."""
        if not (samples := tuple(sample for sample in self.samples if sample.group == name)):
            raise ValueError(f"{self.root} has no {name} pairs of {self.name}. {_help(self.name, self.split)}")
        return dataclasses.replace(self, samples=samples)


def _help(name: str, split: Split) -> str:
    layout = LAYOUTS[name]
    source = f"; get them from {layout.address}" if layout.address else ""
    return f"The {split} split of {name} needs files like {layout.examples[split]}{source}"


def open_dataset(
    name: str, root: PathLike, *, mask: str | None = None, split: str = "training", **scene_options: Any
) -> Dataset:
    """Lists a data set that lies in its publisher's layout, or in the records that `write_records` made of it.

    Args:
        name: One of `DATASETS`.
        root: Its folder, which may be in a `gs://` bucket.
        mask: `all`, `visible` or `occluded`; by default the one by which the benchmark ranks.
        split: `training`, or where the data set has it, `validation` or `test`.
        **scene_options: For multi-view data, the number of `sources`. For `mvsnet` also `views`, the ids to score,
            and the options of `io.read_scene`.
    """
    if name not in LAYOUTS:
        raise ValueError(f"{name!r} is not a data set. Choose from: {', '.join(DATASETS)}.")
    layout, root = LAYOUTS[name], as_path(root)
    chosen: Mask | None = next(filter(lambda known: mask in (None, known), layout.masks), None)
    if chosen is None:
        raise ValueError(f"{name} has no mask {mask!r}. Choose from: {', '.join(layout.masks)}.")
    part: Split | None = next(filter(lambda known: split == known, layout.examples), None)
    if part is None:
        raise MissingSplit(f"{name} has no split {split!r}. Choose from: {', '.join(layout.examples)}.")
    if not root.is_dir():
        raise FileNotFoundError(errno.ENOENT, f"No such folder. {_help(name, part)}", str(root))
    if layout.task == "mvs":
        listing, notes = layout.reader(root, part, **scene_options)
    elif scene_options:
        raise ValueError(
            f"{name} has pairs, not a scene's views; leave out the options for those ({', '.join(scene_options)})."
        )
    elif stored := records.find(root, name):
        listing, notes = records.list_records(stored, chosen, part), ()
    else:
        listing, notes = layout.reader(root, chosen, part), ()
    if not listing:
        raise MissingSplit(f"{root} has no {part} {'views' if layout.task == 'mvs' else 'pairs'}. {_help(name, part)}")
    samples = tuple(sample for sample in listing.values() if sample)
    if not samples:
        other = " Try another mask, or add it." if len(layout.masks) > 1 else ""
        raise ValueError(f"{root} has no {layout.task} truth for the mask '{chosen}'.{other} {_help(name, part)}")
    left_out = tuple(name for name, sample in listing.items() if not sample)
    return Dataset(name, layout.task, root, chosen, samples, left_out, notes, part)


def middlebury_training(root: PathLike) -> tuple[Dataset, Dataset]:
    """The stereo scenes that the shipped weights learn from, and five more for validation.

    `root` holds `middlebury2005` and `middlebury2006`. Art is in neither part, since MiddEval3 has it too.
    """
    years = [open_dataset("middlebury-stereo", as_path(root) / f"middlebury{year}") for year in (2005, 2006)]
    samples = [sample for year in years for sample in year.samples if sample.name.lower() != "art"]

    def part(held_out: bool) -> Dataset:
        chosen = tuple(sample for sample in samples if (sample.name in _HELD_OUT) == held_out)
        return dataclasses.replace(years[0], root=as_path(root), samples=chosen)

    return part(False), part(True)
