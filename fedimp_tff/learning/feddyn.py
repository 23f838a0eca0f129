"""FedDyn's dynamic regularisation (Acar et al., 2021, arXiv:2111.04263)."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fedimp_tff.learning.client_rules import Adjustment, ClientRule, Situation
from fedimp_tff.learning.local_training import Trained
from fedimp_tff.learning.tallies import Tally


@dataclasses.dataclass(frozen=True, kw_only=True)
class Regularized(ClientRule):
    """The gradient gains aᵢ·(x − w + hᵢ), and is clipped. Then hᵢ gains x − w.

    Attributes:
      strength: α. aᵢ is α over the client's size relative to the mean.
      mean_examples: That mean.
      max_norm: The bound on a gradient's L2 norm.
    """

    strength: float
    mean_examples: float
    max_norm: float = 10.0

    def initial_memory(self, trainable: Sequence[np.ndarray]) -> Any:
        return list(map(np.zeros_like, trainable))

    def adjust(self, situation: Situation) -> Adjustment:
        examples = tf.reduce_sum(situation.count_labels())
        pull = tf.math.divide_no_nan(self.strength * self.mean_examples, examples)
        correction = [pull * drift for drift in situation.memory]
        return Adjustment(pull=pull, correction=correction, max_norm=self.max_norm)

    def remember(self, situation: Situation, update: Any, span: tf.Tensor) -> Any:
        return list(map(tf.subtract, situation.memory, update))


@dataclasses.dataclass(frozen=True)
class MeanDrift(Tally):
    """The mean of hᵢ over all `num_clients` clients, which is added to the new model.

    With equal weights, the mean update times a count is the sum of the changes to hᵢ.
    So only that count is sent.
    """

    num_clients: int

    def initial(self, trainable: Sequence[np.ndarray], num_classes: int) -> Any:
        return list(map(np.zeros_like, trainable))

    def announce(self, tally: Any) -> Any:
        return ()

    def entry(self, trained: Trained, old_memory: Any) -> Any:
        return tf.sign(tf.reduce_sum(trained.histogram))

    def add(self, tally: Any, total: Any, update: list[tf.Tensor]) -> tuple[Any, Any]:
        drift = [h - total / self.num_clients * mean for h, mean in zip(tally, update)]
        return drift, list(map(tf.subtract, update, drift))
