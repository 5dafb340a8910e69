"""The rows of the methods that come with jaxcorr. The first of each task is its default."""

from jaxcorr import classical, models
from jaxcorr.registry import flow_layouts, mvs_layouts, published_flow, published_mvs, published_stereo
from jaxcorr.registry.table import BUILTIN, find_method, methods, register

register(
    "epicflow",
    "flow",
    classical.epic_flow,
    differentiable=True,
    description="Variational flow, with PatchMatch matches for large motion",
    minimum={"smoothness": 0, "step": 1},
)
register(
    "variational",
    "flow",
    classical.variational_flow,
    differentiable=True,
    description="Robust brightness and gradient constancy, coarse to fine",
    minimum={"smoothness": 0, "brightness": 0, "gradient": 0, "edge": 0, "warps": 1, "sweeps": 1, "median": 1},
)
register(
    "horn-schunck",
    "flow",
    classical.horn_schunck,
    differentiable=True,
    description="The quadratic energy of 1981, coarse to fine",
    minimum={"smoothness": 0, "warps": 1, "sweeps": 1},
)
register(
    "lucas-kanade",
    "flow",
    classical.lucas_kanade,
    differentiable=True,
    description="Least squares in a window around every pixel, coarse to fine",
    minimum={"window": 3, "damping": 1e-9, "warps": 1},
)
register(
    "deepflow",
    "flow",
    classical.deep_flow,
    differentiable=True,
    description="For large motion: the variational energy with a term for PatchMatch matches",
    minimum={"smoothness": 0, "matching": 0, "step": 1},
)
register(
    "dc-flow",
    "flow",
    models.DCFlow(),
    description="Network: learned features, a full 4D cost volume and Flow-SGM; no download",
    minimum={"width": 1, "max_motion": 1, "megabytes": 1, "p1": 0, "p2": 0},
    published=published_flow.DC_FLOW_WEIGHTS,
)
register(
    "raft",
    "flow",
    models.RAFT(design=models.RAFT_LARGE),
    differentiable=True,
    description="Network: recurrent updates on all-pairs correlation",
    minimum={"iterations": 1},
    layouts=flow_layouts.RAFT,
    published=published_flow.RAFT_WEIGHTS,
)
register(
    "raft-small",
    "flow",
    models.RAFT(design=models.RAFT_SMALL),
    differentiable=True,
    description="Network: RAFT with a fifth of the weights",
    minimum={"iterations": 1},
    layouts=flow_layouts.RAFT_SMALL,
    published=published_flow.RAFT_SMALL_WEIGHTS,
)
register(
    "smurf",
    "flow",
    models.RAFT(design=models.RAFT_SMURF),
    differentiable=True,
    description="Network: RAFT with instance normalisation, to train on unlabelled video",
    minimum={"iterations": 1},
    advice="To adapt RAFT's to your footage, run: jaxcorr train smurf_adapt --workdir run --set data=clip.mp4. "
    "The recipe smurf trains from scratch.",
)
register(
    "pwcnet",
    "flow",
    models.PWCNet(),
    differentiable=True,
    description="Network: a feature pyramid, warping and local correlation",
    minimum={"level_dropout": 0},
    layouts=flow_layouts.PWCNET,
    published=published_flow.PWCNET_WEIGHTS,
)
register(
    "back2future",
    "flow",
    models.Back2Future(),
    differentiable=True,
    description="Network: PWC-Net on three frames, with an occlusion map, to train on unlabelled video",
    advice="The recipe back2future trains it on your footage.",
)
register(
    "flownets",
    "flow",
    models.FlowNetS(),
    differentiable=True,
    description="Network: a plain hourglass on the stacked pair",
    layouts=flow_layouts.FLOWNETS,
    published=published_flow.FLOWNETS_WEIGHTS,
)
register(
    "flownetc",
    "flow",
    models.FlowNetC(),
    differentiable=True,
    description="Network: the hourglass, after a correlation of the two images",
    layouts=flow_layouts.FLOWNETC,
    published=published_flow.FLOWNETC_WEIGHTS,
)
register(
    "flownet2",
    "flow",
    models.FlowNet2(),
    differentiable=True,
    description="Network: three stacked FlowNets, one for small motion, and their fusion",
    layouts=flow_layouts.FLOWNET2,
    published=published_flow.FLOWNET2_WEIGHTS,
)
register(
    "spynet",
    "flow",
    models.SPyNet(),
    differentiable=True,
    description="Network: an image pyramid, with a small network at each level",
    layouts=flow_layouts.SPYNET,
    advice="It reads the files of sniklaus/pytorch-spynet, which are for research only.",
)
register(
    "liteflownet",
    "flow",
    models.LiteFlowNet(),
    differentiable=True,
    description="Network: matching, refinement and learned smoothing at each level",
    layouts=flow_layouts.LITEFLOWNET,
    published=published_flow.LITEFLOWNET_WEIGHTS,
)
register(
    "irr-pwc",
    "flow",
    models.IRRPWC(),
    differentiable=True,
    description="Network: PWC-Net with one decoder for all levels, and an occlusion map",
    layouts=flow_layouts.IRR,
    published=published_flow.IRR_WEIGHTS,
)
register(
    "maskflownet",
    "flow",
    models.MaskFlownet(),
    differentiable=True,
    description="Network: PWC-Net with a learned mask on its warps, in two stages",
    layouts=flow_layouts.MASKFLOWNET,
    published=published_flow.MASKFLOWNET_WEIGHTS,
)
register(
    "vcn",
    "flow",
    models.VCN(),
    differentiable=True,
    description="Network: separable 4D filters of the cost volume, and fusion of hypotheses",
    layouts=flow_layouts.VCN,
    published=published_flow.VCN_WEIGHTS,
)
register(
    "dicl",
    "flow",
    models.DICL(),
    differentiable=True,
    description="Network: a 2D network that scores each offset on its own",
    layouts=flow_layouts.DICL,
    published=published_flow.DICL_WEIGHTS,
)
register(
    "sgm",
    "stereo",
    classical.sgm_stereo,
    description="Semi-global matching of census costs",
    minimum={"p1": 0, "p2": 0, "contrast": 1e-6, "speckle_size": 0},
)
register(
    "block-matching",
    "stereo",
    classical.block_matching,
    differentiable=True,
    description="The best-correlated window, with no smoothness term",
    minimum={"window": 3, "speckle_size": 0},
)
register(
    "belief-propagation",
    "stereo",
    classical.belief_propagation_stereo,
    description="Min-sum messages on the grid, coarse to fine",
    minimum={"slope": 0, "cap": 0, "contrast": 1e-6, "iterations": 1, "levels": 1},
)
register(
    "patchmatch-stereo",
    "stereo",
    classical.patchmatch_stereo,
    description="PatchMatch for a slanted plane at every pixel",
    minimum={"smoothness": 0, "contrast": 1e-6},
)
register(
    "mc-cnn",
    "stereo",
    models.MCCNN(),
    description="Network: a learned cost of patches, then SGM",
    minimum={"p1": 0, "p2": 0, "aggregations": 0},
    layouts=published_stereo.MCCNN_LAYOUTS,
    published=published_stereo.MCCNN_WEIGHTS,
)
register(
    "cbmv",
    "stereo",
    models.CBMV(),
    description="A random forest over four classical costs, then SGM; no download",
    minimum={"trees": 1, "depth": 1, "p1": 0, "p2": 0, "aggregations": 0},
    published=published_stereo.CBMV_WEIGHTS,
)
register(
    "learned-sgm",
    "stereo",
    models.LearnedSGM(),
    differentiable=True,
    description="Network: features and penalties trained through SGM; no download",
    minimum={"width": 1},
    published=published_stereo.LEARNED_SGM_WEIGHTS,
)
register(
    "plane-sweep",
    "mvs",
    classical.plane_sweep,
    description="ZNCC against the best source views, then semi-global matching",
    minimum={"planes": 2, "window": 3, "p1": 0, "p2": 0, "contrast": 1e-6},
)
register(
    "patchmatch-mvs",
    "mvs",
    classical.patchmatch_mvs,
    description="PatchMatch for depth and normals, with sources chosen for each pixel",
    minimum={"smoothness": 0, "contrast": 1e-6},
)
register(
    "learned-sweep",
    "mvs",
    models.LearnedSweep(),
    description="Network: learned descriptors and view weights, then SGM; no download",
    minimum={"planes": 2, "p1": 0, "p2": 0, "contrast": 1e-6},
    published=published_mvs.LEARNED_SWEEP_WEIGHTS,
)
register(
    "mvsnet",
    "mvs",
    models.MVSNet(),
    differentiable=True,
    description="Network: the variance of warped features, a 3D U-Net and soft-argmin",
    minimum={"planes": 2},
    layouts=mvs_layouts.MVSNET,
)
register(
    "r-mvsnet",
    "mvs",
    models.RMVSNet(),
    description="Network: GRUs along depth, in memory that does not grow with the planes",
    minimum={"planes": 2, "refinements": 0},
    layouts=mvs_layouts.RMVSNET,
    published=published_mvs.RMVSNET_WEIGHTS,
)
register(
    "patchmatchnet",
    "mvs",
    models.PatchmatchNet(),
    differentiable=True,
    description="Network: learned PatchMatch, coarse to fine; small and fast",
    layouts=mvs_layouts.PATCHMATCHNET,
    published=published_mvs.PATCHMATCHNET_WEIGHTS,
)
register(
    "aa-rmvsnet",
    "mvs",
    models.AARMVSNet(),
    description="Network: a U-Net of LSTMs along depth, at full resolution; slow",
    minimum={"planes": 2},
    layouts=mvs_layouts.AA_RMVSNET,
    published=published_mvs.AA_RMVSNET_WEIGHTS,
)
register(
    "casmvsnet",
    "mvs",
    models.CasMVSNet(),
    differentiable=True,
    description="Network: three stages on a feature pyramid, with narrowing ranges",
    minimum={"planes": 2},
    layouts=mvs_layouts.CASMVSNET,
    advice="It reads its authors' checkpoint, and the recipe mvsnet trains it.",
)
register(
    "cvp-mvsnet",
    "mvs",
    models.CVPMVSNet(),
    differentiable=True,
    description="Network: the same weights at every level of an image pyramid",
    minimum={"planes": 2},
    layouts=mvs_layouts.CVP_MVSNET,
    advice="It reads its authors' checkpoint, and the recipe mvsnet trains it.",
)
register(
    "ucsnet",
    "mvs",
    models.UCSNet(),
    differentiable=True,
    description="Network: three stages, with ranges from the last one's variance",
    minimum={"planes": 2, "deviations": 0},
    layouts=mvs_layouts.UCSNET,
    advice="It reads its authors' checkpoint, and the recipe mvsnet trains it.",
)
register(
    "transmvsnet",
    "mvs",
    models.TransMVSNet(),
    description="Network: three stages, with attention within and across views",
    minimum={"planes": 2},
    layouts=mvs_layouts.TRANSMVSNET,
    advice="It reads its authors' checkpoint, and the recipe mvsnet trains it.",
)

BUILTIN.update(map(find_method, methods()))
