"""From what `--dataset` names to a `Dataset`."""

import importlib
import os
from pathlib import Path

import numpy as np

from fedimp_tff import names
from fedimp_tff.data import limits, splitting
from fedimp_tff.data.dataset import (
    TEST,
    TRAIN,
    VALIDATION,
    Coded,
    Dataset,
    Examples,
    Options,
    Source,
)
from fedimp_tff.errors import InputError

_TABLE_OPTIONS = (
    "label_column",
    "client_column",
    "group_column",
    "split_column",
    "ignore_columns",
    "category_columns",
)


def load(dataset: str | os.PathLike, options: Options | None = None) -> Dataset:
    """Reads and splits a dataset, and fits any encoding on its training part alone.

    Args:
      dataset: `digits`, `emnist`, `cifar10`, `mnist`, `tfds:NAME`, or the path of an
        `.npz` file, a table, a folder of IDX files or a folder of images.
      options: How to read it.
    """
    options = options or Options()
    source = _read(names.canonical_dataset(os.fspath(dataset)), options)
    classes = source.labels.names
    if not 2 <= len(classes) <= limits.MAX_CLASSES:
        raise InputError(
            f"{dataset} must have from 2 to {limits.MAX_CLASSES:,} classes, and has "
            f"{len(classes):,}."
        )
    parts, notes = splitting.assign_parts(source, options)
    inputs, columns = source.inputs, ()
    if not isinstance(inputs, np.ndarray):
        columns = inputs.fit(parts == TRAIN)
        notes += inputs.describe(columns)
        inputs = inputs.transform(columns)

    sites = source.sites and source.sites.codes
    everything = Examples(inputs, source.labels.codes.astype(np.int32), sites)
    train, test, validation = (
        everything.take(parts == part) for part in (TRAIN, TEST, VALIDATION)
    )
    return Dataset(
        train,
        test,
        validation if len(validation.y) else None,
        classes,
        source.sites.names if source.sites else (),
        columns,
        source.notes + notes,
    )


def _read(dataset: str, options: Options) -> Source:
    reader = _reader(dataset)
    for name in _TABLE_OPTIONS:
        if getattr(options, name) and reader != "tables":
            raise InputError(f"{name} is for tables, and {dataset} is not one.")
    if options.client_folders and reader != "images":
        raise InputError(f"client_folders is for image folders; {dataset} is not one.")
    if reader == "digits":
        return _digits()
    # Imported only now: between them, the readers load several large libraries.
    return importlib.import_module(f"fedimp_tff.data.{reader}").read(dataset, options)


def _reader(dataset: str) -> str:
    path = Path(dataset)
    if dataset == "digits":
        return "digits"
    if dataset in names.DATASETS or dataset.startswith("tfds:"):
        return "catalog"
    if path.is_dir():
        return "idx" if any(path.glob("*idx[13]?ubyte*")) else "images"
    if path.suffix.lower() == ".npz":
        return "npz"
    if path.suffix.lower() in names.TABLE_SUFFIXES:
        return "tables"
    raise InputError(
        f"{dataset} is not a kind of file that fedimp reads: .npz, "
        f"{', '.join(names.TABLE_SUFFIXES)}, or a folder of IDX files or images."
    )


def _digits() -> Source:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.round(digits.images * (255 / 16)).astype(np.uint8)
    return Source(pixels[..., None], Coded.of(digits.target))
