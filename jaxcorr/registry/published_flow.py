"""The published checkpoints of the flow networks, with their training data. A method's first is its default."""

from jaxcorr.registry import published_shipped
from jaxcorr.registry.layouts import Published

_TORCHVISION = "https://download.pytorch.org/models/"
_PTLFLOW = "https://github.com/hmorimitsu/ptlflow/releases/download/weights1/"

_Data = tuple[str, ...]

# Every schedule starts on FlyingChairs or a variant of it. These are the data sets that follow.
_CHAIRS = "flyingchairs"
_THINGS = ("flyingthings3d",)
_MIXED = (*_THINGS, "sintel", "kitti2015-flow", "hd1k")
_STAGES = {
    "chairs": (),
    "chairs_occ": (),
    "things": _THINGS,
    "sintel": (*_THINGS, "sintel"),
    "kitti": (*_THINGS, "kitti2012-flow", "kitti2015-flow"),
}


def _at(folder: str, file: str, trained_on: _Data) -> Published:
    """Both publishers end a file's name with the start of its hash."""
    return Published(folder + file, file.rpartition("-")[2].partition(".")[0], trained_on)


def _torchvision(stem: str, *variants: str) -> dict[str, Published]:
    files = {each.partition("-")[0]: f"{stem}_{each}.pth" for each in variants}
    return {
        name: _at(_TORCHVISION, file, (_CHAIRS, *(_MIXED if "SKHT" in name else _THINGS)))
        for name, file in files.items()
    }


def _ptlflow(
    stem: str, *variants: str, suffix: str = "", first: str = _CHAIRS, **stages: _Data
) -> dict[str, Published]:
    """A variant is named for its last stage. The `stages` give the data of those that depart from the usual."""
    files = {each.partition("-")[0]: f"{stem}-{each}.ckpt" for each in variants}
    return {name + suffix: _at(_PTLFLOW, file, (first, *(_STAGES | stages)[name])) for name, file in files.items()}


DC_FLOW_WEIGHTS = {"generated": published_shipped.DC_FLOW}

RAFT_WEIGHTS = _torchvision(
    "raft_large",
    "C_T_SKHT_V2-ff5fadd5",
    "C_T_SKHT_V1-0b8c9e55",
    "C_T_SKHT_K_V2-b5c70766",
    "C_T_SKHT_K_V1-4a6a5039",
    "C_T_V2-1bb1363a",
    "C_T_V1-22a6c225",
) | _ptlflow(
    "raft", "chairs-590f38f7", "things-802bbcfd", "sintel-fb44381e", "kitti-3a831a4b", sintel=_MIXED, kitti=_MIXED
)

RAFT_SMALL_WEIGHTS = _torchvision("raft_small", "C_T_V2-01064c6d", "C_T_V1-ad48884c") | _ptlflow(
    "raft_small", "things-b7d9f997"
)

PWCNET_WEIGHTS = _ptlflow("pwcdcnet", "sintel-c7d08a46", "things-cc223701") | _ptlflow(
    "pwcnet", "sintel-533815e5", "things-6a2e540b", suffix="-no-context"
)

FLOWNETS_WEIGHTS = _ptlflow("flownets", "things-98cde14d")
FLOWNETC_WEIGHTS = _ptlflow("flownetc", "things-cc8ac7fd")
FLOWNET2_WEIGHTS = _ptlflow("flownet2", "things-d63b53a7")
LITEFLOWNET_WEIGHTS = _ptlflow("liteflownet", "sintel-17991e50", "things-a4d066e2", "kitti-49f1991a")
IRR_WEIGHTS = _ptlflow(
    "irr_pwc",
    "sintel-6ad65777",
    "things-c143e848",
    "kitti-74d8868f",
    "chairs_occ-02066cc4",
    first="flyingchairs-occ",
)
MASKFLOWNET_WEIGHTS = _ptlflow(
    "maskflownet", "sintel-c52423aa", "kitti-d2ccb09b", sintel=_MIXED, kitti=(*_MIXED, "kitti2012-flow")
) | _ptlflow("maskflownet_s", "sintel-79196ff3", "things-a8a8ed9e", suffix="-one-stage", sintel=_MIXED)
VCN_WEIGHTS = _ptlflow("vcn", "sintel-a3e6d864", "things-171a566b", "kitti-3f6d9f0b", "chairs-6d37848e", sintel=_MIXED)
DICL_WEIGHTS = _ptlflow("dicl", "sintel-fa9fc259", "things-20bc573d", "kitti-4813ccab", "chairs-fdc24e2f")
