"""What a client does differently from plain SGD."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class Situation(NamedTuple):
    """What a rule can read before a client trains.

    Attributes:
      count_labels: Gives the client's label histogram, by a pass over its data.
      memory: What the rule kept when this client last took part.
      tally: What the algorithm's `Tally` announced.
    """

    count_labels: Callable[[], tf.Tensor]
    memory: Any
    tally: Any


class Adjustment(NamedTuple):
    """How each step of one client's round differs from plain SGD.

    Attributes:
      pull: The gradient gains `pull`·(x − w), from the global w to the local x.
      correction: The gradient gains these tensors, one for each trainable weight.
      max_norm: The gradient, with both, is then clipped to this L2 norm.
      logit_offset: A number for each class, added to the logits in the loss.
    """

    pull: Any = None
    correction: Any = None
    max_norm: Any = None
    logit_offset: Any = None


@dataclasses.dataclass(frozen=True)
class ClientRule:
    """Plain SGD on the mean cross-entropy. Subclasses adjust it."""

    def adjust(self, situation: Situation) -> Adjustment:
        return Adjustment()

    def initial_memory(self, trainable: Sequence[np.ndarray]) -> Any:
        """The NumPy structure that a client remembers before its first round."""
        return ()

    def remember(self, situation: Situation, update: Any, span: tf.Tensor) -> Any:
        """The new memory. `update` is w − x, and `span` the steps times the rate."""
        return situation.memory


@dataclasses.dataclass(frozen=True)
class Proximal(ClientRule):
    """FedProx (Li et al., 2020, arXiv:1812.06127): the gradient gains μ·(x − w).

    Attributes:
      strength: μ. Zero gives plain SGD.
    """

    strength: float = 0.1

    def __post_init__(self) -> None:
        if not self.strength >= 0:
            raise ValueError(f"strength must be at least 0, got {self.strength}.")

    def adjust(self, situation: Situation) -> Adjustment:
        return Adjustment(pull=self.strength or None)
