"""The published checkpoints of the flow networks: where they are, and how their keys map to ours.

Of a method's checkpoints, the first is the default. Of layouts that fit a file equally well, the first is taken.
"""

from pathlib import Path

from jaxcorr.registry.layouts import Layout, Published

_TORCHVISION = "https://download.pytorch.org/models/"
_PTLFLOW = "https://github.com/hmorimitsu/ptlflow/releases/download/weights1/"


def _at(folder: str, files: dict[str, str]) -> dict[str, Published]:
    """Both publishers end a file's name with the start of its hash."""
    return {name: Published(folder + file, file.rpartition("-")[2].partition(".")[0]) for name, file in files.items()}


DC_FLOW_WEIGHTS = {"generated": Path(__file__).with_name("shipped") / "dc-flow.safetensors"}

RAFT_WEIGHTS = _at(
    _TORCHVISION,
    {
        "C_T_SKHT_V2": "raft_large_C_T_SKHT_V2-ff5fadd5.pth",
        "C_T_SKHT_V1": "raft_large_C_T_SKHT_V1-0b8c9e55.pth",
        "C_T_SKHT_K_V2": "raft_large_C_T_SKHT_K_V2-b5c70766.pth",
        "C_T_SKHT_K_V1": "raft_large_C_T_SKHT_K_V1-4a6a5039.pth",
        "C_T_V2": "raft_large_C_T_V2-1bb1363a.pth",
        "C_T_V1": "raft_large_C_T_V1-22a6c225.pth",
    },
) | _at(
    _PTLFLOW,
    {
        "chairs": "raft-chairs-590f38f7.ckpt",
        "things": "raft-things-802bbcfd.ckpt",
        "sintel": "raft-sintel-fb44381e.ckpt",
        "kitti": "raft-kitti-3a831a4b.ckpt",
    },
)

RAFT_SMALL_WEIGHTS = _at(
    _TORCHVISION, {"C_T_V2": "raft_small_C_T_V2-01064c6d.pth", "C_T_V1": "raft_small_C_T_V1-ad48884c.pth"}
) | _at(_PTLFLOW, {"things": "raft_small-things-b7d9f997.ckpt"})

PWCNET_WEIGHTS = _at(
    _PTLFLOW,
    {
        "sintel": "pwcdcnet-sintel-c7d08a46.ckpt",
        "things": "pwcdcnet-things-cc223701.ckpt",
        "sintel-no-context": "pwcnet-sintel-533815e5.ckpt",
        "things-no-context": "pwcnet-things-6a2e540b.ckpt",
    },
)


def _ptlflow(stem: str, *variants: str, suffix: str = "") -> dict[str, Published]:
    return _at(_PTLFLOW, {each.partition("-")[0] + suffix: f"{stem}-{each}.ckpt" for each in variants})


FLOWNETS_WEIGHTS = _ptlflow("flownets", "things-98cde14d")
FLOWNETC_WEIGHTS = _ptlflow("flownetc", "things-cc8ac7fd")
FLOWNET2_WEIGHTS = _ptlflow("flownet2", "things-d63b53a7")
LITEFLOWNET_WEIGHTS = _ptlflow("liteflownet", "sintel-17991e50", "things-a4d066e2", "kitti-49f1991a")
IRR_WEIGHTS = _ptlflow("irr_pwc", "sintel-6ad65777", "things-c143e848", "kitti-74d8868f", "chairs_occ-02066cc4")
MASKFLOWNET_WEIGHTS = _ptlflow("maskflownet", "sintel-c52423aa", "kitti-d2ccb09b") | _ptlflow(
    "maskflownet_s", "sintel-79196ff3", "things-a8a8ed9e", suffix="-one-stage"
)
VCN_WEIGHTS = _ptlflow("vcn", "sintel-a3e6d864", "things-171a566b", "kitti-3f6d9f0b", "chairs-6d37848e")
DICL_WEIGHTS = _ptlflow("dicl", "sintel-fa9fc259", "things-20bc573d", "kitti-4813ccab", "chairs-fdc24e2f")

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

RAFT_LAYOUTS = (
    # The original stores each shortcut's normalisation under two names.
    Layout("the original and ptlflow", _RAFT_ORIGINAL, ignored=r"cnet\.layer[23]\.0\.norm3\.\w+"),
    _RAFT_TORCHVISION,
)
RAFT_SMALL_LAYOUTS = (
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

# The three differ in how they prepare images and enlarge the flow. Only the original has the unused `deconv2`.
PWCNET_LAYOUTS = (
    Layout("ptlflow's pwcnet", _PWCNET, settings={"context": True, "align_corners": "always"}),
    Layout(
        "ptlflow's pwcnet_nodc", _PWCNET, settings={"context": False, "align_corners": "upsampling"}, bgr=_PWCNET_STEM
    ),
    Layout("the original", _PWCNET, r"deconv2\.\w+", {"context": True, "align_corners": "never"}, bgr=_PWCNET_STEM),
)
