"""Adapts a flow network's weights to your footage, with no truth. The defaults suit RAFT-small on 2 cores.

`data` is a video, a folder of frames, or a folder of either. The method is by default the one that `weights` fits, or
with neither, `raft-small`.
"""

import jaxcorr
from jaxcorr import train
from jaxcorr.data import open_footage
from jaxcorr.train import footage


def recipe(
    data: str,
    weights: str | None = None,
    method: str | None = None,
    steps: int = 1000,
    batch_size: int = 1,
    crop: tuple[int, int] = (192, 256),
    learning_rate: float = 1e-4,
    iterations: int = 6,
    smoothness: float = 2.5,
    edge: float = 150.0,
    anchor: float = 0.0,
    colour: float = 0.0,
    occlusion: str = "range-map",
    muon: bool = False,
    shake: int = 0,
    gamma: float = 0.8,
    flip: float = 0.0,
    stride: int = 1,
    max_size: int | None = None,
    dtype: str = "float32",
    remat: bool = False,
) -> train.Recipe:
    clips = open_footage(data, stride=stride, max_size=max_size)
    model = jaxcorr.load(method or (None if weights else "raft-small"), weights=weights, dtype=dtype, remat=remat)
    rate = train.one_cycle(learning_rate, steps)
    return train.Recipe(
        model=model.replace(iterations=iterations),
        data=footage.crops(clips, crop, margin=64, colour=colour, flip=(flip, flip), shake=shake),
        loss=train.Unsupervised(
            smoothness=(smoothness, 0),
            edge=edge,
            gamma=gamma,
            occlusion=occlusion,
            anchor=train.Anchor(model, anchor) if anchor else None,
        ),
        optimizer=train.muon(rate) if muon else train.adamw(rate, weight_decay=0),
        steps=steps,
        batch_size=batch_size,
        frozen_statistics=True,
        log_every=20,
        checkpoint_every=100,
        validate_every=500,
    )
