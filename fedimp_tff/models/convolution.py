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
        count = images.shape[0]
        parts = self.parts if count is None else min(self.parts, count)
        if parts < 2:
            return self.operation(images)
        if count is not None:
            return self._in_parts(images, count, parts)
        # No part may be empty, or oneDNN gives its outputs the wrong shape.
        count = tf.shape(images)[0]
        enough = tf.maximum(count, parts)
        padded = tf.pad(images, [(0, enough - count), (0, 0), (0, 0), (0, 0)])
        padded.set_shape(images.shape)
        outputs = self._in_parts(padded, enough, parts)
        return tf.slice(outputs, [0] * 4, [count, *outputs.shape[1:]])

    def _in_parts(
        self, images: tf.Tensor, count: int | tf.Tensor, parts: int
    ) -> tf.Tensor:
        pieces = tf.split(images, (count + np.arange(parts, dtype=np.int32)) // parts)
        for piece in pieces:
            piece.set_shape([None, *images.shape[1:]])
        return tf.concat(list(map(self.operation, pieces)), 0)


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
