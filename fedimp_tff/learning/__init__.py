"""Federated learning processes, composed from shared parts."""

from fedimp_tff.learning import algorithms
from fedimp_tff.learning.client_rules import Adjustment, ClientRule, Proximal, Situation
from fedimp_tff.learning.fed_imp import build_weighted_fed_imp, with_label_histogram
from fedimp_tff.learning.nesterov import Nesterov
from fedimp_tff.learning.parts import Algorithm
from fedimp_tff.learning.process import ProcessWithMemory, ServerState, build_process
from fedimp_tff.learning.smoothing import Smoothed
from fedimp_tff.learning.tallies import Tally
from fedimp_tff.learning.whitening import Whitened

__all__ = [
    "Adjustment",
    "Algorithm",
    "ClientRule",
    "Nesterov",
    "ProcessWithMemory",
    "Proximal",
    "ServerState",
    "Situation",
    "Smoothed",
    "Tally",
    "Whitened",
    "algorithms",
    "build_process",
    "build_weighted_fed_imp",
    "with_label_histogram",
]
