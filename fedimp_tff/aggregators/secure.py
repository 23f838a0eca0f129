"""A weighted mean whose two sums go through TFF's secure sums."""

import dataclasses
import math
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

# TFF quantises to 32 bits. A weight must keep half of them.
_SMALLEST_SHARE = 2.0**-16
_SMALLEST_TOTAL = 2.0**-20


@dataclasses.dataclass(frozen=True, kw_only=True)
class SecureMeanFactory(tff.aggregators.WeightedAggregationFactory):
    """`MeanFactory` over `SecureSumFactory`, with public bounds that suit FedImp.

    The measurements count the clients whose weight or weighted value was clipped. In a
    simulation the sums are quantised and bounded, but there is no cryptography.

    Attributes:
      max_weight: A bound on a client's weight. For FedImp and FedAvg, a bound on its
        number of examples.
      max_value: A bound on each entry of the value of a client with that weight.
    """

    max_weight: float
    max_value: float = 10.0

    def __post_init__(self) -> None:
        if not (self.max_weight > 0 and self.max_value > 0):
            raise ValueError(f"Both bounds must be above 0, got {self}.")

    def check_temperature(self, temperature: float) -> None:
        """Refuses a τ at which a one-class weight, D·exp(−1/τ), rounds away."""
        least = -1 / math.log(_SMALLEST_SHARE)
        if temperature < least:
            raise ValueError(
                f"Secure sums need a temperature of at least {least + 5e-4:.3f}, or "
                f"quantising would lose the weights; got {temperature}."
            )

    def create(
        self, value_type: tff.Type, weight_type: tff.Type
    ) -> tff.templates.AggregationProcess:
        bound = float(self.max_weight)
        value_sum = tff.aggregators.SecureSumFactory(bound * self.max_value).create(
            value_type
        )
        weight_sum = tff.aggregators.SecureSumFactory(bound, 0.0).create(weight_type)

        @tff.tensorflow.computation(value_type, weight_type)
        def weigh(value: Any, weight: tf.Tensor) -> Any:
            # By the clipped weight, so that the result is still a mean.
            weight = tf.minimum(weight, bound)
            return tf.nest.map_structure(lambda x: x * tf.cast(weight, x.dtype), value)

        @tff.tensorflow.computation(value_type, weight_type)
        def divide(total: Any, weight: tf.Tensor) -> Any:
            check = tf.raw_ops.Assert(
                condition=weight >= bound * _SMALLEST_TOTAL,
                data=[
                    "The weights are too far below their bound to survive quantising."
                ],
            )
            with tf.control_dependencies([check]):
                return tf.nest.map_structure(
                    lambda x: x / tf.cast(weight, x.dtype), total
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
            values = value_sum.next(state[0], tff.federated_map(weigh, (value, weight)))
            weights = weight_sum.next(state[1], weight)
            clipped = {
                "values_above_bound": values.measurements.secure_upper_clipped_count,
                "values_below_bound": values.measurements.secure_lower_clipped_count,
                "weights_above_bound": weights.measurements.secure_upper_clipped_count,
            }
            return tff.templates.MeasuredProcessOutput(
                tff.federated_zip((values.state, weights.state)),
                tff.federated_map(divide, (values.result, weights.result)),
                tff.federated_zip(clipped),
            )

        return tff.templates.AggregationProcess(init_fn, next_fn)
