import math

import numpy as np
import pytest

from fedimp_tff.reports import statistics
from fedimp_tff.reports.statistics import Bounds


def exact(*values):
    return [Bounds(value, value) for value in values]


def test_first_and_lasting_crossings():
    curve = np.array([0.1, 0.8, 0.7, 0.9, 0.8])
    assert statistics.first_crossing(curve, 0.8) == (2, 2)
    assert statistics.lasting_crossing(curve, 0.8) == (4, 4)
    assert statistics.lasting_crossing(curve, 0.9) == (6, math.inf)
    assert statistics.first_crossing(curve, 0.95) == (6, math.inf)


def test_a_censored_run_counts():
    never = Bounds(301, math.inf)
    estimate = statistics.estimate([*exact(10, 20, 30), never, never])
    assert estimate == ((30, 30), (10, math.inf), 1 - 2 / 2**5, 5)
    assert statistics.estimate([*exact(10), never, never]).median == never
    assert statistics.saving(Bounds(30, 30), never) == (1 - 30 / 301, 1)
    assert statistics.saving(never, never) == (-math.inf, 1)


def test_verdicts():
    def verdict(*savings):
        return statistics.verdict(statistics.estimate(exact(*savings)))

    assert statistics.estimate(exact(5)).interval is None
    unknown = statistics.estimate([Bounds(-math.inf, 1)] * 5)
    assert statistics.verdict(unknown) == "neither arrived"
    assert verdict(0.5, 0.5, 0.5, 0.5) == "too few seeds"
    assert verdict(0.1, 0.2, 0.3, 0.4, 0.5) == "faster"
    assert verdict(0, 0.2, 0.3, 0.4, 0.5) == "too close to call"
    assert verdict(-0.1, -0.2, -0.3, -0.4, -0.5) == "slower"


@pytest.mark.parametrize("seeds", [5, 8, 20])
@pytest.mark.parametrize("horizon", [9000, 1100], ids=["whole", "censored"])
def test_intervals_cover_a_known_answer(seeds, horizon):
    # A curve t/(t + T) reaches ½ in round T, whose median is 1,000 for the baseline and
    # 800 for the other. The shorter horizon cuts off two baseline runs in five.
    rng, rounds = np.random.default_rng(0), np.arange(1, horizon + 1)

    def crossing(time):
        return statistics.first_crossing(rounds / (rounds + time), 0.5)

    covered = []
    for _ in range(600):
        times = 1000 * rng.lognormal(0, 0.4, seeds)
        baseline = list(map(crossing, times))
        other = map(crossing, 0.8 * times * rng.lognormal(0, 0.2, seeds))
        median = statistics.estimate(baseline).interval
        saving = statistics.estimate(
            [*map(statistics.saving, other, baseline)]
        ).interval
        covered.append(
            [median.low <= 1000 <= median.high, saving.low <= 0.2 <= saving.high]
        )
    of_median, of_saving = np.mean(covered, axis=0)
    assert 0.92 < of_median < 0.98
    assert 0.92 < of_saving < (0.98 if horizon == 9000 else 1.01)
