"""A small PWC-Net from scratch on your footage, by UFlow's method. The defaults suit a quarter of an hour on 2 cores."""

import jaxcorr
from jaxcorr import losses, models, train
from jaxcorr.data import open_footage
from jaxcorr.train import footage

SMALL = models.PWCDesign(pyramid=(16, 24, 32, 32), decoder=(32, 24, 16), radius=3, normalise="channel", residual=True)


def recipe(
    data: str,
    steps: int = 3000,
    batch_size: int = 2,
    crop: tuple[int, int] = (128, 160),
    learning_rate: float = 2e-3,
    smoothness: float = 2.0,
    margin: int = 32,
    octaves: tuple[float, float] = (-1.0, 0.2),
    distance: str = "census",
    stride: int = 1,
    max_size: int | None = None,
    seed: int = 0,
) -> train.Recipe:
    """A `margin` of 0 goes without full-image warping."""
    clips = open_footage(data, stride=stride, max_size=max_size)
    model = jaxcorr.load("pwcnet", weights="random", design=SMALL, context=False, seed=seed)
    return train.Recipe(
        model=model,
        data=footage.crops(clips, crop, margin=margin, octaves=octaves, flip=(0.5, 0.5), colour=0.1),
        loss=train.Unsupervised(smoothness=(smoothness, 0), distance=getattr(losses, distance + "_distance")),
        optimizer=train.muon(train.one_cycle(learning_rate, steps)),
        validate=footage.validation(clips, model),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        log_every=50,
        checkpoint_every=500,
        validate_every=1000,
    )
