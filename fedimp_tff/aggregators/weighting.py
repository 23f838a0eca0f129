"""What all weighting rules share."""

import dataclasses
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_federated as tff


class Client(NamedTuple):
    """What a weighting rule can read about a client that has just trained.

    Attributes:
      histogram: Its count of each class. All zero if it has no usable update.
      update: The global trainable weights minus its own, TFF's usual sign.
      loss: Its mean training loss.
      round_number: The round, from 1.
      memory: What the rule kept for this client when it last took part.
    """

    histogram: Any
    update: Any
    loss: Any
    round_number: Any
    memory: Any

    @property
    def examples(self) -> tf.Tensor:
        return tf.reduce_sum(self.histogram)


@dataclasses.dataclass(frozen=True)
class Weighting:
    """A rule that gives each client a weight. The weights need not sum to 1.

    A rule that looks at one client at a time overrides `weight`, in TensorFlow. One
    that compares clients or has a memory overrides `weigh`, in TFF.

    Attributes:
      inner_factory: Takes the weighted mean. Robust, secure and private ones fit here.
    """

    inner_factory: tff.aggregators.WeightedAggregationFactory = dataclasses.field(
        default_factory=tff.aggregators.MeanFactory, kw_only=True
    )

    def weight(self, client: Client) -> tf.Tensor:
        """This client's weight, a scalar that is not negative."""
        raise NotImplementedError(f"{type(self).__name__} must define weight or weigh.")

    def initial_memory(self) -> Any:
        """The NumPy structure that a client remembers before its first round."""
        return ()

    def weigh(self, clients: tff.Value) -> tuple[tff.Value, tff.Value]:
        """From `Client`s at `CLIENTS`, their weights and new memories at `CLIENTS`."""
        weight = tff.tensorflow.computation(lambda client: self.weight(client))
        return tff.federated_map(weight, clients), clients.memory
