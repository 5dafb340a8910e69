"""Adapts a network's published weights to your own pairs with true flow.

`data` is a plain folder; one named `validation` inside it is scored and not trained on. The defaults are close to
RAFT's fine-tuning on KITTI, for a tenth of the steps.
"""

import jaxcorr
from jaxcorr import train
from jaxcorr.data import open_dataset
from jaxcorr.train import flow


def recipe(
    data: str,
    method: str | None = None,
    weights: str | None = None,
    dataset: str = "folder",
    steps: int = 5000,
    batch_size: int = 6,
    crop: tuple[int, int] = (320, 448),
    learning_rate: float = 1e-4,
    dtype: str = "float32",
    remat: bool = False,
) -> train.Recipe:
    """The method is by default the one that `weights` fits, or with neither, `raft`."""
    pairs = open_dataset(dataset, data, mask="all")
    model = jaxcorr.load(method or (None if weights else "raft"), weights=weights, dtype=dtype, remat=remat)
    return train.Recipe(
        model=model,
        data=flow.crops([flow.Source(pairs, octaves=(-0.2, 0.4))], crop, flip=(0.5, 0), colour=0.3),
        loss=train.paper_loss(model.model, robust=True),
        optimizer=train.adamw(train.one_cycle(learning_rate, steps), weight_decay=1e-5),
        validate=flow.validation(flow.held_out(pairs)),
        steps=steps,
        batch_size=batch_size,
        frozen_statistics=True,
        log_every=10,
        checkpoint_every=100,
        validate_every=500,
    )
