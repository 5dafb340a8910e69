"""The checkpoints of the stereo networks: where they are, and how their keys map to ours."""

from jaxcorr.registry import published_shipped
from jaxcorr.registry.layouts import Layout, Published

_PANDORA = (
    "https://raw.githubusercontent.com/CNES/Pandora_MCCNN/2dea61c6aa0857aabdf627938678a3b3fc541f54/mc_cnn/weights/"
)

CBMV_WEIGHTS = {"middlebury": published_shipped.CBMV}
LEARNED_SGM_WEIGHTS = {"middlebury": published_shipped.LEARNED_SGM}
MCCNN_WEIGHTS = {
    "middlebury": Published(
        _PANDORA + "mc_cnn_fast_mb_weights.pt",
        "0b6b958a22489f34478b4dd6c8b8e96f35922a8bdaf7e88cf0543dd041939283",
        ["middlebury-stereo"],
    )
}

_MCCNN = {
    f"{ours}{n}": f"{theirs}_blocks.{2 * n}" for ours, theirs in (("conv", "conv"), ("dense", "fl")) for n in range(5)
}
MCCNN_LAYOUTS = tuple(
    Layout(f"Pandora's {kind} network", _MCCNN, settings={"architecture": kind}) for kind in ("fast", "accurate")
)
