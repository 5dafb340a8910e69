"""Adapts a flow network's weights to your footage, with no truth. The defaults suit RAFT-small on 2 cores.

`data` is a video, a folder of frames, or a folder of either. The method is by default the one that `weights` fits, or
with neither, `raft-small`. The loss is SMURF's, with full-image warping. In place of its teacher, which is there to
learn about occlusions, an anchor keeps what the weights know of them already.
"""

import jaxcorr
from jaxcorr import train
from jaxcorr.data import open_footage
from jaxcorr.train import footage


def recipe(
    data: str,
    weights: str | None = None,
    method: str | None = None,
    steps: int = 1300,
    batch_size: int = 1,
    crop: tuple[int, int] = (192, 256),
    learning_rate: float = 2e-4,
    smoothness: float = 2.5,
    anchor: float = 1.0,
    stride: int = 1,
    max_size: int | None = None,
    dtype: str = "float32",
    remat: bool = False,
    pattern: str | None = None,
) -> train.Recipe:
    clips = open_footage(data, stride=stride, max_size=max_size, pattern=pattern)
    model = jaxcorr.load(method or (None if weights else "raft-small"), weights=weights, dtype=dtype, remat=remat)
    return train.Recipe(
        model=model,
        data=footage.crops(clips, crop, margin=64, flip=(0, 0), colour=0),  # As the footage is, since it is the aim.
        loss=train.Unsupervised(smoothness=(smoothness, 0), anchor=train.Anchor(model, anchor) if anchor else None),
        optimizer=train.muon(train.one_cycle(learning_rate, steps)),
        validate=footage.validation(clips, model),
        steps=steps,
        batch_size=batch_size,
        frozen_statistics=True,
        log_every=20,
        checkpoint_every=100,
        validate_every=500,
    )
