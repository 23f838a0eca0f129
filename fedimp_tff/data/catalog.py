"""Reads classification sets through tensorflow-datasets."""

import contextlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_datasets as tfds

from fedimp_tff import names
from fedimp_tff.data import idx, images, limits, npz
from fedimp_tff.data.cells import Table
from fedimp_tff.data.dataset import PART_NAMES, Coded, Options, Source
from fedimp_tff.data.features import Features
from fedimp_tff.errors import InputError


def read(dataset: str, options: Options) -> Source:
    name = names.DATASETS.get(dataset) or dataset.removeprefix("tfds:")
    try:
        builder = tfds.builder(name)
    except (tfds.core.DatasetNotFoundError, ValueError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"tensorflow-datasets can't find {name}: {reason}") from error
    input_key, label_key = builder.info.supervised_keys or (None, None)
    label = builder.info.features[label_key] if isinstance(label_key, str) else None
    if not isinstance(label, tfds.features.ClassLabel):
        raise InputError(f"{name} is not a classification set with one label.")
    _prepare(builder)

    inputs, labels, parts = [], [], []
    splits = [split for split in PART_NAMES if split in builder.info.splits]
    if not splits:
        raise InputError(
            f"{name} has no train split: {', '.join(builder.info.splits)}."
        )
    feature = builder.info.features[input_key] if isinstance(input_key, str) else None
    for split in splits:
        examples = builder.as_dataset(split, as_supervised=True)
        if isinstance(feature, tfds.features.Image):
            examples = _at_one_size(examples, feature.shape, options.image_size)
        size = sum(
            (spec.shape.num_elements() or 1) * spec.dtype.size
            for spec in tf.nest.flatten(examples.element_spec)
        )
        limits.check_fits(name, size * builder.info.splits.total_num_examples)
        for x, y in examples.batch(4096).as_numpy_iterator():
            known = y >= 0  # Competitions hold their test labels back as −1.
            inputs.append(tf.nest.map_structure(lambda a, known=known: a[known], x))
            labels.append(y[known])
            parts.append(np.full(known.sum(), PART_NAMES[split]))

    x = tf.nest.map_structure(lambda *pieces: np.concatenate(pieces), *inputs)
    x = (
        _features(name, x, options)
        if isinstance(x, Mapping)
        else npz.as_inputs(x, name)
    )
    if builder.name == "emnist":
        x = idx.upright(x)
    classes = Coded(np.concatenate(labels), tuple(label.names))
    return Source(x, classes, np.concatenate(parts))


def _prepare(builder: tfds.core.DatasetBuilder) -> None:
    manual = Path(builder.data_dir_root) / "downloads" / "manual"
    config = tfds.download.DownloadConfig(manual_dir=manual, try_download_gcs=False)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            builder.download_and_prepare(download_config=config)
    except Exception as error:  # Each builder and downloader fails in its own way.
        files = [f"  {url} as {i.filename}" for url, i in builder.url_infos.items()]
        raise InputError(
            f"Could not fetch or prepare {builder.name}: "
            f"{type(error).__name__}: {str(error).strip()[:300]}\n"
            f"To do it by hand, put these in {manual} and run again:\n"
            + ("\n".join(files[:20]) or builder.MANUAL_DOWNLOAD_INSTRUCTIONS or "")
        ) from error


def _at_one_size(examples: tf.data.Dataset, shape: Any, side: int | None) -> Any:
    height, width = (n or 1 << 16 for n in shape[:2])  # Mixed sizes count as large.
    size = images.default_size({(height, width)}, side)
    if size == tuple(shape[:2]):
        return examples

    def resize(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        resized = tf.image.resize(image, size, antialias=True)
        return tf.saturate_cast(tf.round(resized), image.dtype), label

    return examples.map(resize, num_parallel_calls=tf.data.AUTOTUNE)


def _features(name: str, columns: Mapping[str, Any], options: Options) -> Features:
    if not all(getattr(column, "ndim", 0) == 1 for column in columns.values()):
        raise InputError(f"{name} has several inputs, and not one value in each.")
    arrays = {key: pa.chunked_array([pa.array(c)]) for key, c in columns.items()}
    return Features.detect(Table(name, arrays, options), list(columns))
