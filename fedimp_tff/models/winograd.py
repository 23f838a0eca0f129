"""3×3 convolution by Winograd's minimal filtering (Lavin and Gray, 2016).

Convolving is multiplying polynomials. Evaluating them at m + 2 points, multiplying
there and interpolating gives m outputs from m + 2 products rather than 3m. On tiles of
4×4 outputs that is 2.25 multiplications a pixel and pair of channels, in place of 9.
"""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from fedimp_tff.models.convolution import Axis, Convolution, multiply, multiply_each

# The points for each tile size, besides infinity. Larger tiles round too much.
_POINTS = {4: (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2), 5: (0, 0.4, -0.85, 1, -1.2, 2.46)}
# A batch goes through in parts of about this size, which stay in a core's cache.
_PART_BYTES = 2_500_000
_MAX_PARTS = 16


def convolve(
    images: tf.Tensor, kernel: tf.Tensor, shape: Convolution, pool: Callable
) -> tf.Tensor:
    """`pool(tf.nn.conv2d(images, kernel, ...))`, for a 3×3 kernel."""
    down, across = map(_Tiling, shape.axes)
    points = down.points * across.points
    mix = multiply(np.kron(down.from_kernel, across.from_kernel), kernel)
    mix = tf.reshape(mix, [points, shape.channels, shape.filters])
    if shape.rows.same_padding:
        images = tf.pad(images, [(0, 0), *(a.padding for a in shape.axes), (0, 0)])
    height, width = images.shape[1:3]
    tiles = down.tiles * across.tiles

    # Pixel numbers as [point, 1, tile]; and for each output, its pixel and its tile.
    reads = down.reads[:, None, :, None] * width + across.reads[None, :, None, :]
    reads = np.int32(reads).reshape(points, 1, tiles)
    pixel_of = np.int32(down.place[:, None] * across.size + across.place)
    tile_of = np.int32(down.tile[:, None] * across.tiles + across.tile)

    def convolve_part(part: tf.Tensor) -> tf.Tensor:
        count = tf.shape(part)[0]
        examples = tf.range(count)[:, None]
        x = _gather_rows(part, examples * (height * width) + reads)
        x = multiply_each(across.from_image, multiply(down.from_image, x), down.points)
        y = tf.matmul(tf.reshape(x, [points, count * tiles, shape.channels]), mix)
        y = multiply(np.kron(down.to_outputs, across.to_outputs), y)
        y = tf.reshape(y, [-1, shape.filters])
        return pool(
            _gather_rows(y, (pixel_of * count + examples[..., None]) * tiles + tile_of)
        )

    parts = min(_MAX_PARTS, shape.batch, math.ceil(_tile_bytes(shape) / _PART_BYTES))
    sizes = (tf.shape(images)[0] + tf.range(parts)) // parts
    pieces = [
        tf.ensure_shape(p, [None, *images.shape[1:]]) for p in tf.split(images, sizes)
    ]
    return tf.concat(list(map(convolve_part, pieces)), 0)


def cost(shape: Convolution) -> float:
    """An estimate of `convolve`'s time, to set against `shape.direct_cost`."""
    if any(axis.kernel != 3 for axis in shape.axes):
        return math.inf
    down, across = map(_Tiling, shape.axes)
    pairs = shape.channels * shape.filters
    # The factors are a least-squares fit to timings of random shapes.
    each = 0.6 * pairs + 35 * (shape.channels + shape.filters) + 300
    tiles = shape.batch * down.tiles * across.tiles
    return down.points * across.points * (tiles * each + 27 * pairs) + 3e6


class _Tiling:
    """How one axis is cut into tiles, and the three transforms of a tile."""

    def __init__(self, axis: Axis) -> None:
        self.size = min(_POINTS, key=lambda m: math.ceil(axis.outputs / m) * (m + 2))
        self.points = self.size + 2
        self.tiles = math.ceil(axis.outputs / self.size)
        # Reads past the edge feed only outputs past the edge, so any pixel will do.
        reads = np.arange(self.points)[:, None] + self.size * np.arange(self.tiles)
        self.reads = np.minimum(reads, axis.outputs + 1)
        self.tile, self.place = np.divmod(np.arange(axis.outputs), self.size)
        self.from_kernel = self._evaluation(3)
        self.from_image = np.linalg.inv(self._evaluation(self.points)).T
        self.to_outputs = self._evaluation(self.size).T

    def _evaluation(self, terms: int) -> np.ndarray:
        """From a polynomial's coefficients to its values at the points."""
        finite = np.vander(_POINTS[self.size], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])


def _tile_bytes(shape: Convolution) -> int:
    numbers = math.prod(t.points * t.tiles for t in map(_Tiling, shape.axes))
    return 4 * shape.batch * numbers * max(shape.channels, shape.filters)


def _gather_rows(x: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.reshape(x, [-1, x.shape[-1]]), indices)
