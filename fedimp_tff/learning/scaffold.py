"""SCAFFOLD's control variates (Karimireddy et al., 2020, arXiv:1910.06378)."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fedimp_tff.learning.client_rules import Adjustment, ClientRule, Situation
from fedimp_tff.learning.local_training import Trained
from fedimp_tff.learning.tallies import Tally


class Controlled(ClientRule):
    """The gradient gains c − cᵢ. After K steps, cᵢ becomes cᵢ − c + (w − x)/(K·η)."""

    def initial_memory(self, trainable: Sequence[np.ndarray]) -> Any:
        return list(map(np.zeros_like, trainable))

    def adjust(self, situation: Situation) -> Adjustment:
        return Adjustment(
            correction=list(map(tf.subtract, situation.tally, situation.memory))
        )

    def remember(self, situation: Situation, update: Any, span: tf.Tensor) -> Any:
        parts = zip(situation.memory, situation.tally, update)
        return [own - mean + moved / span for own, mean, moved in parts]


@dataclasses.dataclass(frozen=True)
class MeanControl(Tally):
    """c, the mean of cᵢ over all `num_clients` clients, kept up by summing changes."""

    num_clients: int

    def initial(self, trainable: Sequence[np.ndarray], num_classes: int) -> Any:
        return list(map(np.zeros_like, trainable))

    def entry(self, trained: Trained, old_memory: Any) -> Any:
        return list(map(tf.subtract, trained.memory, old_memory))

    def add(self, tally: Any, total: Any, update: list[tf.Tensor]) -> tuple[Any, Any]:
        return [
            c + change / self.num_clients for c, change in zip(tally, total)
        ], update
