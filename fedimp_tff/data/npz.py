"""Reads NumPy archives: `x_train`, `y_train`, `x_test` and `y_test`, or `x` and `y`."""

import math
import zipfile
import zlib

import numpy as np

from fedimp_tff.data import limits
from fedimp_tff.data.dataset import PART_NAMES, Coded, Options, Source
from fedimp_tff.errors import InputError


def read(path: str, options: Options) -> Source:
    arrays = read_arrays(path)
    suffixes = {f"_{name}": part for name, part in PART_NAMES.items()}
    suffixes = {
        s: part for s, part in suffixes.items() if {f"x{s}", f"y{s}"} & {*arrays}
    }
    suffixes = suffixes or {"": PART_NAMES["train"]}

    def joined(kind: str) -> np.ndarray:
        for key, first in ((kind + s, f"x{s}") for s in suffixes):
            if key not in arrays:
                raise InputError(
                    f"{path} has no array {key}; it has {', '.join(arrays) or 'none'}. "
                    "It needs x_train, y_train, x_test and y_test, or x and y."
                )
            if arrays[key].shape[:1] != arrays[first].shape[:1] or not arrays[key].size:
                raise InputError(
                    f"{path}: {key} has shape {arrays[key].shape} and {first} has "
                    f"{arrays[first].shape}; they need one row for each example."
                )
        pieces = {kind + s: arrays[kind + s] for s in suffixes}
        forms = {
            (piece.shape[1:], piece.dtype.kind in "SU") for piece in pieces.values()
        }
        if len(forms) > 1:
            shapes = (f"{k} is {v.dtype}{list(v.shape)}" for k, v in pieces.items())
            raise InputError(f"{path}: the parts don't match: {', '.join(shapes)}.")
        return np.concatenate(list(pieces.values()))

    def optional(kind: str) -> Coded | None:
        given = any(kind + suffix in arrays for suffix in suffixes)
        return Coded.of(joined(kind).ravel()) if given else None

    inputs, labels = as_inputs(joined("x"), path), _as_labels(joined("y"), path)
    sizes = [len(arrays[f"x{suffix}"]) for suffix in suffixes]
    groups = optional("group")
    parts = np.repeat(list(suffixes.values()), sizes)
    return Source(
        inputs, labels, parts, optional("client"), groups.codes if groups else None
    )


def read_arrays(path: str) -> dict[str, np.ndarray]:
    """Every array by its lower-case name, once the headers prove that they fit."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
            limits.check_fits(path, sum(_claimed_bytes(archive, m) for m in members))
            return {
                member.filename[:-4].lower(): np.lib.format.read_array(
                    archive.open(member), allow_pickle=False
                )
                for member in members
            }
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise InputError(f"{path} is not a readable .npz file: {error}.") from error


def as_inputs(x: np.ndarray, origin: str, dtype: str | None = None) -> np.ndarray:
    """Pixels as uint8 and the rest as float32, unless `dtype` says; channels last."""
    if x.dtype.kind not in "biuf" or x.ndim < 2:
        raise InputError(
            f"{origin}: inputs must be numbers, with a row for each example; got "
            f"{x.dtype}{list(x.shape)}."
        )
    if x.ndim == 3:
        x = x[..., None]
    if x.ndim == 4 and x.shape[1] in (1, 3) and x.shape[3] > 4:
        x = np.ascontiguousarray(x.transpose(0, 2, 3, 1))
    if x.dtype == np.uint8 and (
        dtype == "uint8" or (not dtype and (x.ndim == 4 or x.max() > 127))
    ):
        return x
    x = x.astype(np.float32)
    finite = np.isfinite(x).reshape(len(x), -1).all(1)
    if not finite.all():
        raise InputError(
            f"{origin}: example {finite.argmin() + 1} has a NaN or infinity."
        )
    if dtype == "uint8" or (not dtype and x.ndim == 4 and x.max() > 127):
        if x.min() >= 0 and x.max() <= 255 and (x == x.round()).all():
            return x.astype(np.uint8)
        if dtype:
            raise InputError(f"{origin}: pixels must be whole numbers from 0 to 255.")
    return x


def _as_labels(y: np.ndarray, path: str) -> Coded:
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        y = y.argmax(1)
    whole = y.dtype.kind != "f" or (np.isfinite(y) & (y == y.round())).all()
    if y.ndim != 1 or not whole:
        raise InputError(
            f"{path}: labels must be whole numbers, text or one-hot rows, one for each "
            f"example; got {y.dtype}{list(y.shape)} that are none of these."
        )
    return Coded.of(y)


def _claimed_bytes(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    with archive.open(member) as file:
        header = np.lib.format
        old = header.read_magic(file) == (1, 0)
        read = header.read_array_header_1_0 if old else header.read_array_header_2_0
        shape, _, dtype = read(file)
    return math.prod(shape) * dtype.itemsize
