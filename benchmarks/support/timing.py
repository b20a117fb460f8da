"""Timing calls, and waiting for a condition."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from statistics import median
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")
# Catches a hang, and measures nothing.
PATIENCE_SECONDS = 200


class Stopwatch:
    """Collects milliseconds under labels."""

    def __init__(self) -> None:
        self.times: defaultdict[Hashable, list[float]] = defaultdict(list)

    def time(self, label: Hashable, action: Callable[..., Result], /, *arguments: Any, **options: Any) -> Result:
        started = time.perf_counter()
        result = action(*arguments, **options)
        self.times[label].append(1000 * (time.perf_counter() - started))
        return result

    def median(self, label: Hashable) -> float:
        return median(self.times[label])

    def summary(self, label: Hashable) -> dict[str, float | str]:
        own = self.times[label]
        return {
            "calls": str(len(own)),
            "median": median(own),
            "95%": float(np.percentile(own, 95)),
            "slowest": max(own),
        }

    def against(self, baseline: str) -> dict[str, dict[str, float]]:
        """A table of each label's median, also as a multiple of the baseline's."""
        return {
            str(label): {"median ms": median(own), f"× {baseline}": median(own) / self.median(baseline)}
            for label, own in self.times.items()
        }


def wait_for(condition: Callable[[], Result], pause: float = 0.02, seconds: float = PATIENCE_SECONDS) -> Result:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(pause)
    return value
