"""Convolution through the Fourier transform, made of real matrix products.

A k×k convolution takes k² multiplications for each pixel and pair of channels. Between
Fourier transforms it takes two. TensorFlow's FFT is slow on a CPU, but feature maps are
small, so each axis is multiplied by a DFT matrix instead. With the batch as the last
axis every product is a plain `tf.matmul`, and autodiff gives the gradients.

Rows use the frequencies (f + ½)/N. None of those is its own conjugate, so a real image
has exactly N/2 of them to keep. They make the convolution wrap around with a change of
sign, which is harmless: N is large enough that only zeros wrap.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from fedimp_tff.models.convolution import Axis, Convolution, multiply, multiply_each


def convolve(
    images: tf.Tensor, kernel: tf.Tensor, shape: Convolution, pool: Callable
) -> tf.Tensor:
    """`pool(tf.nn.conv2d(images, kernel, ...))`."""
    rows, columns, channels, filters, _ = shape
    height, width = _frequency_counts(shape)
    down, across = (np.arange(height) + 0.5) / (2 * height), np.arange(width) / width
    batch = tf.shape(images)[0]

    x = tf.transpose(tf.reshape(images, [batch, rows.size * columns.size * channels]))
    x = multiply(_split_rows(_waves(-down, np.arange(rows.size))), x)
    forward = _real_blocks(_waves(-across, np.arange(columns.size)))
    x = multiply_each(forward.transpose(2, 0, 1, 3).reshape(2 * width, -1), x, height)

    # Each frequency mixes the channels by a complex matrix, held as 2×2 real blocks.
    waves = np.kron(_waves(down, _taps(rows)), _waves(across, _taps(columns)))
    blocks = _real_blocks(waves).transpose(2, 1, 0, 3).reshape(-1, shape.taps)
    mix = tf.reshape(multiply(blocks, kernel), [-1, 2, channels, filters])
    y = tf.matmul(
        tf.reshape(tf.transpose(mix, [0, 2, 1, 3]), [-1, 2 * channels, 2 * filters]),
        tf.reshape(x, [height * width, 2 * channels, batch]),
        transpose_a=True,
    )

    back = _real_blocks(_waves(across, np.arange(columns.outputs)) / width)
    y = multiply_each(back.transpose(0, 3, 2, 1).reshape(-1, 2 * width), y, height)
    y = multiply(_split_rows(_waves(-down, np.arange(rows.outputs))).T / height, y)

    # To pooling, this is one image with a channel for each filter and example.
    y = pool(tf.reshape(y, [1, rows.outputs, columns.outputs, filters * batch]))
    pixels = y.shape[1:3]
    y = tf.transpose(tf.reshape(y, [pixels.num_elements() * filters, batch]))
    return tf.reshape(y, [batch, *pixels, filters])


def cost(shape: Convolution) -> float:
    """An estimate of `convolve`'s time, to set against `shape.direct_cost`."""
    height, width = _frequency_counts(shape)
    lanes = -(-shape.batch // 16) * 16  # The batch fills whole vector registers.
    # The factors come from timings of random shapes. The last two are set high, since
    # large mixing matrices fall out of the cache.
    mixing = shape.channels * shape.filters * (5.4 * lanes + 5.5 * shape.taps + 90)
    transforms = 4 * (shape.channels + shape.filters) * shape.batch * (height + width)
    return height * width * (mixing + transforms) + 3e6


def _frequency_counts(shape: Convolution) -> tuple[int, int]:
    height, width = (axis.size + max(axis.padding) for axis in shape.axes)
    return (height + 1) // 2, width


def _taps(axis: Axis) -> np.ndarray:
    """Where the kernel reads, from the position of its output."""
    return np.arange(axis.kernel) - axis.padding[0]


def _waves(frequencies: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * np.outer(frequencies, positions))


def _split_rows(matrix: np.ndarray) -> np.ndarray:
    """Each row's real part, followed by its imaginary part."""
    return np.stack([matrix.real, matrix.imag], axis=1).reshape(-1, matrix.shape[1])


def _real_blocks(matrix: np.ndarray) -> np.ndarray:
    """Multiplication by each entry, as [output part, input part, row, column]."""
    return np.array([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])
