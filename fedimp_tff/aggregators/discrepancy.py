"""FedDisco's weights (Ye et al., 2023, arXiv:2305.19229)."""

import dataclasses
from typing import Any

import tensorflow as tf

from fedimp_tff.aggregators import impurity
from fedimp_tff.aggregators.weighting import Client, Weighting


@dataclasses.dataclass(frozen=True)
class DiscrepancyWeighting(Weighting):
    """ψᵢ ∝ max(0, pᵢ − a·kᵢ + b).

    pᵢ is client i's share of the cohort's examples, and kᵢ its share of the cohort's
    discrepancy, KL(q ‖ uniform). That is (1 − S)·ln C, with FedImp's entropy S.

    Attributes:
      penalty: a.
      offset: b.
    """

    penalty: float = 0.5
    offset: float = 0.1

    def summand(self, client: Client) -> Any:
        discrepancy = 1 - impurity.of_histogram(client.histogram)
        # Rounding must not make one of several even clients the only uneven one.
        return client.examples, tf.where(discrepancy > 1e-6, discrepancy, 0)

    def weight(self, client: Client) -> tf.Tensor:
        size, discrepancy = map(
            tf.math.divide_no_nan, self.summand(client), client.cohort
        )
        return tf.nn.relu(size - self.penalty * discrepancy + self.offset)
