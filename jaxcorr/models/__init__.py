"""The networks, as Flax modules. A model's file holds only its wiring."""

from jaxcorr.models.flow.network import FlowNetwork
from jaxcorr.models.flow.pwcnet import PWCNet
from jaxcorr.models.flow.raft import RAFT, RAFT_LARGE, RAFT_SMALL, RAFTDesign
from jaxcorr.models.mvs.mvsnet import MVSNet
from jaxcorr.models.mvs.network import DepthNetwork
from jaxcorr.models.mvs.patchmatchnet import PatchmatchNet
from jaxcorr.models.mvs.rmvsnet import RMVSNet
from jaxcorr.models.network import BaseNetwork
from jaxcorr.models.stereo.cbmv import CBMV
from jaxcorr.models.stereo.learned_sgm import LearnedSGM
from jaxcorr.models.stereo.mccnn import MCCNN
from jaxcorr.models.stereo.network import StereoNetwork
from jaxcorr.results import Prediction

__all__ = [
    "CBMV",
    "MCCNN",
    "RAFT",
    "RAFT_LARGE",
    "RAFT_SMALL",
    "BaseNetwork",
    "DepthNetwork",
    "FlowNetwork",
    "LearnedSGM",
    "MVSNet",
    "PWCNet",
    "PatchmatchNet",
    "Prediction",
    "RAFTDesign",
    "RMVSNet",
    "StereoNetwork",
]
