"""Flax blocks that several networks use. All take leading batch axes, and compute in the type of their input."""

from jaxcorr.layers.attention import AttentionBlock, LinearAttention
from jaxcorr.layers.convolutions import ChannelUpConv, Conv, ConvNorm, Head, LeakyConv, Unit, UpConv, UpUnit
from jaxcorr.layers.deformable import DeformableConv, WarpedConv
from jaxcorr.layers.encoders import PlainEncoder, ResidualBlock, ResidualEncoder, top_down
from jaxcorr.layers.memory import rematerialised
from jaxcorr.layers.norms import GroupNorm, Norm
from jaxcorr.layers.pyramids import ContextNetwork, FeaturePyramid, FlowDecoder, GuidedSmoothing
from jaxcorr.layers.recurrent import ConvGRU, ConvLSTM, NormalisedGRU, refine
from jaxcorr.layers.separable import SeparableConv4D, SeparableUNet4D
from jaxcorr.layers.solvers import BeliefPropagation, HornSchunck, SemiGlobalMatching
from jaxcorr.layers.unets import VolumeUNet

__all__ = [
    "AttentionBlock",
    "BeliefPropagation",
    "ChannelUpConv",
    "ContextNetwork",
    "Conv",
    "ConvGRU",
    "ConvLSTM",
    "ConvNorm",
    "DeformableConv",
    "FeaturePyramid",
    "FlowDecoder",
    "GroupNorm",
    "GuidedSmoothing",
    "Head",
    "HornSchunck",
    "LeakyConv",
    "LinearAttention",
    "Norm",
    "NormalisedGRU",
    "PlainEncoder",
    "ResidualBlock",
    "ResidualEncoder",
    "SemiGlobalMatching",
    "SeparableConv4D",
    "SeparableUNet4D",
    "Unit",
    "UpConv",
    "UpUnit",
    "VolumeUNet",
    "WarpedConv",
    "refine",
    "rematerialised",
    "top_down",
]
