"""3×3 convolution by Winograd's minimal filtering (Lavin and Gray, 2016).

Convolving is multiplying polynomials. Evaluating them at m + 2 points, multiplying
there and interpolating gives m outputs from m + 2 products rather than 3m. On tiles of
about 5×5 outputs that is 2 multiplications a pixel and pair of channels, in place of 9.
"""

import itertools
import math

import numpy as np
import tensorflow as tf

from fedimp_tff.models.convolution import (
    Axis,
    Convolution,
    Operation,
    Plan,
    count_parts,
    multiply,
)

# For each tile size, the points besides infinity that magnify rounding errors least.
_POINTS = {
    4: (0, 0.651, -0.651, 1.535, -1.535),
    5: (0.285, -0.285, 0.848, -0.848, 1.767, -1.767),
    6: (0, 0.5, -0.5, 1, -1, 2, -2),
    7: (0.232, -0.232, 0.676, -0.676, 1.126, -1.126, 2.179, -2.179),
}
# A tile's height plus its width. Each one more makes errors half as large again.
_LARGEST_TILE = 11


def plan(kernel: tf.Tensor, shape: Convolution, pool: Operation | None) -> Plan:
    """For `pool(tf.nn.conv2d(images, kernel, ...))`, with a 3×3 kernel."""
    rows, columns, channels, filters, batch = shape
    down, across = _tilings(shape)
    points = across.points * down.points
    # With filters first, no gradient has to transpose the much larger images.
    kernel = tf.transpose(kernel, [1, 0, 3, 2])
    mix = multiply(np.kron(across.from_kernel, down.from_kernel), kernel)
    mix = tf.reshape(mix, [points, filters, channels])
    height, width = down.tiles * down.size, across.tiles * across.size

    def convolve(images: tf.Tensor) -> tf.Tensor:
        if rows.same_padding:
            images = tf.pad(images, [(0, 0), rows.padding, columns.padding, (0, 0)])
        x = across.evaluate(down.evaluate(images, images.shape[2] * channels), channels)
        y = tf.matmul(tf.reshape(x, [points, -1, channels]), mix, transpose_b=True)
        y = multiply(np.kron(across.to_outputs, down.to_outputs), y)
        y = tf.reshape(y, [across.size, down.size, -1, across.tiles, filters])
        y = tf.reshape(tf.transpose(y, [2, 1, 3, 0, 4]), [-1, height, width, filters])
        # The gradient of y[:, :m, :n] would take longer than all the rest.
        y = tf.slice(y, [0] * 4, [-1, rows.outputs, columns.outputs, -1])
        return pool(y) if pool else y

    parts = count_parts(
        batch,
        example_size=points * down.tiles * across.tiles * max(channels, filters),
        kernel_size=points * channels * filters,
    )
    return Plan(convolve, parts)


def cost(shape: Convolution) -> float:
    """An estimate of the time, to set against `direct.cost`."""
    if any(axis.kernel != 3 for axis in shape.axes):
        return math.inf
    down, across = _tilings(shape)
    pairs = shape.channels * shape.filters
    each = 1.2 * pairs + 60 * (shape.channels + shape.filters) + 140
    tiles = shape.batch * down.tiles * across.tiles
    return down.points * across.points * (tiles * each + 30 * pairs) + 1e6


class _Tiling:
    """How one axis is cut into tiles, and the three transforms of a tile."""

    def __init__(self, axis: Axis, size: int) -> None:
        self.size, self.points = size, size + 2
        self.tiles = math.ceil(axis.outputs / self.size)
        self._length = axis.outputs + 2
        self.from_kernel = self._evaluation(3)
        self._from_image = np.linalg.inv(self._evaluation(self.points)).T
        self.to_outputs = self._evaluation(self.size).T

    def evaluate(self, x: tf.Tensor, inner: int) -> tf.Tensor:
        """From `[..., this axis, inner]` to values as `[point, ..., tile, inner]`."""
        reads = np.arange(self.points)[:, None] + self.size * np.arange(self.tiles)
        # Reads past the edge feed only outputs past the edge, so any pixel will do.
        reads = np.minimum(reads[:, None], self._length - 1).astype(np.int32)
        x = tf.reshape(x, [-1, inner])
        starts = tf.range(0, tf.shape(x)[0], self._length)[:, None]
        return multiply(self._from_image, tf.gather(x, starts + reads))

    def _evaluation(self, terms: int) -> np.ndarray:
        """From a polynomial's coefficients to its values at the points."""
        finite = np.vander(_POINTS[self.size], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])


def _tilings(shape: Convolution) -> tuple[_Tiling, ...]:
    """The tilings of rows and of columns that take the fewest products."""
    candidates = (
        tuple(map(_Tiling, shape.axes, sizes))
        for sizes in itertools.product(sorted(_POINTS, reverse=True), repeat=2)
        if sum(sizes) <= _LARGEST_TILE
    )
    return min(candidates, key=lambda pair: math.prod(t.points * t.tiles for t in pair))
