"""Flax blocks that several networks use. All take leading batch axes, and compute in the type of their input."""

from jaxcorr.layers.convolutions import Conv, ConvNorm, Head, Unit, UpConv, UpUnit
from jaxcorr.layers.encoders import PlainEncoder, ResidualBlock, ResidualEncoder
from jaxcorr.layers.memory import rematerialised
from jaxcorr.layers.norms import GroupNorm, Norm
from jaxcorr.layers.pyramids import FeaturePyramid, FlowDecoder
from jaxcorr.layers.recurrent import ConvGRU, NormalisedGRU, refine
from jaxcorr.layers.solvers import BeliefPropagation, HornSchunck, SemiGlobalMatching
from jaxcorr.layers.unets import VolumeUNet

__all__ = [
    "BeliefPropagation",
    "Conv",
    "ConvGRU",
    "ConvNorm",
    "FeaturePyramid",
    "FlowDecoder",
    "GroupNorm",
    "Head",
    "HornSchunck",
    "Norm",
    "NormalisedGRU",
    "PlainEncoder",
    "ResidualBlock",
    "ResidualEncoder",
    "SemiGlobalMatching",
    "Unit",
    "UpConv",
    "UpUnit",
    "VolumeUNet",
    "refine",
    "rematerialised",
]
