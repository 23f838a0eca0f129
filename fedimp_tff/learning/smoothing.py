"""A running average of the server's models, which costs no traffic."""

import collections
import dataclasses
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff


@dataclasses.dataclass(frozen=True)
class Smoothed(tff.learning.optimizers.Optimizer):
    """Lets `inner` move the clients' model x, and makes the global model its average.

    In round t, w ← k·w + (1 − k)·x with k = (t − 1)/(t − 1 + 1/`lag`), so that w
    trails x by about that share of the rounds. This takes out the noise of the last
    steps. It is for `build_process`, which sends the clients x.
    """

    inner: tff.learning.optimizers.Optimizer
    lag: float = 0.125

    def __post_init__(self) -> None:
        if not 0 <= self.lag < 1:
            raise ValueError(f"lag must be in [0, 1), got {self.lag}.")

    def initialize(self, specs: Any) -> Any:
        lead = tf.nest.map_structure(lambda s: tf.zeros(s.shape, s.dtype), specs)
        inner = self.inner.initialize(specs)
        return collections.OrderedDict(inner=inner, lead=lead, steps=tf.constant(0.0))

    def for_clients(self, state: Any, weights: Any) -> Any:
        """x, from w."""
        return tf.nest.map_structure(tf.add, weights, state["lead"])

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        ahead = self.for_clients(state, weights)
        inner, ahead = self.inner.next(state["inner"], ahead, gradients)
        steps = state["steps"] + 1
        keep = 1 - 1 / (1 + self.lag * state["steps"])
        lead = tf.nest.map_structure(
            lambda x, w: tf.cast(keep, x.dtype) * (x - w), ahead, weights
        )
        return (
            collections.OrderedDict(inner=inner, lead=lead, steps=steps),
            tf.nest.map_structure(tf.subtract, ahead, lead),
        )
