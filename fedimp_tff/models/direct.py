"""TensorFlow's own convolution, behind the interface of the other methods."""

import tensorflow as tf

from fedimp_tff.models.convolution import Convolution, Operation, Plan, count_parts


def plan(kernel: tf.Tensor, shape: Convolution, pool: Operation | None) -> Plan:
    """For `pool(tf.nn.conv2d(images, kernel, ...))`."""

    def convolve(images: tf.Tensor) -> tf.Tensor:
        padding = "SAME" if shape.rows.same_padding else "VALID"
        return tf.nn.conv2d(images, kernel, 1, padding)

    if pool is None:  # One operation has nothing to keep in the cache for the next.
        return Plan(convolve)
    parts = count_parts(
        shape.batch,
        example_size=shape.pixels * shape.filters,
        kernel_size=shape.taps * shape.channels * shape.filters,
    )
    return Plan(lambda images: pool(convolve(images)), parts)


def cost(shape: Convolution) -> float:
    """An estimate of the time, with gradients, in that of one multiplication.

    The factors, here and in the other methods, are fitted to timings of random shapes.
    """
    weights = shape.taps * shape.channels * shape.filters
    pixel = weights + 65 * (shape.channels + shape.filters)
    return shape.batch * shape.pixels * pixel + 50 * weights
