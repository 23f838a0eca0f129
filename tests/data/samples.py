"""Small made-up datasets, in each format."""

import gzip
import struct

import numpy as np

TABLE = """\
site,age,dose,smoker,label
Zürich,61,1.5,yes,ill
Lyon,34,,no,NA
Zürich,47,0.25,no,well
Lyon,58,1200.5,,ill
Zürich,29,0.75,no,NA
Lyon,73,2.5,yes,well
Lyon,66,1.75,yes,ill
Zürich,41,0.5,no,well
Lyon,38,3.25,no,NA
"""


def flags(count, classes=3):
    """Images whose top edge is bright for a length that depends on the class."""
    labels = np.arange(count, dtype=np.uint8) % classes
    images = np.zeros((count, 28, 28), np.uint8)
    images[:, :4] = 255 * (np.arange(28) < 9 * (labels[:, None, None] + 1))
    return images, labels


def idx(array, compress=True):
    content = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
    content += array.tobytes()
    return gzip.compress(content) if compress else content


def emnist_files(images, labels):
    """As NIST publishes them: transposed."""
    return {
        f"emnist-balanced-{part}-{name}-ubyte.gz": idx(array)
        for part in ("train", "test")
        for name, array in (
            ("images-idx3", images.swapaxes(1, 2)),
            ("labels-idx1", labels),
        )
    }
