"""Whether pretrained weights have seen the samples that they are scored on."""

from collections.abc import Collection
from typing import Any

from jaxcorr.data import Dataset
from jaxcorr.registry import Estimator, Method, find_method
from jaxcorr.registry.weights import published_name, training_data


def _seen(trained_on: Collection[str], dataset: Dataset) -> int:
    """How many of the samples are training data."""
    if dataset.split != "training":
        return 0
    return sum(dataset.name in trained_on or f"{dataset.name}/{each.name}" in trained_on for each in dataset.samples)


def _first_unseen(method: Method, dataset: Dataset) -> str | None:
    known = ((name, training_data(method, name)) for name in method.published)
    return next((name for name, data in known if data is not None and not _seen(data, dataset)), None)


def held_out_weights(method: str, dataset: Dataset) -> str | None:
    """For `load`: the first of a method's pretrained weights that were trained on none of the data set's samples.

    It is None, which loads the default, if the default is not known to have seen any, or if all have.
    """
    row = find_method(method, dataset.task)
    default = next(iter(row.published), None)
    return _first_unseen(row, dataset) if default and _seen(training_data(row, default) or (), dataset) else None


def describe_training(estimator: Estimator, dataset: Dataset) -> tuple[dict[str, Any], list[str]]:
    """A report's entries `trained_on` and `seen`, which are None where that is not known, and its notes."""
    name = estimator.weights and published_name(estimator.method, estimator.weights)
    if not name or (data := training_data(estimator.method, name)) is None:
        return {"trained_on": None, "seen": None}, []
    seen, notes = _seen(data, dataset), []
    if seen:
        other = _first_unseen(estimator.method, dataset)
        notes.append(
            f"Not a held-out score: the weights {name} were trained on data that holds {seen} of these "
            f"{len(dataset.samples)} samples." + (f" The weights {other} have seen none." if other else "")
        )
    return {"trained_on": list(dict.fromkeys(entry.partition("/")[0] for entry in data)), "seen": seen}, notes
