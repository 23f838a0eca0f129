"""The parts of `fedimp_plus`. `docs/algorithms.md` has the reasons and an ablation.

Beside its update, a client adds its histogram and two numbers to a sum. Beside the
model, the server sends the mean of those histograms' sums, and a temperature.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from fedimp_tff import aggregators
from fedimp_tff.aggregators import impurity
from fedimp_tff.learning.client_rules import Adjustment, ClientRule, Situation
from fedimp_tff.learning.local_training import Trained
from fedimp_tff.learning.tallies import Tally

_PAPERS = aggregators.EntropySoftmaxFactory()
# Its weights pick out the most mixed clients, and still survive secure sums.
_SHARPEST = aggregators.EntropySoftmaxFactory(temperature=0.1)
_LEAST_BLEND = 0.02


class Census(NamedTuple):
    """What clients are told: each class's examples in a usual cohort, and τ."""

    class_totals: Any
    temperature: Any


class _Sums(NamedTuple):
    histogram: Any
    sharp_weight: Any
    sharp_entropy: Any


@dataclasses.dataclass(frozen=True)
class CensusTally(Tally):
    """Sharpens the weights as far as the best clients are more mixed than the pool.

    1/τ = 1/0.7 + `gain`·max(0, S* − S̄), up to 10. S̄ is the entropy of all clients'
    labels together, and S* their mean entropy under FedImp's weights at τ = 0.1.
    """

    gain: float = 20.0

    def initial(self, trainable: Sequence[np.ndarray], num_classes: int) -> Any:
        zero = np.float32(0)
        return _Sums(np.zeros(num_classes, np.float32), zero, zero), zero

    def entry(self, trained: Trained, old_memory: Any) -> Any:
        weight = _SHARPEST.weight_of(trained.histogram)
        entropy = impurity.of_histogram(trained.histogram)
        return _Sums(trained.histogram, weight, weight * entropy)

    def add(self, tally: Any, total: Any, update: list[tf.Tensor]) -> tuple[Any, Any]:
        means, rounds = tally[0], tally[1] + 1
        means = _Sums(*(old + (new - old) / rounds for old, new in zip(means, total)))
        return (means, rounds), update

    def announce(self, tally: Any) -> Census:
        means = tally[0]
        best = tf.math.divide_no_nan(means.sharp_entropy, means.sharp_weight)
        gap = tf.nn.relu(best - impurity.of_histogram(means.histogram))
        temperature = 1 / (1 / _PAPERS.temperature + self.gain * gap)
        return Census(means.histogram, tf.maximum(temperature, _SHARPEST.temperature))


def exclusivity(histogram: tf.Tensor, census: Census) -> tf.Tensor:
    """u: how much of its classes a client holds. 1 for their only holder."""
    held = tf.minimum(tf.math.divide_no_nan(histogram, census.class_totals), 1)
    return tf.reduce_sum(_shares(histogram) * held)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CoverageWeighting(aggregators.Weighting):
    """ψᵢ ∝ Dᵢ·exp((Sᵢ + (1 − Sᵢ)·uᵢ)/τ), so that a class's only holder is heard."""

    cover_classes: bool = True

    def weight(self, client: aggregators.Client) -> tf.Tensor:
        shortfall = 1 - impurity.of_histogram(client.histogram)
        if self.cover_classes:
            shortfall *= 1 - exclusivity(client.histogram, client.tally)
        return client.examples * tf.exp(-shortfall / client.tally.temperature)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AdjustedLogits(ClientRule):
    """Adds log((1 − λ)·q/π + λ) to the logits while a client trains.

    The offset explains the client's own class shares q, so the model itself learns
    the real ones, π. The blend λ = 0.02 + 0.98·u² takes the offset away from the only
    holder of a class, who would otherwise have nothing left to learn.

    Attributes:
      class_shares: π. By default, the shares in the clients' summed histograms.
    """

    class_shares: Sequence[float] | None = None
    cover_classes: bool = True

    def adjust(self, situation: Situation) -> Adjustment:
        histogram, census = situation.count_labels(), situation.tally
        blend = _LEAST_BLEND
        if self.cover_classes:
            blend += (1 - blend) * exclusivity(histogram, census) ** 2
        real = _shares(census.class_totals + 1e-3)  # Even, before there is any sum.
        if self.class_shares is not None:
            real = _shares(tf.constant(self.class_shares, tf.float32))
        ratio = tf.math.divide_no_nan(_shares(histogram), real)
        return Adjustment(logit_offset=tf.math.log((1 - blend) * ratio + blend))


def _shares(counts: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(counts, tf.reduce_sum(counts))
