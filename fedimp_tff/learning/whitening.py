"""Evens out each layer's update at the server, which costs no traffic."""

import dataclasses
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

# Directions with less than this share of the typical strength are mostly noise.
_FLOOR = 0.1
_MAX_GAIN = 2.0
# The time goes with the cube of a matrix's shorter side.
_MAX_SIDE = 1024


@dataclasses.dataclass(frozen=True)
class Whitened(tff.learning.optimizers.Optimizer):
    """Gives `inner` each update matrix with its singular values evened out.

    A few directions make up most of a layer's update, and they limit the step. So each
    singular value s becomes s/(s + 0.1·rms(s)). The matrix is then scaled to twice its
    old norm, or less if its largest singular value would grow. Vectors pass unchanged.

    Attributes:
      inner: The optimizer that takes the step.
      shrinkage: A pull of each weight matrix towards 0, as a share of its update's
        norm. Without it, the faster steps overfit.
    """

    inner: tff.learning.optimizers.Optimizer
    shrinkage: float = 0.4

    def initialize(self, specs: Any) -> Any:
        return self.inner.initialize(specs)

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        def reshape(weight: tf.Tensor, update: tf.Tensor) -> tf.Tensor:
            if update.shape.rank < 2:
                return update
            matrix = _whiten(tf.reshape(update, [-1, update.shape[-1]]))
            pull = tf.math.divide_no_nan(tf.norm(matrix), tf.norm(weight))
            return tf.reshape(matrix, update.shape) + self.shrinkage * pull * weight

        updates = tf.nest.map_structure(reshape, weights, gradients)
        return self.inner.next(state, weights, updates)


def _whiten(matrix: tf.Tensor) -> tf.Tensor:
    rows, columns = matrix.shape
    if rows < columns:
        return tf.transpose(_whiten(tf.transpose(matrix)))
    if columns > _MAX_SIDE:
        return matrix
    unit = tf.math.divide_no_nan(matrix, tf.norm(matrix))
    gram = tf.matmul(unit, unit, transpose_a=True)
    squares, directions = tf.linalg.eigh(tf.where(tf.math.is_finite(gram), gram, 0))
    old = tf.sqrt(tf.nn.relu(squares))
    factors = 1 / (
        old + _FLOOR * columns**-0.5
    )  # Their root mean square is 1/√columns.
    factors *= tf.minimum(
        tf.math.divide_no_nan(tf.cast(_MAX_GAIN, old.dtype), tf.norm(old * factors)),
        1 / factors[-1],
    )
    return matrix @ tf.matmul(directions * factors, directions, transpose_b=True)
