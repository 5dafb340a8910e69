"""RAFT's four stages, with the settings of its authors' released schedule. None has been run to its end here.

Each stage after `chairs` starts from the `weights` of the one before. `data` is the stage's own data set. The stage
`sintel` mixes in `things`, `kitti` and `hd1k`; set one of those to `none` to go without it.

References:
    Teed and Deng, "RAFT: Recurrent All-Pairs Field Transforms for Optical Flow", ECCV 2020, section 4.
"""

from typing import Literal

import jaxcorr
from jaxcorr import train
from jaxcorr.data import open_dataset
from jaxcorr.train import flow

# The data set, steps, batch size, crop, learning rate, weight decay, the loss's gamma, and the scale in octaves.
STAGES = {
    "chairs": ("flyingchairs", 100_000, 10, (368, 496), 4e-4, 1e-4, 0.8, (-0.1, 1.0)),
    "things": ("flyingthings3d", 100_000, 6, (400, 720), 1.25e-4, 1e-4, 0.8, (-0.4, 0.8)),
    "sintel": ("sintel", 100_000, 6, (368, 768), 1.25e-4, 1e-5, 0.85, (-0.2, 0.6)),
    "kitti": ("kitti2015-flow", 50_000, 6, (288, 960), 1e-4, 1e-5, 0.85, (-0.2, 0.4)),
}


def recipe(
    data: str,
    stage: Literal["chairs", "things", "sintel", "kitti"] = "chairs",
    weights: str | None = None,
    things: str | None = "datasets/FlyingThings3D",
    kitti: str | None = "datasets/KITTI",
    hd1k: str | None = "datasets/HD1k",
    method: Literal["raft", "raft-small"] = "raft",
    steps: int | None = None,
    batch_size: int | None = None,
    crop: tuple[int, int] | None = None,
    learning_rate: float | None = None,
    iterations: int = 12,
    dtype: str = "float32",
    remat: bool = False,
    seed: int = 0,
) -> train.Recipe:
    name, usual_steps, usual_batch, usual_crop, usual_rate, decay, gamma, octaves = STAGES[stage]
    steps = usual_steps if steps is None else steps
    if weights is None and stage != "chairs":
        raise ValueError(f"The stage {stage} goes on from the one before; add --set weights=FILE.")
    own = open_dataset(name, data)
    sources = [flow.Source(own, 100 if stage == "sintel" else 1, octaves)]
    if stage == "sintel":
        sources += [flow.Source(open_dataset("flyingthings3d", things).group("clean"), 1, octaves)] if things else []
        sources += [flow.Source(open_dataset("kitti2015-flow", kitti), 200, (-0.3, 0.5))] if kitti else []
        sources += [flow.Source(open_dataset("hd1k", hd1k), 5, (-0.5, 0.2))] if hd1k else []
    gentler = {"stretch": 0.0, "flip": (0.0, 0.0), "colour": 0.3} if stage == "kitti" else {}
    options = {"iterations": iterations, "dtype": dtype, "remat": remat, "seed": seed}
    return train.Recipe(
        model=jaxcorr.load(method, weights=weights or "random", **options),
        data=flow.crops(sources, crop or usual_crop, **gentler),
        loss=flow.supervised(gamma=gamma),
        optimizer=train.adamw(
            train.one_cycle(usual_rate if learning_rate is None else learning_rate, steps), weight_decay=decay
        ),
        validate=flow.validation(flow.held_out(own), iterations=2 * iterations),
        steps=steps,
        batch_size=usual_batch if batch_size is None else batch_size,
        frozen_statistics=stage != "chairs",
        seed=seed,
    )
