"""How a recipe differs from the one that a run has had so far, whether the run may go on, and the history of that."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxcorr.train import fingerprints
from jaxcorr.train.fingerprints import Fingerprint

_SOFTWARE = ("jaxcorr", "jax", "flax", "optax", "grain", "numpy", "python", "platform")
_MEASURED = ("optimizer's first update", "optimizer's schedule")

# The fingerprints that can change although the recipe has not, with the conditions that they depend on.
_DEPENDENT = {
    "training step": (*_SOFTWARE, "remat"),
    "initial state": _SOFTWARE,
    "initial weights": _SOFTWARE,
    "data": _SOFTWARE,
    "reading code": _SOFTWARE,
}


def _agree(name: str, old: Any, new: Any) -> bool:
    if name in _MEASURED:  # Devices round differently.
        return np.allclose(old, new, rtol=1e-2, atol=1e-12, equal_nan=True)
    return fingerprints.agree(old, new) if name in _DEPENDENT and not isinstance(new, str) else old == new


def _changed_values(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    def tidy(value: Any) -> Any:
        return os.path.normpath(value) if isinstance(value, str) else value

    changed = [name for name in new if name in old and tidy(old[name]) != tidy(new[name])]
    return {name: {"from": old[name], "to": new[name]} for name in changed}


@dataclasses.dataclass(frozen=True)
class Changes:
    """The differences between two records. An entry that only one of them has is none.

    Attributes:
        settings: The old and the new value of each that differs.
        conditions: Likewise for the versions, and for the settings that are free to change.
        recipe: The fingerprints that differ.
        explained: Further ones, which the other conditions can account for.
    """

    settings: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    conditions: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    recipe: tuple[str, ...] = ()
    explained: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        """What differs and needs the user's consent, in words that follow "a run with"; empty if nothing does."""
        values = [f"{name} = {value['from']!r}, not {value['to']!r}" for name, value in self.settings.items()]
        return "; ".join(values) or (f"a recipe that differs in its {', '.join(self.recipe)}" if self.recipe else "")

    def check(self, folder: Path, allowed: bool) -> None:
        """Raises unless the run may go on."""
        if "model" in self.recipe or ("weights" in self.settings and "initial weights" in self.recipe + self.explained):
            raise ValueError(
                f"{folder} holds a run with {self.summary}. A run keeps its model and its weights; choose another work "
                "folder."
            )
        if self.summary and not allowed:
            raise ValueError(
                f"{folder} holds a run with {self.summary}. Change that back or choose another work folder; or to "
                "go on with the change, add --allow-changes (in Python, allow_changes=True)."
            )

    def added_to(self, history: list[dict[str, Any]], step: int) -> list[dict[str, Any]]:
        """The history of a run that goes on after `step`. Later changes, whose checkpoints are gone, now begin here."""
        parts = {"settings": self.settings, "conditions": self.conditions, "recipe": [*self.recipe, *self.explained]}
        entry = {name: part for name, part in parts.items() if part}
        earlier = [change | {"step": min(change["step"], step)} for change in history]
        return [*earlier, {"step": step, **entry}] if entry else earlier


def compare(
    old: Mapping[str, Any], new: Mapping[str, Any], step_with: Callable[[int], Fingerprint] | None = None
) -> Changes:
    """From a stored record to that of the recipe at hand, whose step `step_with` traces with another `accumulate`.

    Other software may trace the same recipe differently. Then the settings, the optimiser's updates and the user's own
    code decide whether the recipe is the same.
    """
    settings = _changed_values(old["settings"], new["settings"])
    conditions = _changed_values(old.get("conditions", {}), new["conditions"])
    seen = dict(new["recipe"])
    if step_with and "accumulate" in conditions and "batch_size" not in settings:
        seen["training step"] = step_with(conditions["accumulate"]["from"])
    different = [name for name in seen if name in old["recipe"] and not _agree(name, old["recipe"][name], seen[name])]
    form = "text" if "python" in conditions else "bytecode"
    edited = form in _changed_values(old.get("own code", {}), new.get("own code", {}))
    explained = [name for name in different if not edited and conditions.keys() & _DEPENDENT.get(name, ())]
    return Changes(settings, conditions, tuple(name for name in different if name not in explained), tuple(explained))
