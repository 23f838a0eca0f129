"""The shape of a convolution with stride 1, and what it costs done directly."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf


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
    def direct_cost(self) -> float:
        """Multiplications; the other methods estimate their time in the same unit."""
        pixels = self.rows.outputs * self.columns.outputs
        return self.batch * pixels * self.taps * self.channels * self.filters


def multiply(matrix: np.ndarray, x: tf.Tensor) -> tf.Tensor:
    """`matrix` times `x`, whose leading axes have one entry for each of its columns."""
    return tf.matmul(
        tf.constant(matrix, tf.float32), tf.reshape(x, [matrix.shape[1], -1])
    )


def multiply_each(matrix: np.ndarray, x: tf.Tensor, count: int) -> tf.Tensor:
    """`multiply` for each of the `count` parts of `x` along its leading axis."""
    # Broadcasting would add a sum, and so a copy, to the gradient.
    copies = tf.constant(np.tile(matrix, (count, 1, 1)), tf.float32)
    return tf.matmul(copies, tf.reshape(x, [count, matrix.shape[1], -1]))
