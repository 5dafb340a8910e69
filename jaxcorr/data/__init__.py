"""Data sets with ground truth, read in place or generated; and footage without it."""

from jaxcorr.data import augment, cards, layered, photos, synthetic
from jaxcorr.data.datasets import DATASETS, Dataset, MissingSplit, middlebury_training, open_dataset
from jaxcorr.data.footage import Footage, open_footage
from jaxcorr.data.motorcycle import motorcycle
from jaxcorr.data.packing import write_records
from jaxcorr.data.samples import Sample, Truth

__all__ = [
    "DATASETS",
    "Dataset",
    "Footage",
    "MissingSplit",
    "Sample",
    "Truth",
    "augment",
    "cards",
    "layered",
    "middlebury_training",
    "motorcycle",
    "open_dataset",
    "open_footage",
    "photos",
    "synthetic",
    "write_records",
]
