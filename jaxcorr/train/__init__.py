"""Training: one loop for any model, data and loss, on one device or many hosts. Other modules know the tasks."""

try:
    from jaxcorr.train import depth, depth_labels, flow, footage, labels, photos, stereo, uncertainty
    from jaxcorr.train.alarms import Alarm
    from jaxcorr.train.feed import Feed, Mixture
    from jaxcorr.train.flow_papers import paper_loss
    from jaxcorr.train.hosts import connect
    from jaxcorr.train.loop import fit
    from jaxcorr.train.optimisers import adamw, halving, late_decay, muon, one_cycle
    from jaxcorr.train.recipe import Network, Recipe
    from jaxcorr.train.recipe_files import recipes
    from jaxcorr.train.self_supervised import SelfSupervised
    from jaxcorr.train.teaching import Anchor, Teaching
    from jaxcorr.train.unsupervised import ThreeFrames, Unsupervised
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'Training needs {error.name}; run: pip install "jaxcorr[train]"') from None

__all__ = [
    "Alarm",
    "Anchor",
    "Feed",
    "Mixture",
    "Network",
    "Recipe",
    "SelfSupervised",
    "Teaching",
    "ThreeFrames",
    "Unsupervised",
    "adamw",
    "connect",
    "depth",
    "depth_labels",
    "fit",
    "flow",
    "footage",
    "halving",
    "labels",
    "late_decay",
    "muon",
    "one_cycle",
    "paper_loss",
    "photos",
    "recipes",
    "stereo",
    "uncertainty",
]
