"""Reads a folder of images: `[train or test/][client/]class/picture.png`."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fedimp_tff.data import limits
from fedimp_tff.data.dataset import PART_NAMES, TRAIN, Coded, Options, Source
from fedimp_tff.environment import available_cores
from fedimp_tff.errors import InputError

_SUFFIXES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".ppm",
    ".pgm",
}
_MAX_DEPTH = 8
_KEPT_SIDE, _RESIZED_SIDE = 128, 64


def read(folder: str, options: Options) -> Source:
    paths, strays = find_images(Path(folder))
    places = [list(path.relative_to(folder).parts[:-1]) for path in paths]
    depth = 2 if options.client_folders else 1
    parts = []
    for path, place in zip(paths, places):
        # One folder more than is needed may name the split; "train" is a class too.
        named = [name for name in place[:-1] if name.lower() in PART_NAMES]
        parts.append(PART_NAMES[named[0].lower()] if named else TRAIN)
        if named:
            place.remove(named[0])
        if place and len(place) != depth:
            layout = "CLIENT/CLASS" if options.client_folders else "CLASS"
            raise InputError(
                f"{path} should be in a folder {layout}, perhaps under train or test. "
                "With a folder for each client, pass --client_folders."
            )
    inside = [index for index, place in enumerate(places) if place]
    if not inside:
        raise InputError(f"{folder} has no images in class folders, and no IDX files.")
    strays += len(paths) - len(inside)
    paths, places = [paths[i] for i in inside], [places[i] for i in inside]

    shape = _common_shape(paths, options.image_size)
    return Source(
        decode(paths, shape),
        Coded.of([place[-1] for place in places]),
        np.array(parts)[inside],
        Coded.of([place[0] for place in places]) if options.client_folders else None,
        notes=(f"left out {strays} files that are not images of a class",)
        * bool(strays),
    )


def find_images(folder: Path) -> tuple[list[Path], int]:
    """The images under `folder` in a fixed order, and the number of other files."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        if len(Path(parent).relative_to(folder).parts) > _MAX_DEPTH:
            raise InputError(f"{parent} is nested more than {_MAX_DEPTH} folders deep.")
        folders[:] = [
            name for name in folders if not name.startswith((".", "__MACOSX"))
        ]
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    images = sorted(path for path in found if path.suffix.lower() in _SUFFIXES)
    return images, len(found) - len(images)


def decode(paths: Sequence[Path], shape: Sequence[int]) -> np.ndarray:
    """The images, upright and stretched to H×W×C."""
    height, width, channels = shape
    limits.check_fits(
        f"Holding {len(paths):,} images", len(paths) * np.prod(shape, dtype=float)
    )
    pixels = np.empty((len(paths), *shape), np.uint8)

    def decode_one(index: int) -> None:
        with _opened(paths[index]) as file:
            file.draft(None, (2 * max(shape), 2 * max(shape)))  # JPEGs shrink for free.
            image = _eight_bit(ImageOps.exif_transpose(file))
            image = image.convert("L" if channels == 1 else "RGB")
            image = image.resize((width, height), Image.Resampling.BILINEAR)
            pixels[index] = np.asarray(image).reshape(shape)

    with ThreadPoolExecutor(available_cores()) as pool:
        list(pool.map(decode_one, range(len(paths))))
    return pixels


def default_size(sizes: set[tuple[int, int]], side: int | None) -> tuple[int, int]:
    """Small images of one size keep it. Others become squares."""
    if side is None and len(sizes) == 1 and max(map(max, sizes)) <= _KEPT_SIDE:
        return next(iter(sizes))
    side = side or min(_RESIZED_SIDE, max(map(max, sizes)))
    return side, side


def _common_shape(paths: Sequence[Path], side: int | None) -> tuple[int, int, int]:
    sizes, channels = set(), 1
    for path in paths:
        with _opened(path) as image:
            sizes.add((image.height, image.width))
            if Image.getmodebase(image.mode) != "L":
                channels = 3
    return *default_size(sizes, side), channels


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would cut 16-bit values off at 255.
        return Image.fromarray((np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    if image.mode == "F":
        raise ValueError("its pixels are floats, of unknown range")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA"))
    return image


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    try:
        with Image.open(path) as image:
            if image.width * image.height > limits.MAX_IMAGE_PIXELS:
                raise ValueError(f"it has over {limits.MAX_IMAGE_PIXELS:,} pixels")
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} can't be read as an image: {error}.") from error
