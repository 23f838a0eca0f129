"""Server momentum in Nesterov's form, which `tff.learning.optimizers` lacks."""

import collections
import dataclasses
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff


@dataclasses.dataclass(frozen=True, kw_only=True)
class Nesterov(tff.learning.optimizers.Optimizer):
    """v ← β·v + g, and then w ← w − η·(g + β·v).

    Attributes:
      learning_rate: η.
      momentum: β in the first step.
      momentum_decay: The factor on β after each step.
    """

    learning_rate: float = 1.0
    momentum: float = 0.9
    momentum_decay: float = 1.0

    def __post_init__(self) -> None:
        if not (0 <= self.momentum < 1 and 0 <= self.momentum_decay <= 1):
            raise ValueError(
                f"momentum must be in [0, 1), and its decay in [0, 1]; got {self}."
            )

    def initialize(self, specs: Any) -> Any:
        velocity = tf.nest.map_structure(lambda s: tf.zeros(s.shape, s.dtype), specs)
        momentum = tf.constant(self.momentum, tf.float32)
        return collections.OrderedDict(velocity=velocity, momentum=momentum)

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        def push(v: tf.Tensor, g: tf.Tensor) -> tf.Tensor:
            return tf.cast(state["momentum"], v.dtype) * v + g

        def step(w: tf.Tensor, v: tf.Tensor, g: tf.Tensor) -> tf.Tensor:
            return w - self.learning_rate * push(v, g)

        velocity = tf.nest.map_structure(push, state["velocity"], gradients)
        momentum = state["momentum"] * self.momentum_decay
        return (
            collections.OrderedDict(velocity=velocity, momentum=momentum),
            tf.nest.map_structure(step, weights, velocity, gradients),
        )
