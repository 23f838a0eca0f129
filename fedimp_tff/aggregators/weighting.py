"""What all weighting rules share."""

import dataclasses
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_federated as tff


class Client(NamedTuple):
    """What a weighting rule can read about a client that has just trained.

    Attributes:
      histogram: Its count of each class.
      update: The global trainable weights minus its own, TFF's usual sign.
      loss: Its mean training loss.
      round_number: The round, from 1.
      memory: What the rule keeps for this client from round to round.
      tally: What the algorithm's `Tally` announced, from earlier rounds.
      cohort: The sum of the rule's `summand` over this round's clients.
    """

    histogram: Any
    update: Any
    loss: Any
    round_number: Any
    memory: Any = ()
    tally: Any = ()
    cohort: Any = ()

    @property
    def examples(self) -> tf.Tensor:
        return tf.reduce_sum(self.histogram)


@dataclasses.dataclass(frozen=True)
class Weighting:
    """A rule that gives each client a weight. The weights need not sum to 1.

    A rule overrides `weight`, and perhaps `summand`, or `initial_memory` and
    `remember`. All are TensorFlow code. A client with no examples or a non-finite
    update has no weight, adds nothing to the sum and keeps its memory.

    Attributes:
      inner_factory: Takes the weighted mean. Robust, secure and private ones fit here.
    """

    inner_factory: tff.aggregators.WeightedAggregationFactory = dataclasses.field(
        default_factory=tff.aggregators.MeanFactory, kw_only=True
    )

    def weight(self, client: Client) -> tf.Tensor:
        """This client's weight, a scalar that is not negative."""
        raise NotImplementedError(f"{type(self).__name__} must define weight.")

    def summand(self, client: Client) -> Any:
        """This client's part of `client.cohort`, which takes a second exchange."""
        return ()

    def initial_memory(self) -> Any:
        """The NumPy structure that a client remembers before its first round."""
        return ()

    def remember(self, client: Client) -> Any:
        """This client's new memory, which `weight` then sees."""
        return client.memory

    @property
    def compares_clients(self) -> bool:
        return type(self).summand is not Weighting.summand

    def weigh(self, clients: tff.Value) -> tuple[tff.Value, tff.Value]:
        """From `Client`s at `CLIENTS`, their weights and new memories at `CLIENTS`."""

        @tff.tensorflow.computation
        def summand(client: Client) -> Any:
            value = tf.nest.map_structure(tf.convert_to_tensor, self.summand(client))
            zeros = lambda: tf.nest.map_structure(tf.zeros_like, value)  # noqa: E731
            return tf.cond(client.examples > 0, lambda: value, zeros)

        @tff.tensorflow.computation
        def weight_and_memory(client: Client, cohort: Any) -> tuple[tf.Tensor, Any]:
            client, usable = client._replace(cohort=cohort), client.examples > 0
            memory = tf.nest.map_structure(
                lambda new, old: tf.where(usable, tf.cast(new, old.dtype), old),
                self.remember(client),
                client.memory,
            )
            weight = self.weight(client._replace(memory=memory))
            return _checked(tf.where(usable, tf.cast(weight, tf.float32), 0)), memory

        cohort = clients.cohort
        if self.compares_clients:
            total = tff.federated_sum(tff.federated_map(summand, clients))
            cohort = tff.federated_broadcast(total)
        result = tff.federated_map(weight_and_memory, (clients, cohort))
        return result[0], result[1]


def _checked(weight: tf.Tensor) -> tf.Tensor:
    if weight.shape.rank:
        raise ValueError(f"A weight must be a scalar, got shape {weight.shape}.")
    message = "A weighting rule must give each client a finite weight of 0 or more."
    valid = tf.math.is_finite(weight) & (weight >= 0)
    with tf.control_dependencies([tf.raw_ops.Assert(condition=valid, data=[message])]):
        return tf.identity(weight)
