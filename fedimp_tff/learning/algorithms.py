"""Named algorithms: each is a choice of parts, whose files give the formulas."""

from collections.abc import Sequence

import tensorflow_federated as tff

from fedimp_tff import aggregators
from fedimp_tff.learning import feddyn as dynamic
from fedimp_tff.learning import plus
from fedimp_tff.learning import scaffold as controls
from fedimp_tff.learning.client_rules import ClientRule, Proximal
from fedimp_tff.learning.nesterov import Nesterov
from fedimp_tff.learning.parts import Algorithm
from fedimp_tff.learning.smoothing import Smoothed
from fedimp_tff.learning.whitening import Whitened

# Reddi et al.'s β₁, β₂ and adaptivity.
_ADAPTIVE = {"beta_1": 0.9, "beta_2": 0.99, "epsilon": 1e-3}


def fedavg() -> Algorithm:
    """McMahan et al., 2017, arXiv:1602.05629."""
    return Algorithm()


def fedimp(
    *,
    temperature: float = 0.7,
    impurity: aggregators.impurity.Impurity = aggregators.impurity.entropy,
) -> Algorithm:
    """The paper's Algorithm 1, arXiv:2608.14654."""
    weighting = aggregators.EntropySoftmaxFactory(temperature, impurity=impurity)
    return Algorithm(weighting=weighting)


def fedimp_plus(
    *,
    momentum: float = 0.8,
    momentum_decay: float = 0.99,
    server_learning_rate: float = 1.0,
    whiten: bool = True,
    shrinkage: float = 0.4,
    lag: float = 0.125,
    adjust_logits: bool = True,
    adapt_temperature: bool = True,
    cover_classes: bool = True,
    class_shares: Sequence[float] | None = None,
) -> Algorithm:
    """This package's own recipe, for far fewer rounds at about the same traffic."""
    adjusted = plus.AdjustedLogits(
        class_shares=class_shares, cover_classes=cover_classes
    )
    server = Nesterov(
        learning_rate=server_learning_rate,
        momentum=momentum,
        momentum_decay=momentum_decay,
    )
    return Algorithm(
        client=adjusted if adjust_logits else ClientRule(),
        weighting=plus.CoverageWeighting(cover_classes=cover_classes),
        server=Smoothed(Whitened(server, shrinkage) if whiten else server, lag),
        tally=plus.CensusTally() if adapt_temperature else plus.CensusTally(gain=0),
    )


def fedprox(*, proximal_strength: float = 0.1) -> Algorithm:
    """Li et al., 2020, arXiv:1812.06127."""
    return Algorithm(client=Proximal(proximal_strength))


def fedadp(*, angle_steepness: float = 5.0) -> Algorithm:
    """Wu and Wang, 2021, arXiv:2012.00661."""
    return Algorithm(weighting=aggregators.AngleWeighting(angle_steepness))


def fedavgm(*, momentum: float = 0.8, server_learning_rate: float = 1.0) -> Algorithm:
    """Hsu et al., 2019, arXiv:1909.06335."""
    server = Nesterov(learning_rate=server_learning_rate, momentum=momentum)
    return Algorithm(server=server)


def ida() -> Algorithm:
    """Yeganeh et al., 2020, arXiv:2008.07665."""
    return Algorithm(weighting=aggregators.InverseDistanceWeighting())


def feddyn(
    *, num_clients: int, mean_examples: float, dynamic_strength: float = 0.01
) -> Algorithm:
    """Acar et al., 2021, arXiv:2111.04263."""
    rule = dynamic.Regularized(strength=dynamic_strength, mean_examples=mean_examples)
    return Algorithm(
        client=rule,
        weighting=aggregators.EqualWeighting(),
        tally=dynamic.MeanDrift(num_clients),
    )


def feddisco(*, penalty: float = 0.5, offset: float = 0.1) -> Algorithm:
    """Ye et al., 2023, arXiv:2305.19229."""
    return Algorithm(weighting=aggregators.DiscrepancyWeighting(penalty, offset))


def scaffold(*, num_clients: int) -> Algorithm:
    """Karimireddy et al., 2020, arXiv:1910.06378."""
    return Algorithm(
        client=controls.Controlled(), tally=controls.MeanControl(num_clients)
    )


def fedadam(*, server_learning_rate: float = 0.03) -> Algorithm:
    """Reddi et al., 2020, arXiv:2003.00295."""
    adam = tff.learning.optimizers.build_adam(float(server_learning_rate), **_ADAPTIVE)
    return Algorithm(server=adam)


def fedyogi(*, server_learning_rate: float = 0.03) -> Algorithm:
    """Reddi et al., 2020, arXiv:2003.00295."""
    yogi = tff.learning.optimizers.build_yogi(float(server_learning_rate), **_ADAPTIVE)
    return Algorithm(server=yogi)
