"""Sources become arrays, partitioners pick rows, and `pipelines` feeds them to TFF.

Only `pipelines` and `catalog` import TensorFlow, so bad data is refused at once.
"""

from fedimp_tff.data import partitioners
from fedimp_tff.data.dataset import Dataset, Examples, Options
from fedimp_tff.data.loading import load

__all__ = ["Dataset", "Examples", "Options", "load", "partitioners"]
