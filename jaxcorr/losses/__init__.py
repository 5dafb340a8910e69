"""Training losses, and their masks and distances. A loss takes any leading batch axes, and gives one number."""

from jaxcorr.losses.depth import depth_loss, focal_loss, plane_loss
from jaxcorr.losses.distillation import distillation_loss, inner_crop, robust_distance
from jaxcorr.losses.matching import matching_loss
from jaxcorr.losses.occlusion import consistency, range_map, visibility
from jaxcorr.losses.photometric import (
    census_distance,
    charbonnier_distance,
    gradient_distance,
    photometric_loss,
    ssim_distance,
)
from jaxcorr.losses.rare_class import balanced_loss, unmatched
from jaxcorr.losses.sequences import over_updates
from jaxcorr.losses.smoothness import smoothness_loss
from jaxcorr.losses.stereo import binary_loss, hinge_loss, label_loss
from jaxcorr.losses.supervised import multiscale_loss, sequence_loss, upsampled_loss
from jaxcorr.losses.three_frames import constant_velocity_loss, occlusion_prior, three_frame_loss
from jaxcorr.losses.views import depth_flow_loss, synthesis_loss, unoccluded

__all__ = [
    "balanced_loss",
    "binary_loss",
    "census_distance",
    "charbonnier_distance",
    "consistency",
    "constant_velocity_loss",
    "depth_flow_loss",
    "depth_loss",
    "distillation_loss",
    "focal_loss",
    "gradient_distance",
    "hinge_loss",
    "inner_crop",
    "label_loss",
    "matching_loss",
    "multiscale_loss",
    "occlusion_prior",
    "over_updates",
    "photometric_loss",
    "plane_loss",
    "range_map",
    "robust_distance",
    "sequence_loss",
    "smoothness_loss",
    "ssim_distance",
    "synthesis_loss",
    "three_frame_loss",
    "unmatched",
    "unoccluded",
    "upsampled_loss",
    "visibility",
]
