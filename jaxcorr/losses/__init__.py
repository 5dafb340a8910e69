"""Training losses. They take a `Prediction`'s estimates, with any leading batch axes, and give one number."""

from jaxcorr.losses.depth import depth_loss, plane_loss
from jaxcorr.losses.stereo import binary_loss, hinge_loss, label_loss
from jaxcorr.losses.supervised import multiscale_loss, sequence_loss

__all__ = ["binary_loss", "depth_loss", "hinge_loss", "label_loss", "multiscale_loss", "plane_loss", "sequence_loss"]
