"""A small PWC-Net from scratch on your footage, with UFlow's changes. It suits motion up to about 20 px.

The defaults take a quarter of an hour on one core. So few steps are enough because the crops are shaken, which shows
the network motion in all directions, and because its coarse levels have a loss of their own.
"""

import jaxcorr
from jaxcorr import models, train
from jaxcorr.data import open_footage
from jaxcorr.train import footage

SMALL = models.PWCDesign(pyramid=(16, 24, 32, 32), decoder=(32, 24, 16), radius=3, normalise="channel", residual=True)


def recipe(
    data: str,
    steps: int = 6000,
    batch_size: int = 2,
    crop: tuple[int, int] = (128, 160),
    learning_rate: float = 2e-3,
    smoothness: float = 2.0,
    margin: int = 32,
    shake: int = 16,
    octaves: tuple[float, float] = (-1.0, 0.2),
    stride: int = 1,
    max_size: int | None = None,
    seed: int = 0,
    pattern: str | None = None,
) -> train.Recipe:
    """A `margin` of 0 goes without full-image warping."""
    clips = open_footage(data, stride=stride, max_size=max_size, pattern=pattern)
    model = jaxcorr.load("pwcnet", weights="random", design=SMALL, context=False, seed=seed)
    return train.Recipe(
        model=model,
        data=footage.crops(clips, crop, margin=margin, octaves=octaves, flip=(0.5, 0.5), colour=0.1, shake=shake),
        loss=train.Unsupervised(smoothness=(smoothness, 0), coarse=2.0),
        optimizer=train.muon(train.one_cycle(learning_rate, steps)),
        validate=footage.validation(clips, model),
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        log_every=50,
        checkpoint_every=500,
        validate_every=1000,
    )
