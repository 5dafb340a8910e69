"""The published checkpoints of the multi-view networks: where they are, and how their keys map to ours."""

from jaxcorr.registry.layouts import Layout, Published

_GITHUB = "https://raw.githubusercontent.com/"

# The PyTorch port of MVSNet states no licence, so it has no address here.
RMVSNET_WEIGHTS = {
    "dtu": Published(
        _GITHUB + "leejaeyong7/RMVSNet-Pytorch/c87b97b5c4338250159d03cc30796d2e93515821/rmvsnet/RMVSNet-pretrained.pth",
        "544dca49d1ebc560615e2ea0ac6ef0101ab7489c46e92e4a3b591155f4eec331",
    )
}
PATCHMATCHNET_WEIGHTS = {
    "dtu": Published(
        _GITHUB
        + "FangjinhuaWang/PatchmatchNet/974abc0033a109fe4cbba70cb5c222d7f47ba2c9/checkpoints/params_000007.ckpt",
        "477b056c62355d82649cdd00a01086a34183ac11f2ce0ddabbf84efb0248d8d4",
    )
}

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
MVSNET_LAYOUTS = (Layout("MVSNet_pytorch", _MVSNET, settings={"refine": False}),)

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
RMVSNET_LAYOUTS = (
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
PATCHMATCHNET_LAYOUTS = (Layout("the original", _PATCHMATCHNET, _PATCHMATCHNET_UNUSED),)
