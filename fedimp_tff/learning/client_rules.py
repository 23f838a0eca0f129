"""What a client does differently from plain SGD."""

import dataclasses
from typing import Any

import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class ClientRule:
    """Plain SGD on the mean cross-entropy. Subclasses add to the gradient."""

    def pull(self) -> Any:
        """The a of a term a·(x − w), which pulls the local model x to the global w."""
        return None


@dataclasses.dataclass(frozen=True)
class Proximal(ClientRule):
    """FedProx (Li et al., 2020): the gradient gains μ·(x − w).

    Attributes:
      strength: μ. Zero gives plain SGD.
    """

    strength: float = 0.1

    def __post_init__(self) -> None:
        if not self.strength >= 0:
            raise ValueError(f"strength must be at least 0, got {self.strength}.")

    def pull(self) -> tf.Tensor | float | None:
        return self.strength or None
