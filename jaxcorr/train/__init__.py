"""Training: one loop for any model, data and loss, on one device or many hosts. Three modules know a task each."""

try:
    from jaxcorr.train import depth, flow, stereo
    from jaxcorr.train.feed import Feed, Mixture
    from jaxcorr.train.hosts import connect
    from jaxcorr.train.loop import fit
    from jaxcorr.train.optimisers import adamw, halving, muon, one_cycle
    from jaxcorr.train.recipe import Network, Recipe
    from jaxcorr.train.recipe_files import recipes
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'Training needs {error.name}; run: pip install "jaxcorr[train]"') from None

__all__ = [
    "Feed",
    "Mixture",
    "Network",
    "Recipe",
    "adamw",
    "connect",
    "depth",
    "fit",
    "flow",
    "halving",
    "muon",
    "one_cycle",
    "recipes",
    "stereo",
]
