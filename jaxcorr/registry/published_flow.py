"""The published checkpoints of the flow networks: where they are. Of a method's, the first is the default."""

from pathlib import Path

from jaxcorr.registry.layouts import Published

_TORCHVISION = "https://download.pytorch.org/models/"
_PTLFLOW = "https://github.com/hmorimitsu/ptlflow/releases/download/weights1/"


def _at(folder: str, files: dict[str, str]) -> dict[str, Published]:
    """Both publishers end a file's name with the start of its hash."""
    return {name: Published(folder + file, file.rpartition("-")[2].partition(".")[0]) for name, file in files.items()}


def _ptlflow(stem: str, *variants: str, suffix: str = "") -> dict[str, Published]:
    return _at(_PTLFLOW, {each.partition("-")[0] + suffix: f"{stem}-{each}.ckpt" for each in variants})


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
) | _ptlflow("raft", "chairs-590f38f7", "things-802bbcfd", "sintel-fb44381e", "kitti-3a831a4b")

RAFT_SMALL_WEIGHTS = _at(
    _TORCHVISION, {"C_T_V2": "raft_small_C_T_V2-01064c6d.pth", "C_T_V1": "raft_small_C_T_V1-ad48884c.pth"}
) | _ptlflow("raft_small", "things-b7d9f997")

PWCNET_WEIGHTS = _ptlflow("pwcdcnet", "sintel-c7d08a46", "things-cc223701") | _ptlflow(
    "pwcnet", "sintel-533815e5", "things-6a2e540b", suffix="-no-context"
)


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
