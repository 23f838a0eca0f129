"""Stand-ins for Keras layers, with the same weights and the same results."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import tensorflow as tf
from tensorflow.keras import layers

from fedimp_tff.models import direct, fourier, winograd
from fedimp_tff.models.convolution import Axis, Convolution, Plan

# The estimate is rough, so a layer changes method only for a clear gain.
_LEAST_SPEED_UP = 1.25
# These treat each example on its own, so a batch may go through them in parts.
_PLAIN_ACTIVATIONS = (
    *vars(tf.keras.activations).values(),
    *(tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.elu, tf.nn.selu),
    *(tf.nn.gelu, tf.nn.silu, tf.nn.sigmoid, tf.nn.tanh),
)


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


class DeferredConv2D(layers.Conv2D):
    """Holds a convolution's weights, and leaves its work to the next `FastConv2D`."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs

    def convolve(self, images: tf.Tensor) -> tf.Tensor:
        return _finish(self, self.convolution_op(images, self.kernel))


class FastConv2D(layers.Conv2D):
    """A `Conv2D` for CPUs, which may take over the layers on either side of it.

    It convolves by `fourier` or `winograd` where that is faster. It pools before it
    adds the bias and applies ReLU, which gives the same result on fewer numbers. A
    large batch goes through all of this in parts, which stay in the cache.

    Args:
      batch_size: The batch size to choose the method for. Any size works.
      pooling: The pooling layer after it to take over, if any.
      deferred: The convolution before it to take over, if any.
      **config: The configuration of a layer that this class `can_replace`.
    """

    def __init__(
        self,
        batch_size: int,
        pooling: layers.MaxPooling2D | None = None,
        deferred: DeferredConv2D | None = None,
        **config: Any,
    ) -> None:
        super().__init__(**config)
        self.batch_size = batch_size
        self._window = pooling and (
            pooling.pool_size,
            pooling.strides,
            pooling.padding.upper(),
        )
        # Only its methods, or Keras would count its weights among this layer's.
        self._prepare = deferred.convolve if deferred else tf.convert_to_tensor
        self._prepared_shape = (
            deferred.compute_output_shape if deferred else tf.TensorShape
        )

    @staticmethod
    def can_replace(layer: layers.Layer) -> bool:
        return (
            type(layer) is layers.Conv2D
            and layer.strides == layer.dilation_rate == (1, 1)
            and layer.groups == 1
            and layer.data_format == "channels_last"
            and layer.compute_dtype == "float32"
            and layer.activity_regularizer is None
            and layer.activation in _PLAIN_ACTIVATIONS
        )

    @staticmethod
    def can_take_over(layer: layers.Conv2D, follower: layers.Layer) -> bool:
        activations = tf.keras.activations
        return (
            layer.activation in (activations.relu, tf.nn.relu, activations.linear)
            and type(follower) is layers.MaxPooling2D
            and follower.data_format == "channels_last"
        )

    def method(self, input_shape: tf.TensorShape) -> ModuleType | None:
        """The module with the fastest `plan`, if the images' size is known."""
        if input_shape.rank != 4 or not input_shape[1:].is_fully_defined():
            return None
        shape = self._shape(input_shape)
        best = min(fourier, winograd, key=lambda method: method.cost(shape))
        gains = _LEAST_SPEED_UP * best.cost(shape) < direct.cost(shape)
        return best if gains else direct

    def build(self, input_shape: tf.TensorShape) -> None:
        super().build(self._prepared_shape(input_shape))
        self.input_spec = None  # It describes the inputs once they are prepared.

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        convolve, parts = self._plan(self._prepared_shape(inputs.shape), self.kernel)
        whole = Plan(lambda x: _finish(self, convolve(self._prepare(x))), parts)
        return whole.run(inputs)

    def convolve_by(self, images: tf.Tensor, kernel: tf.Variable) -> tf.Tensor:
        """Stands in for `convolution_op` in a layer that keeps its own weights."""
        return self._plan(images.shape, kernel).run(images)

    def _plan(self, input_shape: tf.TensorShape, variable: tf.Variable) -> Plan:
        kernel = tf.convert_to_tensor(variable)
        if method := self.method(input_shape):
            pool = self._pool if self._window else None
            return method.plan(kernel, self._shape(input_shape), pool)
        return Plan(lambda images: self._pool(self.convolution_op(images, kernel)))

    def _pool(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.max_pool2d(x, *self._window) if self._window else x

    def _shape(self, input_shape: tf.TensorShape) -> Convolution:
        rows, columns = (
            Axis(size, kernel, self.padding == "same")
            for size, kernel in zip(input_shape[1:3], self.kernel_size)
        )
        return Convolution(rows, columns, input_shape[3], self.filters, self.batch_size)


def _finish(layer: layers.Conv2D, x: tf.Tensor) -> tf.Tensor:
    if layer.use_bias:
        x = _add_bias(x, tf.convert_to_tensor(layer.bias))
    return layer.activation(x)


@tf.custom_gradient
def _add_bias(x: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """`tf.nn.bias_add`, whose gradient oneDNN doesn't merge into a slower kernel."""

    def gradients(slopes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.reshape(slopes, [-1, bias.shape[0]])
        return slopes, tf.raw_ops.BiasAddGrad(out_backprop=rows)

    return tf.nn.bias_add(x, bias), gradients
