"""Reads a folder of IDX files, as MNIST and NIST's EMNIST come, gzipped or not."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from fedimp_tff.data import limits
from fedimp_tff.data.dataset import TEST, TRAIN, Coded, Options, Source
from fedimp_tff.errors import InputError

_NAME = re.compile(r"(.*)(train|test|t10k)-(images|labels)[-.]idx[13]-ubyte(?:\.gz)?")
_BYTES = 0x08


def read(folder: str, options: Options) -> Source:
    sets: dict[str, dict[tuple[int, str], Path]] = {}
    for path in sorted(Path(folder).iterdir()):
        if path.is_file() and (match := _NAME.fullmatch(path.name.lower())):
            name, part, kind = match.groups()
            if not name.startswith("."):
                key = (TRAIN if part == "train" else TEST, kind)
                sets.setdefault(name, {})[key] = path
    # NIST's archive holds six sets side by side, and the paper's is the balanced one.
    chosen = ["emnist-balanced-"] if "emnist-balanced-" in sets else list(sets)
    if len(chosen) != 1:
        raise InputError(
            f"{folder} must hold one set of IDX files, named like "
            f"train-images-idx3-ubyte.gz, and holds {len(chosen)}."
        )
    files = sets[chosen[0]]

    images, labels, parts = [], [], []
    for part in sorted({TRAIN} | {part for part, _ in files}):
        for kind in ("images", "labels"):
            if (part, kind) not in files:
                which = "training" if part == TRAIN else "test"
                raise InputError(f"{folder} has no IDX file of {which} {kind}.")
        images.append(_read_file(files[part, "images"], dimensions=3))
        labels.append(_read_file(files[part, "labels"], dimensions=1))
        parts.append(np.full(len(labels[-1]), part))
        if images[-1].shape != (len(labels[-1]), *images[0].shape[1:]):
            raise InputError(
                f"{files[part, 'images']} has shape {images[-1].shape}, which doesn't "
                f"fit its {len(labels[-1])} labels or the other images."
            )
    pixels = np.concatenate(images)[..., None]
    if chosen[0].startswith("emnist"):
        pixels = upright(pixels)
    return Source(pixels, Coded.of(np.concatenate(labels)), np.concatenate(parts))


def upright(emnist_images: np.ndarray) -> np.ndarray:
    """NIST stores EMNIST's images transposed."""
    return np.ascontiguousarray(emnist_images.swapaxes(1, 2))


def _read_file(path: Path, dimensions: int) -> np.ndarray:
    compressed = path.suffix.lower() == ".gz"
    try:
        with gzip.open(path) if compressed else path.open("rb") as file:
            magic, *shape = struct.unpack(
                f">{1 + dimensions}I", file.read(4 + 4 * dimensions)
            )
            if magic != _BYTES << 8 | dimensions:
                raise InputError(f"{path} is not an IDX file of bytes.")
            size = math.prod(shape)
            limits.check_fits(f"{path}, by its header,", size)
            content = file.read(size + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error, struct.error) as error:
        raise InputError(f"{path} is damaged or cut short: {error}.") from error
    if len(content) != size or not size:
        held = "more" if len(content) > size else f"{len(content):,}"
        raise InputError(
            f"{path}: its header claims {size:,} bytes, and it has {held}."
        )
    return np.frombuffer(content, np.uint8).reshape(shape)
