"""Trains any flow network with the loss of its paper. None has been run to its end here.

Without `data`, it trains on generated scenes. All networks get the same schedule and augmentation, which are RAFT's
and not their own papers', so that they can be compared. Those that their authors train in stages learn all at once.
"""

import jaxcorr
from jaxcorr import train
from jaxcorr.data import open_dataset
from jaxcorr.train import flow


def recipe(
    method: str | None = None,
    data: str | None = None,
    dataset: str = "flyingchairs",
    weights: str | None = None,
    steps: int = 500_000,
    batch_size: int = 8,
    crop: tuple[int, int] = (384, 384),
    learning_rate: float = 2e-4,
    robust: bool = False,
    dtype: str = "float32",
    remat: bool = False,
    seed: int = 0,
) -> train.Recipe:
    """The method is by default the one that `weights` fits. `robust` chooses the loss's form for fine-tuning."""
    if method is None and weights is None:
        raise ValueError("Name the network to train; add --set method=NAME, or --set weights=FILE.")
    model = jaxcorr.load(method, weights=weights or "random", dtype=dtype, remat=remat, seed=seed)
    if model.method.task != "flow" or not model.method.differentiable:
        raise ValueError(f"{model.method.name} does not learn from its flow; choose another method.")
    if data is None:
        feed, unseen = flow.scenes(crop), {"generated": flow.held_out_scenes(16, crop)}
    else:
        pairs = open_dataset(dataset, data)
        feed, unseen = flow.crops([flow.Source(pairs, octaves=(-0.1, 1.0))], crop), flow.held_out(pairs)
    return train.Recipe(
        model=model,
        data=feed,
        loss=train.paper_loss(model.model, robust=robust),
        optimizer=train.adamw(train.one_cycle(learning_rate, steps)),
        validate=flow.validation(unseen),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
    )
