"""FedImp on TensorFlow Federated. Subpackages load on first use."""

import importlib
from types import ModuleType

from fedimp_tff.environment import configure_tensorflow

__all__ = ["configure_tensorflow"]
__version__ = "0.1.0"

_SUBPACKAGES = {
    "aggregators",
    "data",
    "experiments",
    "learning",
    "models",
    "reports",
    "runtime",
}


def __getattr__(name: str) -> ModuleType:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
