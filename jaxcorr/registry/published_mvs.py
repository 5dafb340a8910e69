"""The published checkpoints of the multi-view networks: where they are, and what they were trained on."""

from jaxcorr.registry import published_shipped
from jaxcorr.registry.layouts import Published

_GITHUB = "https://raw.githubusercontent.com/"

LEARNED_SWEEP_WEIGHTS = {"generated": published_shipped.LEARNED_SWEEP}
# The PyTorch port of MVSNet states no licence, so it has no address here.
RMVSNET_WEIGHTS = {
    "dtu": Published(
        _GITHUB + "leejaeyong7/RMVSNet-Pytorch/c87b97b5c4338250159d03cc30796d2e93515821/rmvsnet/RMVSNet-pretrained.pth",
        "544dca49d1ebc560615e2ea0ac6ef0101ab7489c46e92e4a3b591155f4eec331",
        ["dtu"],
    )
}
PATCHMATCHNET_WEIGHTS = {
    "dtu": Published(
        _GITHUB
        + "FangjinhuaWang/PatchmatchNet/974abc0033a109fe4cbba70cb5c222d7f47ba2c9/checkpoints/params_000007.ckpt",
        "477b056c62355d82649cdd00a01086a34183ac11f2ce0ddabbf84efb0248d8d4",
        ["dtu"],
    )
}

_AA_RMVSNET = _GITHUB + "QT-Zhu/AA-RMVSNet/753206e22fc281a1bddeb3d34b5ed472dd960f2a/checkpoints/"
AA_RMVSNET_WEIGHTS = {
    "dtu": Published(
        _AA_RMVSNET + "model_dtu_v2.ckpt", "4232dd8e405f9eb73bb869fb9cd4668a25454c5221e2a5b6a3b155de5853c8fc", ["dtu"]
    ),
    "blended": Published(
        _AA_RMVSNET + "model_blended_v2.ckpt",
        "650340b20396f1e6fe3196bad23e3d32800eb864a037d76cc5b1f9415a86b2f9",
        ["dtu", "blendedmvs"],
    ),
}
