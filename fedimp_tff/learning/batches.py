"""Reads inputs and labels from the batch formats that TFF's users have."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf


def inputs_and_labels(batch: Any) -> tuple[Any, Any]:
    """From an `(x, y)` pair, or from a dict or named tuple with `x` and `y`."""
    fields = _fields(batch)
    if {"x", "y"} <= fields.keys():
        return fields["x"], fields["y"]
    if isinstance(batch, tuple | list) and len(batch) == 2:
        return batch[0], batch[1]
    raise TypeError(f"A batch must be (x, y) or have the keys x and y, got {batch}.")


def client_id(batch: Any) -> tf.Tensor | None:
    """The integer scalar under the key `client`, if the batch has one."""
    client = _fields(batch).get("client")
    return None if client is None else tf.cast(client, tf.int64)


def one_hot(labels: tf.Tensor, num_classes: int) -> tf.Tensor:
    """Sparse or one-hot labels as rows of `float32[num_classes]`."""
    if _is_one_hot(labels, num_classes):
        return tf.reshape(tf.cast(labels, tf.float32), [-1, num_classes])
    return tf.one_hot(tf.reshape(tf.cast(labels, tf.int32), [-1]), num_classes)


def count_labels(labels: tf.Tensor, num_classes: int) -> tf.Tensor:
    """How often each class occurs in a batch. Fails on a label that is no class."""
    if _is_one_hot(labels, num_classes):
        rows = one_hot(labels, num_classes)
        valid = (rows >= 0) & (tf.abs(tf.reduce_sum(rows, 1, keepdims=True) - 1) < 1e-3)
        counts = tf.reduce_sum(rows, 0)
    else:
        classes = tf.clip_by_value(tf.cast(labels, tf.int32), 0, num_classes - 1)
        valid = tf.equal(tf.cast(classes, labels.dtype), labels)
        ones = tf.ones_like(classes, tf.float32)
        counts = tf.math.unsorted_segment_sum(ones, classes, num_classes)
    message = f"Labels must be one-hot, or whole numbers from 0 to {num_classes - 1}."
    check = tf.raw_ops.Assert(condition=tf.reduce_all(valid), data=[message])
    with tf.control_dependencies([check]):
        return tf.identity(counts)


def histogram(
    dataset: tf.data.Dataset,
    num_classes: int,
    labels_fn: Callable[[Any], tf.Tensor] | None = None,
) -> tf.Tensor:
    """`count_labels` over a whole dataset."""

    def add(counts: tf.Tensor, batch: Any) -> tf.Tensor:
        labels = labels_fn(batch) if labels_fn else inputs_and_labels(batch)[1]
        return counts + count_labels(labels, num_classes)

    return tf.function(lambda: reduce(dataset, tf.zeros([num_classes]), add))()


def reduce(dataset: tf.data.Dataset, total: Any, add: Callable[[Any, Any], Any]) -> Any:
    """`dataset.reduce` for use in a `tf.function`, without its cost for each call."""
    # Even an iterator costs as much as a few small steps.
    if tf.equal(dataset.cardinality(), 1):  # In a TFF graph, == compares identity.
        total = add(total, dataset.get_single_element())
    else:
        for batch in iter(dataset):
            total = add(total, batch)
    return total


def _fields(batch: Any) -> Mapping[str, Any]:
    if isinstance(batch, Mapping):
        return batch
    return batch._asdict() if hasattr(batch, "_asdict") else {}


def _is_one_hot(labels: tf.Tensor, num_classes: int) -> bool:
    return labels.shape.rank > 1 and labels.shape[-1] == num_classes
