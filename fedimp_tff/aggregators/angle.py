"""FedAdp's weights (Wu and Wang, 2021, arXiv:2012.00661)."""

import collections
import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from fedimp_tff.aggregators.weighting import Client, Weighting


@dataclasses.dataclass(frozen=True)
class AngleWeighting(Weighting):
    """Favours clients whose updates point the way of FedAvg's.

    θᵢ is the angle between client i's update and the cohort's mean. In round t its
    smoothed angle becomes sᵢ = ((t − 1)·sᵢ + θᵢ)/t, or θᵢ if it is new, and

        ψᵢ ∝ Dᵢ·exp(α·(1 − exp(−exp(−α·(sᵢ − 1))))).

    The mean goes back to the clients, so a round takes two exchanges.

    Attributes:
      steepness: α.
    """

    steepness: float = 5.0

    def initial_memory(self) -> Any:
        return collections.OrderedDict(angle=np.float32(0), known=np.False_)

    def summand(self, client: Client) -> Any:
        # An angle doesn't depend on length, so this sum can stand for the mean.
        return tf.nest.map_structure(lambda x: x * client.examples, client.update)

    def remember(self, client: Client) -> Any:
        now, past = _angle(client.update, client.cohort), client.memory
        share = tf.where(past["known"], 1 / tf.cast(client.round_number, tf.float32), 1)
        angle = past["angle"] + share * (now - past["angle"])
        return collections.OrderedDict(angle=angle, known=True)

    def weight(self, client: Client) -> tf.Tensor:
        gompertz = tf.exp(-tf.exp(-self.steepness * (client.memory["angle"] - 1)))
        # Over its largest value, exp(α), so that it cannot overflow.
        return client.examples * tf.exp(-self.steepness * gompertz)


def _angle(first: Any, second: Any) -> tf.Tensor:
    def dot(a: Any, b: Any) -> tf.Tensor:
        pairs = zip(tf.nest.flatten(a), tf.nest.flatten(b))
        return tf.add_n([tf.cast(tf.reduce_sum(x * y), tf.float64) for x, y in pairs])

    cosine = dot(first, second) / tf.sqrt(dot(first, first) * dot(second, second))
    cosine = tf.where(tf.math.is_finite(cosine), cosine, 0)
    return tf.cast(tf.acos(tf.clip_by_value(cosine, -1, 1)), tf.float32)
