"""Data sets with ground truth, read in place or generated."""

from jaxcorr.data import augment, cards, layered, synthetic
from jaxcorr.data.datasets import DATASETS, Dataset, MissingSplit, middlebury_training, open_dataset
from jaxcorr.data.motorcycle import motorcycle
from jaxcorr.data.packing import write_records
from jaxcorr.data.samples import Sample, Truth

__all__ = [
    "DATASETS",
    "Dataset",
    "MissingSplit",
    "Sample",
    "Truth",
    "augment",
    "cards",
    "layered",
    "middlebury_training",
    "motorcycle",
    "open_dataset",
    "synthetic",
    "write_records",
]
