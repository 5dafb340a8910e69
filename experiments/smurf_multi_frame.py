"""SMURF's last stage: `weights` label their own footage with the help of a third frame, and then learn those labels.

The labels are written to the folder `labels` first, once. The schedule is that of the authors' instructions; it has
not been run to its end here.
"""

import jaxcorr
from jaxcorr import train
from jaxcorr.data import open_footage
from jaxcorr.train import flow, footage


def recipe(
    data: str,
    weights: str,
    labels: str,
    steps: int = 30_000,
    batch_size: int = 8,
    crop: tuple[int, int] = (368, 496),
    learning_rate: float = 2e-4,
    iterations: int = 12,
    label_iterations: int = 32,
    inpainting: int = 2000,
    stride: int = 1,
    max_size: int | None = None,
    dtype: str = "float32",
    remat: bool = False,
    pattern: str | None = None,
) -> train.Recipe:
    """The network is any RAFT. `inpainting` is the number of iterations of each frame's own model."""
    clips = open_footage(data, frames=3, stride=stride, max_size=max_size, pattern=pattern)
    model = jaxcorr.load(weights=weights, dtype=dtype, remat=remat)
    if "iterations" not in model.options:
        raise ValueError(f"This recipe needs a RAFT, but {weights} holds {model.method.name}.")
    flow.check_stride(model.model, crop)  # Now, and not after hours of labelling.
    model, teacher = model.replace(iterations=iterations), model.replace(iterations=label_iterations, dtype="float32")
    pairs = train.labels.label_footage(teacher, clips, labels, iterations=inpainting)
    return train.Recipe(
        model=model,
        data=flow.crops([flow.Source(pairs, octaves=(-0.2, 0.6))], crop),
        loss=flow.supervised(),
        optimizer=train.adamw(train.late_decay(learning_rate, steps, 2**-5), weight_decay=0),
        validate=footage.validation(clips, model),
        steps=steps,
        batch_size=batch_size,
        frozen_statistics=True,
    )
