"""The shape of a convolution with stride 1, and what its methods have in common."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

Operation = Callable[[tf.Tensor], tf.Tensor]

# About as many numbers as a core's caches hold beside those of the next operation.
_PART_SIZE = 500_000
_MAX_PARTS = 16


class Axis(NamedTuple):
    """One spatial axis."""

    size: int
    kernel: int
    same_padding: bool

    @property
    def outputs(self) -> int:
        return self.size if self.same_padding else self.size - self.kernel + 1

    @property
    def padding(self) -> tuple[int, int]:
        return (
            ((self.kernel - 1) // 2, self.kernel // 2) if self.same_padding else (0, 0)
        )


class Convolution(NamedTuple):
    """All that the choice of a method depends on. `batch` is only the usual size."""

    rows: Axis
    columns: Axis
    channels: int
    filters: int
    batch: int

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.rows, self.columns

    @property
    def taps(self) -> int:
        return self.rows.kernel * self.columns.kernel

    @property
    def pixels(self) -> int:
        """How many an example has in the output."""
        return self.rows.outputs * self.columns.outputs


class Plan(NamedTuple):
    """How to convolve any batch: by `operation`, on each of `parts` parts in turn."""

    operation: Operation
    parts: int = 1

    def run(self, images: tf.Tensor) -> tf.Tensor:
        """A batch whose size is not known yet goes as a whole."""
        count = images.shape[0]
        if count is None or (parts := min(self.parts, count)) < 2:
            return self.operation(images)
        sizes = [(count + part) // parts for part in range(parts)]
        return tf.concat(list(map(self.operation, tf.split(images, sizes))), 0)


def count_parts(batch: int, *, example_size: int, kernel_size: int) -> int:
    """Into how many parts to cut a batch, so that each stays in the cache.

    Args:
      batch: The usual number of examples.
      example_size: An example's numbers in the largest intermediate result.
      kernel_size: The numbers that each part reads anew, and has a gradient for.
    """
    wanted = batch * example_size / max(_PART_SIZE, 1.5 * kernel_size)
    return min(math.ceil(wanted), batch, _MAX_PARTS)


def multiply(matrix: np.ndarray, x: tf.Tensor) -> tf.Tensor:
    """`matrix` times `x`, whose leading axes have one entry for each of its columns."""
    return tf.matmul(
        tf.constant(matrix, tf.float32), tf.reshape(x, [matrix.shape[1], -1])
    )
