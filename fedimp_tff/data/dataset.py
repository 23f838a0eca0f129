from typing import NamedTuple
import numpy as np
class Examples(NamedTuple):
    x: np.ndarray
    y: np.ndarray
