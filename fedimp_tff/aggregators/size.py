"""Weights that ignore what a client holds."""

import tensorflow as tf

from fedimp_tff.aggregators.weighting import Client, Weighting


class SizeWeighting(Weighting):
    """FedAvg's (McMahan et al., 2017): ψᵢ ∝ Dᵢ, the client's number of examples."""

    def weight(self, client: Client) -> tf.Tensor:
        return client.examples


class EqualWeighting(Weighting):
    """The plain mean."""

    def weight(self, client: Client) -> tf.Tensor:
        return tf.constant(1.0)
