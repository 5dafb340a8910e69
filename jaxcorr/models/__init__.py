"""The networks, as Flax modules. A model's file holds only its wiring."""

from jaxcorr.models.flow.back2future import Back2Future
from jaxcorr.models.flow.dcflow import DCFlow
from jaxcorr.models.flow.dicl import DICL
from jaxcorr.models.flow.flownet import FlowNetC, FlowNetS
from jaxcorr.models.flow.flownet2 import FlowNet2
from jaxcorr.models.flow.irr import IRRPWC
from jaxcorr.models.flow.liteflownet import LiteFlowNet
from jaxcorr.models.flow.maskflownet import MaskFlownet
from jaxcorr.models.flow.network import FlowNetwork
from jaxcorr.models.flow.pwcnet import PWC_ORIGINAL, PWC_UFLOW, PWCDesign, PWCNet
from jaxcorr.models.flow.pyramid import PyramidNetwork
from jaxcorr.models.flow.raft import RAFT, RAFT_LARGE, RAFT_SMALL, RAFT_SMURF, RAFTDesign
from jaxcorr.models.flow.spynet import SPyNet
from jaxcorr.models.flow.vcn import VCN
from jaxcorr.models.mvs.aa_rmvsnet import AARMVSNet
from jaxcorr.models.mvs.cascade import Cascade
from jaxcorr.models.mvs.casmvsnet import CasMVSNet
from jaxcorr.models.mvs.cvp_mvsnet import CVPMVSNet
from jaxcorr.models.mvs.learned_sweep import LearnedSweep
from jaxcorr.models.mvs.mvsnet import MVSNet
from jaxcorr.models.mvs.network import DepthNetwork
from jaxcorr.models.mvs.patchmatchnet import PatchmatchNet
from jaxcorr.models.mvs.recurrent import RecurrentNetwork
from jaxcorr.models.mvs.rmvsnet import RMVSNet
from jaxcorr.models.mvs.transmvsnet import TransMVSNet
from jaxcorr.models.mvs.ucsnet import UCSNet
from jaxcorr.models.network import BaseNetwork
from jaxcorr.models.stereo.cbmv import CBMV
from jaxcorr.models.stereo.learned_sgm import LearnedSGM
from jaxcorr.models.stereo.mccnn import MCCNN
from jaxcorr.models.stereo.network import StereoNetwork
from jaxcorr.results import Prediction

__all__ = [
    "CBMV",
    "DICL",
    "IRRPWC",
    "MCCNN",
    "PWC_ORIGINAL",
    "PWC_UFLOW",
    "RAFT",
    "RAFT_LARGE",
    "RAFT_SMALL",
    "RAFT_SMURF",
    "VCN",
    "AARMVSNet",
    "Back2Future",
    "BaseNetwork",
    "CVPMVSNet",
    "CasMVSNet",
    "Cascade",
    "DCFlow",
    "DepthNetwork",
    "FlowNet2",
    "FlowNetC",
    "FlowNetS",
    "FlowNetwork",
    "LearnedSGM",
    "LearnedSweep",
    "LiteFlowNet",
    "MVSNet",
    "MaskFlownet",
    "PWCDesign",
    "PWCNet",
    "PatchmatchNet",
    "Prediction",
    "PyramidNetwork",
    "RAFTDesign",
    "RMVSNet",
    "RecurrentNetwork",
    "SPyNet",
    "StereoNetwork",
    "TransMVSNet",
    "UCSNet",
]
