"""What the server learns from plain sums, and tells the clients in later rounds."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fedimp_tff.learning.local_training import Trained


@dataclasses.dataclass(frozen=True)
class Tally:
    """Keeps nothing. A subclass's sum goes up with the updates, in the same exchange.

    Under secure aggregation it is a secure sum, which clips an entry's numbers to the
    public bound on a client's size.
    """

    def initial(self, trainable: Sequence[np.ndarray], num_classes: int) -> Any:
        """The NumPy structure that the server starts with."""
        return ()

    def announce(self, tally: Any) -> Any:
        """What goes to the clients with the model."""
        return tally

    def entry(self, trained: Trained, old_memory: Any) -> Any:
        """One client's part of the sum."""
        return ()

    def add(self, tally: Any, total: Any, update: list[tf.Tensor]) -> tuple[Any, Any]:
        """The new tally, and the update that goes on to the server's optimizer."""
        return tally, update
