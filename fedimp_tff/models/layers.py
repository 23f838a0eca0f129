"""Stand-ins for Keras layers, with the same weights and the same results."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import tensorflow as tf
from tensorflow.keras import layers

from fedimp_tff.models import fourier, winograd
from fedimp_tff.models.convolution import Axis, Convolution

# The estimate is rough, so a layer changes method only for a clear gain.
_LEAST_SPEED_UP = 1.25


class KeyedDropout(layers.Dropout):
    """Dropout whose mask is a function of `next_seed()`, and of no hidden state."""

    def __init__(self, next_seed: Callable[[], tf.Tensor], **config: Any) -> None:
        super().__init__(**config)
        self._next_seed = next_seed

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        seed = self._next_seed() if training else None
        if seed is None or not self.rate:
            return inputs
        shape = self.noise_shape and [
            tf.shape(inputs)[axis] if size is None else size
            for axis, size in enumerate(self.noise_shape)
        ]
        return tf.nn.experimental.stateless_dropout(
            inputs, self.rate, seed, noise_shape=shape
        )


class FastConv2D(layers.Conv2D):
    """A `Conv2D` for CPUs, which may take over the max pooling that follows it.

    It convolves by `fourier` or `winograd` where that is faster. It pools before it
    adds the bias and applies ReLU, which gives the same result on fewer numbers.

    Args:
      batch_size: The batch size to choose the method for. Any size works.
      pooling: The pooling layer to take over, if any.
      **config: The configuration of a layer that this class `can_replace`.
    """

    def __init__(
        self, batch_size: int, pooling: layers.MaxPooling2D | None, **config: Any
    ) -> None:
        super().__init__(**config)
        self._batch_size = batch_size
        self._window = pooling and (pooling.pool_size, pooling.strides)

    @staticmethod
    def can_replace(layer: layers.Layer) -> bool:
        return (
            type(layer) is layers.Conv2D
            and layer.strides == layer.dilation_rate == (1, 1)
            and layer.groups == 1
            and layer.data_format == "channels_last"
            and layer.compute_dtype == "float32"
            and layer.activity_regularizer is None
        )

    @staticmethod
    def can_take_over(layer: layers.Conv2D, follower: layers.Layer) -> bool:
        activations = tf.keras.activations
        return (
            layer.activation in (activations.relu, activations.linear)
            and type(follower) is layers.MaxPooling2D
            and follower.padding == "valid"
            and follower.data_format == "channels_last"
        )

    def method(self, input_shape: tf.TensorShape) -> ModuleType | None:
        """The module whose `convolve` is clearly faster than TensorFlow's, if any."""
        if input_shape.rank != 4 or not input_shape[1:].is_fully_defined():
            return None
        shape = self._shape(input_shape)
        best = min(fourier, winograd, key=lambda method: method.cost(shape))
        return best if _LEAST_SPEED_UP * best.cost(shape) < shape.direct_cost else None

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if method := self.method(inputs.shape):
            shape = self._shape(inputs.shape)
            outputs = method.convolve(inputs, self.kernel, shape, self._pool)
        else:
            outputs = self._pool(self.convolution_op(inputs, self.kernel))
        if self.use_bias:
            outputs = tf.nn.bias_add(outputs, self.bias)
        return self.activation(outputs)

    def _pool(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.max_pool2d(x, *self._window, "VALID") if self._window else x

    def _shape(self, input_shape: tf.TensorShape) -> Convolution:
        rows, columns = (
            Axis(size, kernel, self.padding == "same")
            for size, kernel in zip(input_shape[1:3], self.kernel_size)
        )
        return Convolution(
            rows, columns, input_shape[3], self.filters, self._batch_size
        )
