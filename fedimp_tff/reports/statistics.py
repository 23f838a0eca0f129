"""Medians over seeds with intervals, where some runs never reach the target.

Such a run is censored: its count of rounds is known only to be above its length. So
each observation is a pair of bounds. An interval's lower end comes from the lower
bounds and its upper end from the upper ones, which drops no run and assumes nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LEVEL = 0.95
# With fewer, even the whole range of the seeds covers the median under 90% of the time.
SEEDS_FOR_A_VERDICT = 5


class Bounds(NamedTuple):
    low: float
    high: float


class Estimate(NamedTuple):
    """A median over `seeds`, and an interval that holds it with chance `level`."""

    median: Bounds
    interval: Bounds | None
    level: float
    seeds: int


def first_crossing(curve: np.ndarray, target: float) -> Bounds:
    """The first round, from 1, that reaches `target`."""
    reached = np.flatnonzero(curve >= target)
    return _round(reached[0] + 1 if len(reached) else len(curve) + 1, curve)


def lasting_crossing(curve: np.ndarray, target: float) -> Bounds:
    """The round from which the curve stays at or above `target`."""
    missed = np.flatnonzero(~(curve >= target))
    return _round(missed[-1] + 2 if len(missed) else 1, curve)


def saving(rounds: Bounds, baseline: Bounds) -> Bounds:
    """The share of `baseline`'s rounds that `rounds` does without."""
    return Bounds(1 - rounds.high / baseline.low, 1 - rounds.low / baseline.high)


def estimate(observations: Sequence[Bounds]) -> Estimate:
    """The median, with the sign test's interval. One observation gives no interval."""
    lows, highs = (np.sort(np.array(side, float)) for side in zip(*observations))
    count = len(observations)
    middle = (count - 1) / 2
    median = Bounds(_at(lows, middle), -_at(-highs[::-1], middle))
    if count == 1:
        return Estimate(median, None, 0.0, count)
    position, level = _interval_position(count)
    interval = Bounds(_at(lows, position), -_at(-highs[::-1], position))
    return Estimate(median, interval, level, count)


def verdict(savings: Estimate) -> str:
    if savings.median == (-math.inf, 1):
        return "neither arrived"
    if savings.seeds < SEEDS_FOR_A_VERDICT or not savings.interval:
        return "too few seeds"
    if savings.interval.low > 0:
        return "faster"
    return "slower" if savings.interval.high < 0 else "too close to call"


def _round(number: int, curve: np.ndarray) -> Bounds:
    return Bounds(number, number if number <= len(curve) else math.inf)


def _at(ordered: np.ndarray, position: float) -> float:
    """The order statistic at a position from 0, which may lie between two."""
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    if below == above or math.isinf(below):
        return float(below)
    return float(below + position % 1 * (above - below))


def _interval_position(count: int) -> tuple[float, float]:
    """How far in from each end the interval starts, and its chance to hold the median.

    Whole positions give only a few levels, so this interpolates between two, as
    Hettmansperger and Sheather (1986) do.
    """

    def coverage(k: int) -> float:
        return 1 - 2 * sum(math.comb(count, i) for i in range(k)) / 2**count

    if coverage(1) < LEVEL:
        return 0, coverage(1)
    k = next(k for k in range(1, count) if coverage(k + 1) < LEVEL)
    share = (coverage(k) - LEVEL) / (coverage(k) - coverage(k + 1))
    return k - 1 + (count - k) * share / (k + (count - 2 * k) * share), LEVEL
