"""Flax blocks that several networks use. All take leading batch axes, and compute in the type of their input."""

from jaxcorr.layers.convolutions import Conv, ConvNorm, Head, Unit, UpConv, UpUnit
from jaxcorr.layers.encoders import PlainEncoder, ResidualBlock, ResidualEncoder
from jaxcorr.layers.memory import rematerialised
from jaxcorr.layers.norms import GroupNorm, Norm
from jaxcorr.layers.recurrent import ConvGRU, NormalisedGRU, refine
from jaxcorr.layers.unets import VolumeUNet

__all__ = [
    "Conv",
    "ConvGRU",
    "ConvNorm",
    "GroupNorm",
    "Head",
    "Norm",
    "NormalisedGRU",
    "PlainEncoder",
    "ResidualBlock",
    "ResidualEncoder",
    "Unit",
    "UpConv",
    "UpUnit",
    "VolumeUNet",
    "refine",
    "rematerialised",
]
