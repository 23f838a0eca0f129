"""An algorithm as a choice of parts."""

import dataclasses
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff import aggregators
from fedimp_tff.errors import InputError
from fedimp_tff.learning.client_rules import ClientRule
from fedimp_tff.learning.tallies import Tally


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm:
    """A federated algorithm. The defaults make FedAvg, and `a + b` mixes two.

    Attributes:
      client: What a client does.
      weighting: How the clients' updates are weighed.
      server: What the server does with their mean. By default it applies it as it is.
      tally: What else the server sums and keeps, for the other parts to read.
    """

    client: ClientRule = dataclasses.field(default_factory=ClientRule)
    weighting: aggregators.Weighting = dataclasses.field(
        default_factory=aggregators.SizeWeighting
    )
    server: tff.learning.optimizers.Optimizer | None = None
    tally: Tally = dataclasses.field(default_factory=Tally)

    def __add__(self, other: "Algorithm") -> "Algorithm":
        """The parts in which either differs from FedAvg."""
        mine, theirs = self._own_parts(), other._own_parts()
        if both := sorted(mine.keys() & theirs.keys()):
            raise InputError(
                f"These algorithms can't be mixed: each has its own {both[0]} part."
            )
        return Algorithm(**mine, **theirs)

    def check_fit_for_privacy(self, name: str = "This algorithm") -> None:
        """Refuses parts that would get around a secure or private mean."""
        mean = self.weighting.inner_factory
        if not hides_clients(mean):
            return
        remembers = type(self.client).initial_memory is not ClientRule.initial_memory
        if self.weighting.compares_clients:
            cause = "compares individual clients"
        elif remembers or tf.nest.flatten(self.weighting.initial_memory()):
            cause = "keeps values for each client"
        elif is_noised(mean) and type(self.tally) is not Tally:
            raise InputError(
                f"{name} sums more than its updates, with no noise, so it can't be "
                "used with differential privacy."
            )
        else:
            return
        raise InputError(
            f"{name} {cause}, so it can't be used with secure aggregation or "
            "differential privacy."
        )

    def _own_parts(self) -> dict[str, Any]:
        plain = {
            "client": type(self.client) is ClientRule,
            "weighting": type(self.weighting) is aggregators.SizeWeighting
            and type(self.weighting.inner_factory) is tff.aggregators.MeanFactory,
            "server": self.server is None,
            "tally": type(self.tally) is Tally,
        }
        return {name: getattr(self, name) for name in plain if not plain[name]}


def is_noised(mean: tff.aggregators.WeightedAggregationFactory) -> bool:
    return isinstance(mean, aggregators.PrivateMeanFactory)


def hides_clients(mean: tff.aggregators.WeightedAggregationFactory) -> bool:
    return is_noised(mean) or isinstance(mean, aggregators.SecureMeanFactory)
