"""A weighted mean with client-level differential privacy."""

import dataclasses
import functools
import math
import secrets
from typing import Any

import dp_accounting
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

# The part of the privacy budget that goes to the sum of the weights.
_WEIGHT_BUDGET = 0.1


@dataclasses.dataclass(frozen=True, kw_only=True)
class PrivateMeanFactory(tff.aggregators.WeightedAggregationFactory):
    """A noised mean that keeps its weights.

    A client contributes u = min(weight/max_weight, 1), and u·value clipped to the L2
    norm `clip_norm`. Replacing one client moves the two sums by at most 1 and
    2·`clip_norm`. Both get Gaussian noise, such that together they are one Gaussian
    mechanism with `noise_multiplier`. The result is their ratio, with the denominator
    held to at least its noise's standard deviation. There are no measurements.

    The noise comes from a secret that is in no state, so results don't repeat.

    Attributes:
      noise_multiplier: z, the noise over the sensitivity.
      clip_norm: The bound on a client's weighted value.
      max_weight: A public bound on a client's weight. For FedImp and FedAvg, a bound on
        its number of examples.
      secure: Whether both sums go through TFF's secure sums before they are noised.
    """

    noise_multiplier: float
    clip_norm: float
    max_weight: float
    secure: bool = False

    def __post_init__(self) -> None:
        if not (
            self.noise_multiplier >= 0 and self.clip_norm > 0 and self.max_weight > 0
        ):
            raise ValueError(
                f"Noise must be at least 0, and the bounds above 0; got {self}."
            )

    @property
    def value_stddev(self) -> float:
        return (
            2 * self.clip_norm * self.noise_multiplier / math.sqrt(1 - _WEIGHT_BUDGET)
        )

    @property
    def weight_stddev(self) -> float:
        return self.noise_multiplier / math.sqrt(_WEIGHT_BUDGET)

    def epsilon(
        self, *, rounds: int, cohort: int, population: int, delta: float
    ) -> float:
        """ε after `rounds`, each on a secret, uniform cohort of a fixed size."""
        orders, each_round = _renyi_cost(self.noise_multiplier, cohort, population)
        return float(
            dp_accounting.rdp.compute_epsilon(orders, rounds * each_round, delta)[0]
        )

    def contribution(self, value: Any, weight: tf.Tensor) -> tuple[Any, tf.Tensor]:
        """What one client adds to the two sums: nothing, unless all is finite."""
        share = tf.clip_by_value(tf.cast(weight, tf.float64) / self.max_weight, 0, 1)
        parts = [tf.cast(x, tf.float64) for x in tf.nest.flatten(value)]
        norm = tf.linalg.global_norm(parts)
        factor = tf.where(share * norm > self.clip_norm, self.clip_norm / norm, share)
        finite = tf.math.is_finite(norm) & tf.math.is_finite(weight)
        clipped = tf.nest.map_structure(
            lambda x: tf.where(finite, x * tf.cast(factor, x.dtype), 0), value
        )
        return clipped, tf.cast(tf.where(finite, share, 0), weight.dtype)

    def create(
        self, value_type: tff.Type, weight_type: tff.Type
    ) -> tff.templates.AggregationProcess:
        value_sum = self._sum_factory(self.clip_norm).create(value_type)
        weight_sum = self._sum_factory(1).create(weight_type)

        @tff.tensorflow.computation(value_type, weight_type)
        def noised_mean(total: Any, weight: tf.Tensor) -> Any:
            weight = tf.maximum(_noised(weight, self.weight_stddev), self.weight_stddev)
            return tf.nest.map_structure(
                lambda x: tf.math.divide_no_nan(
                    _noised(x, self.value_stddev), tf.cast(weight, x.dtype)
                ),
                total,
            )

        @tff.federated_computation
        def init_fn() -> tff.Value:
            return tff.federated_zip((value_sum.initialize(), weight_sum.initialize()))

        @tff.federated_computation(
            init_fn.type_signature.result,
            tff.FederatedType(value_type, tff.CLIENTS),
            tff.FederatedType(weight_type, tff.CLIENTS),
        )
        def next_fn(state: Any, value: Any, weight: Any) -> Any:
            contribute = tff.tensorflow.computation(self.contribution)
            bounded = tff.federated_map(contribute, (value, weight))
            values = value_sum.next(state[0], bounded[0])
            weights = weight_sum.next(state[1], bounded[1])
            return tff.templates.MeasuredProcessOutput(
                tff.federated_zip((values.state, weights.state)),
                tff.federated_map(noised_mean, (values.result, weights.result)),
                tff.federated_value((), tff.SERVER),
            )

        return tff.templates.AggregationProcess(init_fn, next_fn)

    def _sum_factory(
        self, bound: float
    ) -> tff.aggregators.UnweightedAggregationFactory:
        if self.secure:
            return tff.aggregators.SecureSumFactory(float(bound))
        return tff.aggregators.SumFactory()


def _noised(x: tf.Tensor, stddev: float) -> tf.Tensor:
    # The secret makes the seed unguessable, and the draw makes it new at each call. A
    # raw op with no seed ignores `tf.random.set_seed`.
    secret = np.frombuffer(secrets.token_bytes(16), np.int64)
    draw = tf.raw_ops.RandomUniformInt(
        shape=[2], minval=np.int64(0), maxval=tf.int64.max
    )
    seed = tf.bitwise.bitwise_xor(draw, secret)
    return x + tf.random.stateless_normal(tf.shape(x), seed, 0, stddev, x.dtype)


@functools.cache
def _renyi_cost(
    noise_multiplier: float, cohort: int, population: int
) -> tuple[np.ndarray, np.ndarray]:
    """One round's Rényi divergence at each order. Rounds add up, and this is slow."""
    orders = np.array([1.25, 1.5, 1.75, *range(2, 33), 48, 64, 128, 256])
    accountant = dp_accounting.rdp.RdpAccountant(
        orders, dp_accounting.NeighboringRelation.REPLACE_ONE
    )
    event = dp_accounting.GaussianDpEvent(noise_multiplier)
    accountant.compose(
        dp_accounting.SampledWithoutReplacementDpEvent(population, cohort, event)
    )
    return orders, accountant._rdp  # Public only in later versions than TFF allows.
