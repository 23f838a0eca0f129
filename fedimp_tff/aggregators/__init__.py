"""How client updates are weighed, as `tff.aggregators` factories."""

from fedimp_tff.aggregators import impurity
from fedimp_tff.aggregators.angle import AngleWeighting
from fedimp_tff.aggregators.discrepancy import DiscrepancyWeighting
from fedimp_tff.aggregators.entropy_softmax import EntropySoftmaxFactory
from fedimp_tff.aggregators.inverse_distance import InverseDistanceWeighting
from fedimp_tff.aggregators.private import PrivateMeanFactory
from fedimp_tff.aggregators.secure import SecureMeanFactory
from fedimp_tff.aggregators.size import EqualWeighting, SizeWeighting
from fedimp_tff.aggregators.weighting import Client, Weighting

__all__ = [
    "AngleWeighting",
    "Client",
    "DiscrepancyWeighting",
    "EntropySoftmaxFactory",
    "EqualWeighting",
    "InverseDistanceWeighting",
    "PrivateMeanFactory",
    "SecureMeanFactory",
    "SizeWeighting",
    "Weighting",
    "impurity",
]
