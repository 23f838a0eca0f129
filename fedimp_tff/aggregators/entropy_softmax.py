"""FedImp's weights: equations 5 to 7 of the paper."""

import dataclasses

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff.aggregators import impurity as impurities
from fedimp_tff.aggregators.secure import SecureMeanFactory
from fedimp_tff.aggregators.weighting import Client, Weighting

# Below this, exp(−1/τ) times a small update underflows float32.
MIN_TEMPERATURE = 0.02


@dataclasses.dataclass(frozen=True)
class EntropySoftmaxFactory(Weighting, tff.aggregators.WeightedAggregationFactory):
    """A mean that favours clients whose labels are mixed.

    A client with Dᵢ examples, whose labels have entropy Sᵢ, has the weight

        ψᵢ = Dᵢ·exp(Sᵢ/τ) / Σⱼ Dⱼ·exp(Sⱼ/τ).

    The process's weight argument is each client's label histogram, `float32[C]`. At
    `CLIENTS` it becomes one scalar, which goes to `inner_factory` with the value. So
    there is one exchange, and only two sums reach `SERVER`.

    Attributes:
      temperature: τ, at least 0.02. A large one gives FedAvg.
      impurity: S, from class shares to a number in [0, 1].

    Reference: FedImp: Enhancing Federated Learning Convergence with Impurity-Based
    Weighting, arXiv:2608.14654.
    """

    temperature: float = 0.7
    impurity: impurities.Impurity = dataclasses.field(
        default=impurities.entropy, kw_only=True
    )

    def __post_init__(self) -> None:
        if not self.temperature >= MIN_TEMPERATURE:
            raise ValueError(
                f"temperature must be at least {MIN_TEMPERATURE}, or weights underflow "
                f"float32; got {self.temperature}."
            )
        if isinstance(self.inner_factory, SecureMeanFactory):
            self.inner_factory.check_temperature(self.temperature)

    def weight_of(self, histogram: tf.Tensor) -> tf.Tensor:
        """Equation 7's numerator over exp(1/τ), so that it is at most Dᵢ."""
        impurity = impurities.of_histogram(histogram, self.impurity)
        return tf.reduce_sum(histogram) * tf.exp((impurity - 1) / self.temperature)

    def weight(self, client: Client) -> tf.Tensor:
        return self.weight_of(client.histogram)

    def create(
        self, value_type: tff.Type, weight_type: tff.Type
    ) -> tff.templates.AggregationProcess:
        _check_histogram_type(weight_type)
        inner = self.inner_factory.create(value_type, tff.TensorType(weight_type.dtype))

        @tff.tensorflow.computation(weight_type)
        def weight_of(histogram: tf.Tensor) -> tf.Tensor:
            return self.weight_of(histogram)

        @tff.federated_computation(
            inner.state_type,
            tff.FederatedType(value_type, tff.CLIENTS),
            tff.FederatedType(weight_type, tff.CLIENTS),
        )
        def next_fn(state: tff.Value, value: tff.Value, weight: tff.Value) -> tff.Value:
            return inner.next(state, value, tff.federated_map(weight_of, weight))

        return tff.templates.AggregationProcess(inner.initialize, next_fn)


def _check_histogram_type(weight_type: tff.Type) -> None:
    if not (
        isinstance(weight_type, tff.TensorType)
        and np.issubdtype(weight_type.dtype, np.floating)
        and len(weight_type.shape or ()) == 1
        and (weight_type.shape[0] or 0) >= 2
    ):
        raise TypeError(
            "EntropySoftmaxFactory's weight_type must be a label histogram, float32[C] "
            f"with C ≥ 2 classes; got {weight_type}. TFF's stock builders pass only a "
            "scalar. Either call fedimp_tff.learning.build_weighted_fed_imp in place "
            "of build_weighted_fed_avg, or wrap your ClientWorkProcess with "
            "fedimp_tff.learning.with_label_histogram."
        )
