"""Runs a model over many examples, for central evaluation."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from fedimp_tff.models.replica import Replica

# A batch holds about this many input numbers: few enough for a core's cache.
_CPU_BATCH_NUMBERS, _GPU_BATCH_NUMBERS = 150_000, 3_000_000
_BLOCK_BATCHES = 32


class Predictor:
    """The logits of `model`'s architecture, for any weights, on several threads.

    Args:
      model: A built Keras classifier.
      sample: Stored inputs, for their number, shape and dtype.
      preprocess: Turns a batch of those into the model's inputs.
      threads: How many batches run at once.
    """

    def __init__(
        self,
        model: tf.keras.Model,
        sample: np.ndarray,
        preprocess: Callable[[tf.Tensor], tf.Tensor],
        threads: int,
    ) -> None:
        on_gpu = bool(tf.config.get_visible_devices("GPU"))
        numbers = _GPU_BATCH_NUMBERS if on_gpu else _CPU_BATCH_NUMBERS
        batch_size = int(np.clip(numbers // sample[0].size // 16 * 16, 16, 4096))
        batch_size = min(batch_size, len(sample))
        self._batch_size, self._threads = batch_size, threads
        shape = [None, *sample.shape[1:]]
        self._replica = Replica(model, batch_size, tf.TensorSpec(shape))
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="evaluation")

        @tf.function(input_signature=[tf.TensorSpec(shape, sample.dtype)])
        def logits(block: tf.Tensor) -> tf.Tensor:
            self._replica.refresh()
            # Fast layers do best on a static shape, so the last batch is filled up.
            count = tf.shape(block)[0]
            rows = tf.range(count + -count % batch_size)
            results = tf.map_fn(
                lambda own: self._replica.logits(preprocess(tf.gather(block, own))),
                tf.reshape(tf.minimum(rows, count - 1), [-1, batch_size]),
                parallel_iterations=1,
                fn_output_signature=tf.float32,
            )
            return tf.reshape(results, [tf.size(rows), -1])[:count]

        self._logits = logits.get_concrete_function()

    def __call__(self, weights: Any, inputs: np.ndarray) -> np.ndarray:
        """The logits for `inputs`, with `weights.trainable` and `.non_trainable`."""
        self._replica.assign(weights.trainable, weights.non_trainable)
        results = self._pool.map(lambda b: self._logits(b).numpy(), self._cut(inputs))
        return np.concatenate(list(results))

    def _cut(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Blocks of whole batches, as many for each thread, so that all end at once."""
        firsts = np.arange(0, len(inputs), self._batch_size)
        each = math.ceil(len(firsts) / (self._threads * _BLOCK_BATCHES))
        blocks = np.array_split(firsts, min(len(firsts), each * self._threads))
        return np.split(inputs, [block[0] for block in blocks[1:]])
