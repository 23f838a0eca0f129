"""The parts of `fedimp_plus`. `docs/algorithms.md` has the reasons and an ablation.

Beside its update, a client adds its histogram and three numbers to a sum. Beside the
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
_LEAST_RATIO = 0.02


class Census(NamedTuple):
    """What clients are told: each class's examples in a usual cohort, and τ."""

    class_totals: Any
    temperature: Any


class _Sums(NamedTuple):
    histogram: Any
    sharp_weight: Any
    sharp_entropy: Any
    lacking: Any


@dataclasses.dataclass(frozen=True)
class CensusTally(Tally):
    """Sharpens the weights where many clients lack the same classes.

    1/τ = 1/0.7 + `gain`·m·max(0, S* − S̄), up to 10. m is the mean share of classes
    that a client lacks. S̄ is the entropy of all clients' labels together, and S* that
    of the most mixed clients: the mean under FedImp's weights at τ = 0.1.
    """

    gain: float = 40.0

    def initial(self, trainable: Sequence[np.ndarray], num_classes: int) -> Any:
        zero = np.float32(0)
        return _Sums(np.zeros(num_classes, np.float32), zero, zero, zero), zero

    def entry(self, trained: Trained, old_memory: Any) -> Any:
        histogram = trained.histogram
        weight, entropy = (
            _SHARPEST.weight_of(histogram),
            impurity.of_histogram(histogram),
        )
        lacking = tf.reduce_sum(histogram) * tf.reduce_mean(1 - tf.sign(histogram))
        return _Sums(histogram, weight, weight * entropy, lacking)

    def add(self, tally: Any, total: Any, update: list[tf.Tensor]) -> tuple[Any, Any]:
        means, rounds = tally[0], tally[1] + 1
        means = _Sums(*(old + (new - old) / rounds for old, new in zip(means, total)))
        return (means, rounds), update

    def announce(self, tally: Any) -> Census:
        means = tally[0]
        best = tf.math.divide_no_nan(means.sharp_entropy, means.sharp_weight)
        gap = tf.nn.relu(best - impurity.of_histogram(means.histogram))
        lacking = tf.math.divide_no_nan(means.lacking, tf.reduce_sum(means.histogram))
        temperature = 1 / (1 / _PAPERS.temperature + self.gain * lacking * gap)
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
    """Adds (1 − u⁴)·log(max(q/π, 0.02)) to the logits while a client trains.

    The offset explains the client's own class shares q, so the model itself learns
    the real ones, π. The first factor takes it away from the only holder of a class,
    who would otherwise have nothing left to learn.

    Attributes:
      class_shares: π. By default, the shares in the clients' summed histograms.
    """

    class_shares: Sequence[float] | None = None
    cover_classes: bool = True

    def adjust(self, situation: Situation) -> Adjustment:
        histogram, census = situation.count_labels(), situation.tally
        real = _shares(census.class_totals + 1e-3)  # Even, before there is any sum.
        if self.class_shares is not None:
            real = _shares(tf.constant(self.class_shares, tf.float32))
        ratio = tf.math.divide_no_nan(_shares(histogram), real)
        offset = tf.math.log(tf.maximum(ratio, _LEAST_RATIO))
        if self.cover_classes:
            offset *= 1 - exclusivity(histogram, census) ** 4
        return Adjustment(logit_offset=offset)


def _shares(counts: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(counts, tf.reduce_sum(counts))
