"""Stopping a run that has gone wrong although its numbers are finite."""

import collections
import statistics
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Alarm(NamedTuple):
    """A loss with the attribute `alarms` ends the run once one of its metrics is too low.

    Attributes:
        metric: Its name.
        floor: The lowest mean that is allowed.
        advice: The cause, and what to change.
        steps: How many of the latest steps the mean is taken over; in a shorter run, all.
    """

    metric: str
    floor: float
    advice: str
    steps: int = 20


class Watch:
    """Keeps the latest values of the alarms' metrics."""

    def __init__(self, alarms: Iterable[Alarm], steps: int) -> None:
        self._values = {alarm: collections.deque[float](maxlen=min(alarm.steps, steps)) for alarm in alarms}

    def add(self, metrics: Mapping[str, float]) -> None:
        """Takes those of one step."""
        for alarm, values in self._values.items():
            values.append(float(metrics[alarm.metric]))

    def trouble(self) -> str | None:
        """What is wrong, if anything."""
        for alarm, values in self._values.items():
            if len(values) == values.maxlen and (mean := statistics.fmean(values)) < alarm.floor:
                return (
                    f"{alarm.metric} was {mean:.1%} over {len(values)} steps, below {alarm.floor:.0%}. {alarm.advice}"
                )
        return None
