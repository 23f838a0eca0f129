"""`tf.data` client datasets, and the paper's normalisation and augmentation."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff.data.dataset import Examples

_PADDING = 4


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Turns a batch of stored inputs into a model's.

    Bytes are scaled to [−1, 1], and other numbers stay as they are.

    Attributes:
      augment: Whether images with a seed are first padded with 4 black pixels, cropped
        at random to their old size, and mirrored half of the time.
    """

    augment: bool = False

    def __call__(self, inputs: tf.Tensor, seed: tf.Tensor | None = None) -> tf.Tensor:
        if self.augment and seed is not None:
            inputs = _crop_and_flip(inputs, seed)
        if inputs.dtype == tf.uint8:
            return tf.cast(inputs, tf.float32) * (1 / 127.5) - 1
        return inputs


def client_dataset(examples: Examples, client: int) -> tf.data.Dataset:
    """A client's examples as one element, for `build_process` to shuffle and cut.

    It serves for every round, and reaches a GPU in one copy.
    """
    element = collections.OrderedDict(
        x=examples.x, y=examples.y.astype(np.int32), client=np.int64(client)
    )
    with tf.device("/CPU:0"):
        dataset = tf.data.Dataset.from_tensors(element)
    # Starting an iterator would cost more than a small client's training.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)


def element_spec(examples: Examples) -> Any:
    """The type of any `client_dataset` of such examples."""
    return collections.OrderedDict(
        x=tf.TensorSpec([None, *examples.x.shape[1:]], examples.x.dtype),
        y=tf.TensorSpec([None], tf.int32),
        client=tf.TensorSpec([], tf.int64),
    )


def to_client_data(
    examples: Examples,
    partition: Sequence[np.ndarray],
    *,
    batch_size: int = 100,
    augment: bool = False,
    seed: int = 0,
) -> tff.simulation.datasets.ClientData:
    """A partition as ordinary `(x, y)` batches, shuffled and ready for a model.

    Client ids are "0", "1", and so on. For a new order and new crops in each round,
    pass the round number as `seed`.
    """
    preprocessing = Preprocessing(augment)
    with tf.device("/CPU:0"):
        x, y = tf.constant(examples.x), tf.constant(examples.y, tf.int32)
        rows = tf.constant(np.concatenate(partition), tf.int64)
        ends = tf.constant(np.cumsum([0, *map(len, partition)]))

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def dataset_fn(client_id: tf.Tensor) -> tf.data.Dataset:
        client = tf.strings.to_number(client_id, tf.int64)
        key = tf.random.experimental.stateless_fold_in([np.int64(seed), 0], client)
        own = rows[ends[client] : ends[client + 1]]
        own = tf.random.experimental.stateless_shuffle(own, key)
        dataset = tf.data.Dataset.from_tensor_slices(
            (tf.gather(x, own), tf.gather(y, own))
        )
        return (
            dataset.batch(batch_size)
            .enumerate(1)
            .map(lambda step, batch: (preprocessing(batch[0], key + step), batch[1]))
        )

    ids = [str(client) for client in range(len(partition))]
    return tff.simulation.datasets.ClientData.from_clients_and_tf_fn(ids, dataset_fn)


def _crop_and_flip(images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    count, (height, width, channels) = tf.shape(images)[0], images.shape[1:]
    span = 2 * _PADDING + 1
    draws = tf.random.stateless_uniform([count, 1], seed, 0, 2 * span**2, tf.int32)
    top, left, flip = draws % span, draws // span % span, draws // span**2
    rows = top - _PADDING + tf.range(height)
    columns = left - _PADDING + tf.abs(flip * (width - 1) - tf.range(width))

    # One gather of whole pixels does it all. Those outside read a black one at the end.
    pixels = tf.pad(tf.reshape(images, [-1, channels]), [[0, 1], [0, 0]])
    black = count * height * width
    first = (tf.range(count)[:, None] * height + rows) * width
    first = tf.where((rows >= 0) & (rows < height), first, black)
    columns = tf.where((columns >= 0) & (columns < width), columns, black)
    return tf.gather(pixels, tf.minimum(first[:, :, None] + columns[:, None, :], black))
