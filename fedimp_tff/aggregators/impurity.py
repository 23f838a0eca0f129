"""How mixed a client's labels are: 0 for a single class, 1 for all classes equally.

Each measure takes the shares q of all C classes of the task, which sum to 1.
"""

from collections.abc import Callable

import tensorflow as tf

Impurity = Callable[[tf.Tensor], tf.Tensor]


def entropy(shares: tf.Tensor) -> tf.Tensor:
    """Equation 5: S = −Σ q·log_C q, with 0·log 0 = 0."""
    nats = tf.reduce_sum(-tf.math.xlogy(shares, shares))
    return nats / tf.math.log(_num_classes(shares))


def gini(shares: tf.Tensor) -> tf.Tensor:
    """(1 − Σq²) / (1 − 1/C)."""
    return (1 - tf.reduce_sum(shares**2)) / (1 - 1 / _num_classes(shares))


def inverse_simpson(shares: tf.Tensor) -> tf.Tensor:
    """(1/Σq² − 1) / (C − 1)."""
    return (1 / tf.reduce_sum(shares**2) - 1) / (_num_classes(shares) - 1)


def of_histogram(histogram: tf.Tensor, measure: Impurity = entropy) -> tf.Tensor:
    """`measure` of a client's label counts, held to [0, 1]; 0 if there are none."""
    examples = tf.reduce_sum(histogram)
    value = tf.cast(measure(histogram / examples), histogram.dtype)
    return tf.where(examples > 0, tf.clip_by_value(value, 0, 1), 0)


def _num_classes(shares: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.size(shares), shares.dtype)
