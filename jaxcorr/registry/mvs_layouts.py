"""How other projects' keys map to our multi-view networks."""

import dataclasses

import numpy as np

from jaxcorr.registry.layouts import Layout
from jaxcorr.registry.published_mvs import AA_RMVSNET_WEIGHTS

_MVSNET = {
    r"^encoder\.unit": "feature.conv",
    r"^projection": "feature.feature",
    **{rf"level{level}": f"conv{2 * level}" for level in range(4)},
    **{rf"down{level}": f"conv{2 * level - 1}" for level in range(1, 4)},
    **{rf"up{n}\.{ours}": f"conv{11 - 2 * n}.{i}" for n in range(3) for i, ours in enumerate(("conv", "norm"))},
    r"regulariser": "cost_regularization",
    r"score": "prob",
    r"norm$": "bn",
}
MVSNET = (Layout("MVSNet_pytorch", _MVSNET, settings={"refine": False}),)

_RMVSNET = {
    r"^unet\.down(\d)": r"conv\1_0",
    **{rf"^unet\.skip(\d)\.unit{i}": rf"conv\1_{i + 1}" for i in range(2)},
    **{rf"^unet\.up{level}": f"conv{8 - level}_0" for level in range(4)},
    **{rf"^unet\.merge{level}\.unit{i}": f"conv{8 - level}_{i + 1}" for level in range(4) for i in range(2)},
    **{rf"^encoder\.unit{i}": f"conv{9 + i // 3}_{i % 3}" for i in range(5)},
    r"^projection": "conv10_2",
    r"^conv": "feature_extractor.conv",
    r"\.conv$": ".0",
    r"\.norm$": ".1",
    r"^regulariser\.": "",
    r"gates": "gate_conv",
    r"reset": "reset_gate_norm",
    r"keep": "update_gate_norm",
    r"output": "output_norm",
    r"candidate": "output_conv",
    r"score": "prob_conv",
}
RMVSNET = (
    Layout(
        "RMVSNet-Pytorch", _RMVSNET, settings={"half_pixel": True}, bgr=r"feature_extractor\.conv(0_1|1_0)\.0\.weight"
    ),
)

_PATCHMATCHNET = {
    r"^encoder": "feature",
    **{rf"^projection{stage}": f"feature.output{4 - stage}" for stage in (1, 2, 3)},
    **{rf"^lateral{stage}": f"feature.inner{3 - stage}" for stage in (1, 2)},
    r"^stage": "patchmatch_",
    r"window\.offsets": "eval_conv",
    r"donors\.offsets": "propa_conv",
    r"visibility\.score": "visibility.conv2",
    r"visibility": "evaluation.pixel_wise_net",
    r"\.match": ".evaluation.similarity_net",
    r"likeness": "feature_weight_net",
    r"score": "similarity",
    r"^refiner": "upsample_net",
    r"image": "conv0",
    r"depth\.unit0": "conv1",
    r"depth\.unit1": "conv2",
    r"up\.conv": "deconv",
    r"up\.norm": "bn",
    r"joint": "conv3",
    r"residual": "res",
    r"unit": "conv",
    r"norm$": "bn",
}
_PATCHMATCHNET_UNUSED = r"patchmatch_([12]\.evaluation\.pixel_wise_net|1\.propa_conv)\..*"
PATCHMATCHNET = (Layout("the original", _PATCHMATCHNET, _PATCHMATCHNET_UNUSED),)


_HYBRID_SWEEP = {
    r"^regulariser\.cell(\d)\.gates": r"cost_regularization.cell_list.\1.conv",
    r"^regulariser\.up(\d)\.norm": r"regulariser.up\1.gn",
    r"^regulariser\.up3": "cost_regularization.deconv_0",
    r"^regulariser\.up4": "cost_regularization.deconv_1",
    r"^regulariser\.score": "cost_regularization.conv_0",
    r"gate\.stem": "gate.0",
    r"gate\.first": "gate.1.stem.0",
    r"gate\.second\.conv": "gate.1.stem.1",
    r"gate\.second\.norm": "gate.1.stem.2",
    r"gate\.score": "gate.2",
    r"^((?!cost|features\.deform).*)\.conv$": r"\1.0",
    r"\.norm$": ".1",
    r"^features": "feature",
}
_AA = _HYBRID_SWEEP | {
    r"^regulariser\.gate": "omega.reweight_network",
    r"stem(\d)": r"init_conv.\1",
    r"level": "conv",
    r"deform(\d)": r"intraAA.deformconv\1.0",
    r"norm(\d)": r"intraAA.deformconv\1.1",
    r"narrow": "intraAA.conv",
    r"offsets": "p_conv",
    r"modulation": "m_conv",
}
_D2HC = _HYBRID_SWEEP | {
    r"^regulariser\.gate": "gatenet",
    r"stem(\d)": r"conv0_\1",
    r"branch0": "conv0_3",
    r"wide(\d)": r"conv\1_1",
    r"branch(\d)": r"conv\1_2",
    r"merge": "conv",
}
_ROWS_FIRST = np.arange(18).reshape(2, 9)[::-1].T.ravel()
_AA_ORIGINAL = Layout(
    "the original",
    _AA,
    settings={"encoder": "deformable"},
    edits={r".*p_conv\.\w+": lambda array: array[..., _ROWS_FIRST]},
    marker="omega",
)
AA_RMVSNET = (
    dataclasses.replace(  # The authors train and run these on planes that are even in depth.
        _AA_ORIGINAL,
        settings={**_AA_ORIGINAL.settings, "inverse": False},
        files=(AA_RMVSNET_WEIGHTS["dtu"].sha256,),
    ),
    _AA_ORIGINAL,
    Layout("D2HC-RMVSNet", _D2HC, r"refine_network\..*", {"encoder": "dilated"}, marker="gatenet"),
)


def _cascade(features: str, ups: tuple[str, ...] = ("conv11", "conv9", "conv7")) -> dict[str, str]:
    """What the three networks on MVSNet's layers share. They number their stages from the coarsest."""
    units = [f"conv{level}.{number}" for level, count in enumerate((2, 3, 3)) for number in range(count)]
    return {
        **{rf"^encoder\.unit{number}": f"{features}.{name}" for number, name in enumerate(units)},
        **{f"^projection{level}": f"{features}.out{3 - level}" for level in range(3)},
        **{f"^lateral{level}": f"{features}.inner{2 - level}" for level in range(2)},
        **{f"^regulariser{level}": f"cost_regularization.{2 - level}" for level in range(3)},
        **{rf"\.level{level}": f".conv{2 * level}" for level in range(4)},
        **{rf"\.down{level}": f".conv{2 * level - 1}" for level in range(1, 4)},
        **{rf"\.up{level}": f".{name}" for level, name in enumerate(ups)},
        r"(?<=\d)\.score": ".prob",
        r"norm$": "bn",
    }


CASMVSNET = (Layout("the original", _cascade("feature"), marker=r"feature\.out1"),)

_UCSNET = _cascade("feature_extraction", ("deconv9", "deconv8", "deconv7")) | {
    f"^{ours}{level}": f"feature_extraction.deconv{2 - level}.{theirs}"
    for ours, theirs in (("up", "deconv"), ("merge", "conv"))
    for level in range(2)
}
UCSNET = (Layout("the original", _UCSNET, marker="feature_extraction"),)

_TRANSMVSNET = _cascade("feature") | {
    **{f"^window{level}": f"feature.out{3 - level}" for level in range(3)},
    r"\.stem": ".0",
    **{rf"(out\d)\.deform{number}": rf"\1.{3 * number + 1}" for number in range(3)},
    **{rf"(out\d)\.norm{number}": rf"\1.{3 * number + 2}" for number in range(2)},
    r"(out\d\.[147])\.conv": r"\1",
    r"guide": "conv_offset_mask",
    **{f"{kind}{n}": f"FMT.layers.{2 * n + i}" for i, kind in enumerate(("within", "across")) for n in range(4)},
    r"(query|key|value|out)(put)?$": r"\1_projection",
    **{f"narrow{level}": f"dim_reduction_{2 - level}" for level in range(2)},
    **{f"smooth{level}": f"smooth_{2 - level}" for level in range(2)},
    r"^transformer": "FMT_with_pathway",
    r"^visibility\.score": "visibility.unit2",
    r"^visibility\.unit": "DepthNet.pixel_wise_net.conv",
}
_X_BEFORE_Y = np.r_[np.arange(18) ^ 1, 18:27]
TRANSMVSNET = (
    Layout(
        "the original", _TRANSMVSNET, edits={r".*offset_mask\.\w+": lambda array: array[..., _X_BEFORE_Y]}, marker="FMT"
    ),
)

_CVP_UNITS = ("0_0", "0_1", "1_0", "1_1", "1_2", "2_0", "2_1", "2_2")
_CVP = {
    **{
        rf"^encoder\.level0_conv{number}": f"featurePyramid.conv0{name}.0"
        for number, name in enumerate(("aa", *(f"b{letter}" for letter in "abcdefgh")))
    },
    **{
        f"level{ours}": f"conv{theirs}"
        for ours, theirs in zip(_CVP_UNITS, ("0", "0a", "1", "2", "2a", "3", "4", "4a"), strict=True)
    },
    r"back_norm": "conv5.1",
    r"back": "conv5.0",
    r"up\.conv": "conv6.0",
    r"up\.norm": "conv6.1",
    r"score": "prob0",
    r"norm$": "bn",
    r"^regulariser": "cost_reg_refine",
}
# The authors' checkpoint holds a module that they have since removed, and their code passes over it.
CVP_MVSNET = (Layout("the original", _CVP, r"depth_refine.*", settings={"quirks": True}, marker="featurePyramid"),)
