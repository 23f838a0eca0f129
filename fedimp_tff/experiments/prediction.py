"""Uses a run's saved model on new examples."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import special

from fedimp_tff import data, names
from fedimp_tff.data import images, npz, pipelines, table_files
from fedimp_tff.data.features import Features
from fedimp_tff.environment import available_cores
from fedimp_tff.errors import InputError
from fedimp_tff.learning.rounds import weights_of
from fedimp_tff.models.predictor import Predictor
from fedimp_tff.records import read_record


def predict(
    run_folder: str | os.PathLike,
    examples: str | os.PathLike,
    *,
    model: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Each example's predicted class, and the probability of each class.

    Args:
      run_folder: The folder of one run.
      examples: A table with the columns that the run used, an image or a folder of
        them, or an `.npz` file with the array `x`.
      model: The function that made the model, if it has layers of its own.
      **options: `decimal` or `encoding`, where a table needs them.
    """
    folder, path = Path(run_folder), Path(examples)
    if not (folder / "model.keras").exists():
        raise InputError(f"{folder} has no model.keras. Name the folder of one run.")
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    config = read_record(folder)
    schema = json.loads((folder / "schema.json").read_text())
    reading = data.Options(letter_case=config["letter_case"], **options)
    index, inputs = _read_inputs(path, schema, reading)

    keras_model = _load_model(folder / "model.keras", model, schema)
    predictor = Predictor(
        keras_model, inputs, pipelines.Preprocessing(), available_cores()
    )
    shares = special.softmax(predictor(weights_of(keras_model), inputs), axis=1)
    classes = schema["class_names"]
    table = pd.DataFrame(shares, index, [f"p({name})" for name in classes])
    table.insert(0, "prediction", np.array(classes, object)[shares.argmax(axis=1)])
    return table


def _read_inputs(
    path: Path, schema: dict[str, Any], options: data.Options
) -> tuple[pd.Index, np.ndarray]:
    shape, columns = tuple(schema["input_shape"]), schema["columns"]
    if columns:
        table = table_files.open_table(str(path), options, [c["name"] for c in columns])
        inputs = Features.following(table, columns).transform(columns)
    elif path.suffix.lower() == ".npz":
        arrays = npz.read_arrays(str(path))
        if (x := arrays.get("x", arrays.get("x_test"))) is None:
            raise InputError(f"{path} has no array x.")
        inputs = npz.as_inputs(x, str(path), schema["input_dtype"])
    else:
        paths = images.find_images(path)[0] if path.is_dir() else [path]
        if len(shape) != 3 or schema["input_dtype"] != "uint8" or not paths:
            raise InputError(f"The model needs an .npz or images; {path} is neither.")
        return pd.Index(map(str, paths), name="file"), images.decode(paths, shape)
    if inputs.shape[1:] != shape:
        raise InputError(f"The model takes {shape}, and {path} has {inputs.shape[1:]}.")
    return pd.RangeIndex(1, len(inputs) + 1, name="row"), inputs


def _load_model(path: Path, name: str | None, schema: dict[str, Any]) -> tf.keras.Model:
    if name:
        shape, reference = tuple(schema["input_shape"]), names.MODELS.resolve(name)
        with names.blaming(reference):
            model = names.load(reference)(shape, len(schema["class_names"]))
            model(tf.zeros([1, *shape]))
            model.load_weights(str(path))
        return model
    try:
        return tf.keras.models.load_model(str(path), compile=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Keras can't open {path} by itself. If the model has layers of its own, "
            "pass the --model that it was trained with."
        ) from error
