"""FedAvg's weights (McMahan et al., 2017)."""

import tensorflow as tf

from fedimp_tff.aggregators.weighting import Client, Weighting


class SizeWeighting(Weighting):
    """ψᵢ ∝ Dᵢ, the client's number of examples."""

    def weight(self, client: Client) -> tf.Tensor:
        return client.examples
