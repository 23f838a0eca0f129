"""Convolution through the Fourier transform, made of real matrix products.

A k×k convolution takes k² multiplications for each pixel and pair of channels. Between
Fourier transforms it takes 1.5. TensorFlow's FFT is slow on a CPU, but feature maps are
small, so each axis is multiplied by a DFT matrix instead. Every product is then a plain
`tf.matmul`, and autodiff gives the gradients.

Rows use the frequencies (f + ½)/N. None of those is its own conjugate, so a real image
has exactly N/2 of them to keep. They make the convolution wrap around with a change of
sign, which is harmless: N is large enough that only zeros wrap.
"""

import numpy as np
import tensorflow as tf

from fedimp_tff.models.convolution import Axis, Convolution, Operation, Plan, multiply

# With these p, a complex product takes three real ones: xw = Σ Re(xp)·Re(wp)·4/(3p²).
_PHASES = np.exp(1j * np.pi * np.arange(3) / 3)[:, None]


def plan(kernel: tf.Tensor, shape: Convolution, pool: Operation | None) -> Plan:
    """For `pool(tf.nn.conv2d(images, kernel, ...))`."""
    rows, columns, channels, filters, _ = shape
    height, width = _frequency_counts(shape)
    down, across = (np.arange(height) + 0.5) / (2 * height), np.arange(width) / width

    from_rows = _split_rows(_waves(-down, np.arange(rows.size)))
    waves = _for_each(_PHASES, _waves(-across, np.arange(columns.size)))
    from_columns = np.hstack([waves.real, -waves.imag])
    waves = np.kron(_waves(down, _taps(rows)), _waves(across, _taps(columns)))
    from_kernel = np.split(_for_each(_PHASES, waves).real, height)
    waves = _for_each(4 / (3 * _PHASES**2), _waves(across, np.arange(columns.outputs)))
    to_columns = np.hstack([waves.real, waves.imag]).T / width
    to_rows = _split_rows(_waves(-down, np.arange(rows.outputs))).T / height

    def convolve_frequency(x: tf.Tensor, from_kernel: np.ndarray) -> tf.Tensor:
        x = tf.reshape(multiply(from_columns, x), [3 * width, -1, channels])
        mix = tf.reshape(multiply(from_kernel, kernel), [3 * width, channels, filters])
        return multiply(to_columns, tf.matmul(x, mix))

    def convolve(images: tf.Tensor) -> tf.Tensor:
        x = multiply(from_rows, tf.transpose(images, [1, 2, 0, 3]))
        # One frequency of the rows at a time, since that much stays in the cache.
        spectra = map(convolve_frequency, tf.split(x, height), from_kernel)
        y = multiply(to_rows, tf.concat(list(spectra), 0))
        # To pooling, this is one image with a channel for each example and filter.
        y = tf.reshape(y, [1, rows.outputs, columns.outputs, -1])
        y = pool(y) if pool else y
        return tf.transpose(tf.reshape(y, [*y.shape[1:3], -1, filters]), [2, 0, 1, 3])

    return Plan(convolve)


def cost(shape: Convolution) -> float:
    """An estimate of the time, to set against `direct.cost`."""
    height, width = _frequency_counts(shape)
    mixing = shape.channels * shape.filters * (4.8 * shape.batch + 4 * shape.taps + 36)
    transforms = (shape.channels + shape.filters) * (7 * (height + width) + 27)
    return height * (width * (mixing + shape.batch * transforms) + 5e5)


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


def _for_each(factors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Each row times each of the factors in turn."""
    return (matrix[:, None] * factors).reshape(-1, matrix.shape[1])
