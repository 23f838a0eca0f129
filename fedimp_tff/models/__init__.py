"""The paper's Keras models, and fast, repeatable copies of any Keras model."""

from fedimp_tff.models.paper import cnn2, cnn4, mlp
from fedimp_tff.models.replica import Replica

__all__ = ["Replica", "cnn2", "cnn4", "mlp"]
