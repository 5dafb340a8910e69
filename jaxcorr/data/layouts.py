"""The table of data sets: how each lies on disk, and where to get it."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from jaxcorr.data.flying import list_chairs, list_things
from jaxcorr.data.folder import list_folder
from jaxcorr.data.hd1k import list_hd1k
from jaxcorr.data.kitti import list_kitti
from jaxcorr.data.middlebury import list_middlebury_flow, list_middlebury_stereo
from jaxcorr.data.samples import Mask, Split
from jaxcorr.data.scenes import list_blended, list_dtu, list_scene
from jaxcorr.data.sintel import list_sintel


class Layout(NamedTuple):
    """One row of the table.

    Attributes:
        task: What the truth is of.
        reader: For pairs, from the folder, the mask and the split to a `Listing`. For views, see `data.scenes`.
        examples: For each split that it has, files that its folder must hold.
        address: Its publisher's page.
        masks: The first is the one by which the benchmark ranks.
    """

    task: Literal["flow", "stereo", "mvs"]
    reader: Callable[..., Any]
    examples: dict[Split, str]
    address: str | None = None
    masks: tuple[Mask, ...] = ("all",)


_ALL_FIRST: tuple[Mask, ...] = ("all", "visible", "occluded")
_VISIBLE_FIRST: tuple[Mask, ...] = ("visible", "all", "occluded")
_FREIBURG = "https://lmb.informatik.uni-freiburg.de/resources/datasets/"


def _kitti(year: int, task: Literal["flow", "stereo"]) -> Layout:
    folder, page = ("colored_0", "stereo_flow") if year == 2012 else ("image_2", "scene_flow")
    truth = "flow_occ" if task == "flow" else "disp_occ" if year == 2012 else "disp_occ_0"
    return Layout(
        task,
        functools.partial(list_kitti, year=year, task=task),
        {"training": f"training/{{{folder},{truth}}}/000000_10.png", "test": f"testing/{folder}/000000_10.png"},
        f"https://www.cvlibs.net/datasets/kitti/eval_{page}.php?benchmark={task}",
        _VISIBLE_FIRST if year == 2012 else _ALL_FIRST,
    )


def _things(part: str) -> str:
    return f"frames_cleanpass/{part}/A/0000/left/0006.png with optical_flow/{part}/A/0000/into_future/left/*.pfm"


def _dtu(scan: int) -> str:
    return f"Rectified/scan{scan}_train/rect_001_3_r5000.png with Depths/scan{scan}_train/depth_map_0000.pfm"


LAYOUTS = {
    "sintel": Layout(
        "flow",
        list_sintel,
        {
            "training": "training/clean/SCENE/frame_0001.png with training/flow/SCENE/frame_0001.flo",
            "test": "test/clean/SCENE/frame_0001.png",
        },
        "http://sintel.is.tue.mpg.de/downloads",
        _ALL_FIRST,
    ),
    "kitti2012-flow": _kitti(2012, "flow"),
    "kitti2015-flow": _kitti(2015, "flow"),
    "middlebury-flow": Layout(
        "flow",
        list_middlebury_flow,
        {"training": "other-data/SCENE/frame10.png with other-gt-flow/SCENE/flow10.flo"},
        "https://vision.middlebury.edu/flow/data/",
    ),
    "flyingchairs": Layout(
        "flow",
        list_chairs,
        {"training": "data/00001_{img1.ppm,img2.ppm,flow.flo}", "validation": "FlyingChairs_train_val.txt"},
        _FREIBURG + "FlyingChairs.en.html",
    ),
    "flyingthings3d": Layout(
        "flow",
        list_things,
        {"training": _things("TRAIN"), "validation": _things("TEST")},
        _FREIBURG + "SceneFlowDatasets.en.html",
    ),
    "hd1k": Layout(
        "flow",
        list_hd1k,
        {"training": "{hd1k_input/image_2,hd1k_flow_gt/flow_occ}/000000_0010.png"},
        "http://hci-benchmark.iwr.uni-heidelberg.de/",
    ),
    "folder": Layout(
        "flow",
        list_folder,
        {
            "training": "NAME_{img1.png,img2.png,flow.flo}, or frames 1.png and 2.png with 1.flo",
            "validation": "validation/NAME_{img1.png,img2.png,flow.flo}",
        },
    ),
    "kitti2012-stereo": _kitti(2012, "stereo"),
    "kitti2015-stereo": _kitti(2015, "stereo"),
    "middlebury-stereo": Layout(
        "stereo",
        list_middlebury_stereo,
        {"training": "SCENE/{im0.png,im1.png,disp0GT.pfm}"},
        "https://vision.middlebury.edu/stereo/submit3/",
        _VISIBLE_FIRST,
    ),
    "mvsnet": Layout("mvs", list_scene, {"training": "images/00000000.jpg with depths/00000000.pfm"}),
    "dtu": Layout("mvs", list_dtu, {"training": _dtu(2), "validation": _dtu(3)}, "https://github.com/YoYo000/MVSNet"),
    "blendedmvs": Layout(
        "mvs",
        list_blended,
        {
            "training": "SCENE/{blended_images/00000000.jpg,cams/pair.txt,rendered_depth_maps/00000000.pfm}",
            "validation": "validation_list.txt",
        },
        "https://github.com/YoYo000/BlendedMVS",
    ),
}
