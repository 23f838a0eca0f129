"""Federated learning processes, composed from shared parts."""

from fedimp_tff.learning import algorithms
from fedimp_tff.learning.algorithms import Algorithm
from fedimp_tff.learning.client_rules import ClientRule, Proximal
from fedimp_tff.learning.fed_imp import build_weighted_fed_imp, with_label_histogram
from fedimp_tff.learning.process import ProcessWithMemory, ServerState, build_process

__all__ = [
    "Algorithm",
    "ClientRule",
    "ProcessWithMemory",
    "Proximal",
    "ServerState",
    "algorithms",
    "build_process",
    "build_weighted_fed_imp",
    "with_label_histogram",
]
