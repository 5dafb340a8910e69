"""How other projects' keys map to our flow networks. Of layouts that fit a file equally well, the first is taken."""

import numpy as np

from jaxcorr.io.pytorch import EXTRAS
from jaxcorr.registry.layouts import Layout
from jaxcorr.registry.published_flow import PWCNET_WEIGHTS

_QUIRKS = {"quirks": True}
_CAFFE = {"caffe": True}

_RAFT_BLOCKS = {r"stage(\d)_block(\d)": r"layer\1.\2"}
_RAFT_GATES = {r"gru\.update": "gru.convz", r"gru\.reset": "gru.convr", r"gru\.candidate": "gru.convq"}
_RAFT_FLOW_HEAD = {r"flow_head\.hidden": "flow_head.conv1", r"flow_head\.output": "flow_head.conv2"}

_RAFT_ORIGINAL = {
    **_RAFT_BLOCKS,
    **_RAFT_GATES,
    **_RAFT_FLOW_HEAD,
    r"^feature_encoder": "fnet",
    r"^context_encoder": "cnet",
    r"stem\.(conv|norm)": r"\g<1>1",
    r"unit(\d)\.(conv|norm)": r"\2\1",
    r"shortcut\.conv": "downsample.0",
    r"shortcut\.norm": "downsample.1",
    r"projection": "conv2",
    r"motion_encoder\.(c|f)(?:orrelation|low)(\d)": r"encoder.conv\1\2",
    r"motion_encoder\.joint": "encoder.conv",
    r"^gru": "update_block.gru",
    r"mask_head\.hidden": "update_block.mask.0",
    r"mask_head\.output": "update_block.mask.2",
}
_RAFT_TORCHVISION = Layout(
    "torchvision",
    {
        **_RAFT_BLOCKS,
        **_RAFT_GATES,
        **_RAFT_FLOW_HEAD,
        r"\.conv$": ".0",
        r"\.norm$": ".1",
        r"stem|unit": "convnormrelu",
        r"shortcut": "downsample",
        r"projection": "conv",
        r"correlation(\d)": r"convcorr\1.0",
        r"\.flow(\d)": r".convflow\1.0",
        r"joint": "conv.0",
        r"^gru\.(conv.)(\d)": r"update_block.recurrent_block.convgru\2.\1",
        r"mask_head\.hidden": "mask_predictor.convrelu.0",
        r"mask_head\.output": "mask_predictor.conv",
    },
)

RAFT = (
    # The original stores each shortcut's normalisation under two names.
    Layout("the original and ptlflow", _RAFT_ORIGINAL, ignored=r"cnet\.layer[23]\.0\.norm3\.\w+"),
    _RAFT_TORCHVISION,
)
RAFT_SMALL = (
    Layout("the original and ptlflow", _RAFT_ORIGINAL | {r"(gru\.conv.)1": r"\1"}),
    _RAFT_TORCHVISION,
)

_PWCNET = {
    r"pyramid\.level6_conv0": "conv6aa.0",  # Level 6 names its first two the other way round.
    r"pyramid\.level6_conv1": "conv6a.0",
    r"pyramid\.level(\d)_conv0": r"conv\1a.0",
    r"pyramid\.level(\d)_conv1": r"conv\1aa.0",
    r"pyramid\.level(\d)_conv2": r"conv\1b.0",
    r"decoder(\d)\.conv(\d)": r"conv\1_\2.0",
    r"decoder(\d)\.flow": r"predict_flow\1",
    r"up_flow": "deconv",
    r"up_features": "upfeat",
    r"context_network\.conv(\d)": r"dc_conv\1.0",
    r"context_network\.flow": "dc_conv7",
}
_PWCNET_STEM = "conv1a.0.weight"
_PWCNET_ORIGINAL = {"context": True, "align_corners": "never"}

# They differ in how they prepare images and enlarge the flow. Only the original has the unused `deconv2`.
PWCNET = (
    Layout(  # These hold the original's weights. Those that ptlflow trains have the same keys, but read red first.
        "ptlflow's copies of the original",
        _PWCNET,
        settings=_PWCNET_ORIGINAL,
        bgr=_PWCNET_STEM,
        files=tuple(PWCNET_WEIGHTS[name].sha256 for name in ("sintel", "things")),
    ),
    Layout("ptlflow's pwcnet", _PWCNET, settings={"context": True, "align_corners": "always"}),
    Layout(
        "ptlflow's pwcnet_nodc", _PWCNET, settings={"context": False, "align_corners": "upsampling"}, bgr=_PWCNET_STEM
    ),
    Layout("the original", _PWCNET, r"deconv2\.\w+", _PWCNET_ORIGINAL, bgr=_PWCNET_STEM),
)

_HOURGLASS = {
    r"level(\d)_conv0": r"conv\1.0",
    r"level(\d)_conv1": r"conv\1_1.0",
    r"\.flow(\d)": r".predict_flow\1",
    r"up_features(\d)": r"deconv\1.0",
    **{f"up_flow{level}": f"upsampled_flow{level + 1}_to_{level}" for level in range(6)},
    r"smooth(\d)": r"inter_conv\1.0",
    r"joint": "conv3_1.0",
    r"redirect": "conv_redir.0",
}
FLOWNETS = (Layout("ptlflow", _HOURGLASS | {r"^simple_\w+\.": ""}, marker="upsampled_flow"),)
_FLOWNETC = _HOURGLASS | {r"^(stem|down|up)\.": ""}
FLOWNETC = (Layout("ptlflow", _FLOWNETC, marker="conv_redir"),)
_FLOWNET2 = _FLOWNETC | {
    r"^stacked(\d)_\w+": r"flownets_\1",
    r"^small_\w+": "flownets_d",
    r"^fusion_\w+": "flownetfusion",
    r"^(?!flownet)": "flownetc.",
}
FLOWNET2 = (Layout("flownet2-pytorch and ptlflow", _FLOWNET2, settings=_CAFFE, marker="flownetfusion"),)


def _sequence(theirs: str, count: int) -> dict[str, str]:
    """A decoder of `count` hidden layers, as a `Sequential` in which the ReLUs have numbers too."""
    layers = [*(f"conv{number}" for number in range(count)), "flow"]
    return {rf"\.{ours}$": f".{theirs}.{2 * place}" for place, ours in enumerate(layers)}


# Its files have the first name, and its module the second.
SPYNET = tuple(
    Layout("pytorch-spynet", _sequence(name, 4) | {"^step": f"{name}."}, settings=_QUIRKS, marker=name)
    for name in ("moduleBasic", "netBasic")
)

_LITEFLOWNET = {
    **{rf"^pyramid\.level(\d)_conv{number}": rf"feature_net.convs.\1.{2 * number}" for number in range(3)},
    **{rf"(smoothing\d)\.conv{number}": rf"\1.feat_net.{2 * number}" for number in range(6)},
    r"(smoothing[45])\.distance0": r"\1.dist",
    r"distance": "dist.",
    **_sequence("flow_net", 3),
    r"^up_flow(\d)": r"matching\1.up_flow",
    r"^up_costs(\d)": r"matching\1.up_corr",
    r"^guide(\d)": r"smoothing\1.feat_conv.0",
    r"^smoothing": "regularization",
    r"^widen": "feat2_conv.0",
    **{rf"^(matching|subpixel|regularization){level}": rf"\1_nets.{5 - level}" for level in range(1, 6)},
}
LITEFLOWNET = (Layout("ptlflow", _LITEFLOWNET, settings=_CAFFE, marker="subpixel_nets"),)

_IRR = {
    r"^pyramid\.level(\d)_conv": r"feature_pyramid_extractor.level\1.",
    **{f"level{level}": f"convs.{level - 1}" for level in range(1, 7)},
    **{f"^narrow{level}": f"conv_1x1.{6 - level}" for level in range(3, 7)},
    **{rf"decoder\.conv{number}": f"estimators.conv{number + 1}" for number in range(5)},
    **{rf"context\.conv{number + 1}": f"context_networks.convs.{number}" for number in range(6)},
    r"decoder\.flow": "estimators.conv_last",
    r"context\.flow": "context_networks.convs.6",
    r"_smoothing\.distance0": "_smoothing.conv6",
    r"^motion_smoothing\.conv": "refine_flow.convs.",
    r"^occlusion_smoothing\.conv": "refine_occ.convs.",
    r"^motion\.(?=estimators)": "flow_",
    r"^motion\.": "",
    r"^occlusion\.": "occ_",
    r"^sharpening": "occ_shuffle_upsample",
    r"stem$": "init_conv",
    r"inner$": "res_convs.0",
    r"outer$": "res_convs.1",
    r"end$": "res_end_conv",
    r"output$": "out_convs",
    r"^squeeze": "conv_1x1_1",
    r"$": ".0",
}
IRR = (Layout("ptlflow", _IRR, settings=_QUIRKS, marker="occ_estimators"),)

_MASKFLOWNET = {
    **{rf"^pyramid\.level(\d)_conv{number}": rf"first_conv\1{letter}.0" for number, letter in enumerate("abc")},
    **{rf"^aligned\.level(\d)_conv{number}": rf"conv\1{letter}.0" for number, letter in enumerate("xyz")},
    r"decoder(\d)\.conv(\d)": r"conv\1_\2.0",
    r"decoder(\d)\.flow": r"pred_flow\1",
    r"context\.conv(\d)": r"dc_conv\1.0",
    r"context\.flow": "dc_conv7",
    r"hint": "upfeat",
    r"warp": "deform",
    r"^mask": "first_pred_mask",
    r"^fill(\d)": r"first_conv\1f.0",
    r"^second_": "",
}
MASKFLOWNET = (
    Layout(  # It swaps the colours once for each stage, and so reads blue first.
        "ptlflow's maskflownet",
        _MASKFLOWNET | {"^first_": "MaskFlownet_S."},
        settings=_QUIRKS | {"stages": 2},
        bgr=r"MaskFlownet_S\.conv1a\.0\.weight",
        edits={r"conv1x\.0\.weight": lambda kernel: kernel[:, :, [2, 1, 0, 3]]},
        marker="deform",
    ),
    Layout("ptlflow's maskflownet_s", _MASKFLOWNET | {"^first_": ""}, settings={"stages": 1}, marker="deform"),
)

_VCN_MEAN = f"{EXTRAS}.mean_bgr_L"
_VCN_BLOCKS = {3: "res_block3.0", 4: "res_block5.0", 5: "res_block6.0", 6: "res_block7.0"}
_VCN = {
    "batch_stats/colour": _VCN_MEAN,
    **{rf"^encoder\.stem{number}": f"pspnet.convbnrelu1_{number + 1}.cbr_unit" for number in range(3)},
    **{
        rf"^encoder\.{ours}{level}": f"pspnet.{block}.{theirs}"
        for level, block in _VCN_BLOCKS.items()
        for ours, theirs in (
            ("first", "convbnrelu1.cbr_unit"),
            ("second", "convbn2.cb_unit"),
            ("shortcut", "downsample"),
        )
    },
    r"^encoder\.pooled(\d)": r"pspnet.pyramid_pooling.path_module_list.\1.cbr_unit",
    **{rf"^encoder\.up{level}": f"pspnet.upconv{level + 1}.1.cbr_unit" for level in range(2, 6)},
    r"^encoder\.merge(\d)": r"pspnet.iconv\1.cbr_unit",
    r"^(pspnet.*)\.conv$": r"\1.0",
    r"^(pspnet.*)\.norm$": r"\1.1",
    r"^matching(\d)\.mix": r"f\1.proj.0.conv1",
    r"^matching(\d)\.norm": r"f\1.proj.0.bn",
    r"^matching(\d)\.score\.offsets": r"p\1.conv2",
    r"^matching(\d)\.score\.pixels": r"p\1.conv1",
    r"^matching(\d)\.unet\.down": r"f\1.conva",
    **{rf"^matching(\d)\.unet\.level{level}": rf"f\1.convb{level + 1}" for level in range(3)},
    r"\.first": ".conv1",
    r"\.second": ".conv2",
    r"\.shortcut": ".downsample",
    r"\.thinned": ".downsample.conv1",
    r"\.norm$": ".downsample.bn",
    r"offsets": "conv2.0",
    r"pixels": "conv1.0",
    r"0_norm": "1",
    r"^(fusion\d|range\d)\.conv(\d)": r"\1.layer\2.0",
    r"^(fusion\d|range\d)\.norm(\d)": r"\1.layer\2.1",
    r"\.flow$": ".layer7",
    r"^fusion(\d)\.layer": r"dc\1_conv",
    **{rf"^range(\d)\.layer{number + 1}": rf"dc\1_convo.{number}" for number in range(7)},
}
VCN = (
    Layout(
        "ptlflow",
        _VCN,
        edits={  # Its offsets have x first.
            r"(p\d\.conv2|f\d\..*\.conv2\.0)\.weight": lambda kernel: kernel.swapaxes(0, 1),
            _VCN_MEAN: lambda colour: colour[::-1],
        },
        defaults={_VCN_MEAN: np.full(3, 0.33)},
        marker="pspnet",
    ),
)

_DICL = {
    r"^encoder\.stem": "feature.conv_start.",
    **{
        rf"^encoder\.{ours}{level}": f"feature.{theirs}{level + shift}{letter}"
        for ours, theirs, shift, letter in (
            ("down", "conv", -1, "a"),
            ("up", "deconv", 0, "a"),
            ("down_again", "conv", -1, "b"),
            ("up_again", "deconv", 0, "b"),
        )
        for level in range(1, 8)
    },
    r"^encoder\.output": "feature.outconv_",
    r"move": "conv1",
    r"mix": "conv2",
    r"^scorer(\d)\.unit": r"matching\1.match.",
    r"^scorer(\d)\.score": r"matching\1.match.5",
    r"^projection(\d)": r"dap_layer\1.dap_layer.conv",
    r"^context(\d)\.(conv|norm)(\d)": r"context_net\1.\3.\2",
    **{rf"^context{level}\.flow": f"context_net{level}.{min(9 - level, 6)}" for level in range(2, 7)},
    r"norm$": "bn",
}
_X_FIRST = np.arange(49).reshape(7, 7).T.ravel()
DICL = (
    Layout(
        "ptlflow",
        _DICL,
        edits={r"dap_layer.*": lambda kernel: kernel[..., _X_FIRST, :][..., _X_FIRST]},
        marker="dap_layer",
    ),
)
