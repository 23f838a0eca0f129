"""IDA's weights (Yeganeh et al., 2020, arXiv:2008.07665)."""

from typing import Any

import tensorflow as tf

from fedimp_tff.aggregators.weighting import Client, Weighting

_EPSILON = 1e-8


class InverseDistanceWeighting(Weighting):
    """ψᵢ ∝ 1/(‖wᵢ − w̄‖₁ + ε), where w̄ is the plain mean of the cohort's models."""

    def summand(self, client: Client) -> Any:
        return client.update, 1.0

    def weight(self, client: Client) -> tf.Tensor:
        totals, count = client.cohort
        pairs = zip(tf.nest.flatten(client.update), tf.nest.flatten(totals))
        distance = sum(tf.reduce_sum(abs(own - total / count)) for own, total in pairs)
        return 1 / (distance + _EPSILON)
