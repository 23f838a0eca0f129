"""How client updates are weighed, as `tff.aggregators` factories."""

from fedimp_tff.aggregators import impurity
from fedimp_tff.aggregators.angle import AngleWeighting
from fedimp_tff.aggregators.entropy_softmax import EntropySoftmaxFactory
from fedimp_tff.aggregators.private import PrivateMeanFactory
from fedimp_tff.aggregators.secure import SecureMeanFactory
from fedimp_tff.aggregators.size import SizeWeighting
from fedimp_tff.aggregators.weighting import Client, Weighting

__all__ = [
    "AngleWeighting",
    "Client",
    "EntropySoftmaxFactory",
    "PrivateMeanFactory",
    "SecureMeanFactory",
    "SizeWeighting",
    "Weighting",
    "impurity",
]
