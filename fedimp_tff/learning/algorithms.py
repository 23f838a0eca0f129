"""Named algorithms: each is a choice of three parts."""

import dataclasses

import tensorflow_federated as tff

from fedimp_tff import aggregators
from fedimp_tff.errors import InputError
from fedimp_tff.learning import client_rules


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm:
    """A federated algorithm. The defaults make FedAvg.

    Attributes:
      client: What a client does.
      weighting: How the clients' updates are weighed.
      server: What the server does with their mean. By default it applies it as it is.
    """

    client: client_rules.ClientRule = dataclasses.field(
        default_factory=client_rules.ClientRule
    )
    weighting: aggregators.Weighting = dataclasses.field(
        default_factory=aggregators.SizeWeighting
    )
    server: tff.learning.optimizers.Optimizer | None = None

    def check_fit_for_privacy(self, name: str = "This algorithm") -> None:
        """Refuses an algorithm that would get around a secure or private mean."""
        if type(self.weighting).weigh is not aggregators.Weighting.weigh:
            raise InputError(
                f"{name} needs more from its clients than one weighted mean, so it "
                "can't be used with secure aggregation or differential privacy."
            )


def fedavg() -> Algorithm:
    """McMahan et al., 2017."""
    return Algorithm()


def fedimp(
    *,
    temperature: float = 0.7,
    impurity: aggregators.impurity.Impurity = aggregators.impurity.entropy,
) -> Algorithm:
    """The paper's Algorithm 1."""
    weighting = aggregators.EntropySoftmaxFactory(temperature, impurity=impurity)
    return Algorithm(weighting=weighting)


def fedprox(*, proximal_strength: float = 0.1) -> Algorithm:
    """Li et al., 2020."""
    return Algorithm(client=client_rules.Proximal(proximal_strength))


def fedadp(*, angle_steepness: float = 5.0) -> Algorithm:
    """Wu and Wang, 2021."""
    return Algorithm(weighting=aggregators.AngleWeighting(angle_steepness))
