"""The output folder of every long job: clips, tracks, depth maps, cameras, pseudo-labels and submissions."""

from jaxcorr.resumable.folder import FileInTheWay, OutputFolder
from jaxcorr.resumable.origins import estimator_origin
from jaxcorr.resumable.records import Result

__all__ = ["FileInTheWay", "OutputFolder", "Result", "estimator_origin"]
