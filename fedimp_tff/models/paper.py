"""The models of the paper's Figure 3. They output logits, and fit any data's shape."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.keras import layers


def mlp(input_shape: Sequence[int], num_classes: int) -> tf.keras.Model:
    """Two hidden layers of 200 units."""
    inputs = tf.keras.Input(input_shape)
    x = layers.Flatten()(inputs)
    x = _dense(_dense(x, 200), 200)
    return tf.keras.Model(inputs, _dense(x, num_classes, None), name="mlp")


def cnn2(input_shape: Sequence[int], num_classes: int) -> tf.keras.Model:
    """Two pooled 5×5 convolutions and a hidden layer of 512 units."""
    x = inputs = _image_input("cnn2", input_shape)
    for filters in (32, 64):
        x = layers.MaxPooling2D()(_convolution(x, filters, 5))
    x = _dense(layers.Flatten()(x), 512)
    return tf.keras.Model(inputs, _dense(x, num_classes, None), name="cnn2")


def cnn4(input_shape: Sequence[int], num_classes: int) -> tf.keras.Model:
    """Two pooled pairs of 3×3 convolutions, and two hidden layers with dropout."""
    x = inputs = _image_input("cnn4", input_shape)
    for filters in (32, 64):
        x = _convolution(_convolution(x, filters, 3), filters, 3)
        x = layers.MaxPooling2D()(x)
    x = layers.Flatten()(x)
    for units in (512, 128):
        x = layers.Dropout(0.4)(_dense(x, units))
    return tf.keras.Model(inputs, _dense(x, num_classes, None), name="cnn4")


def _image_input(name: str, shape: Sequence[int]) -> Any:
    if len(shape) != 3 or min(shape[:2]) < 16:
        raise ValueError(
            f"{name} needs images of at least 16×16 pixels, got inputs of shape "
            f"{tuple(shape)}. mlp takes any shape."
        )
    return tf.keras.Input(shape)


def _dense(x: Any, units: int, activation: str | None = "relu") -> Any:
    return layers.Dense(units, activation, **_initializers(x.shape[-1]))(x)


def _convolution(x: Any, filters: int, size: int) -> Any:
    initializers = _initializers(size * size * x.shape[-1])
    return layers.Conv2D(filters, size, activation="relu", **initializers)(x)


def _initializers(fan_in: int) -> dict[str, tf.keras.initializers.Initializer]:
    """PyTorch's default, which the paper's results rest on: uniform in ±1/√fan_in."""
    bound = 1 / math.sqrt(fan_in)
    return {
        name: tf.keras.initializers.RandomUniform(-bound, bound)
        for name in ("kernel_initializer", "bias_initializer")
    }
