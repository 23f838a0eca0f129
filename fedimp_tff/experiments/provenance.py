"""What a run folder records of its making, and what a resumed run must match."""

import dataclasses
import json
from importlib import metadata
from typing import Any

import numpy as np

import fedimp_tff
from fedimp_tff import data
from fedimp_tff.data import partitioners
from fedimp_tff.data.dataset import digest
from fedimp_tff.errors import InputError
from fedimp_tff.experiments import assembly
from fedimp_tff.experiments.run_folder import RunFolder
from fedimp_tff.experiments.settings import FIELDS, Settings, parse_setting


def make_record(
    settings: Settings, dataset: data.Dataset, device: str
) -> dict[str, Any]:
    libraries = ("tensorflow", "tensorflow-federated", "numpy")
    record: dict[str, Any] = {
        "versions": {"fedimp_tff": fedimp_tff.__version__}
        | {name: metadata.version(name) for name in libraries},
        "device": device,
        "user_code": assembly.user_code(settings),
        "test_examples": len(dataset.test.y),
    }
    if settings.noise_multiplier is not None:
        # Even a digest of the training data would tell two neighbours apart.
        return record | {"data_digest": digest(dataset.schema, *dataset.test)}
    return record | {
        "data_digest": dataset.digest,
        "train_examples": len(dataset.train.y),
    }


def check_same_run(
    folder: RunFolder, settings: Settings, record: dict[str, Any]
) -> None:
    """Refuses a folder that holds a different run, and names the differences."""
    config = folder.read_config()
    if config is None:
        return
    saved = Settings(
        **{k: parse_setting(k, v) for k, v in config.items() if k in FIELDS}
    )
    differences = [
        f"{name} was {getattr(saved, name)} and is now {getattr(settings, name)}"
        for name in saved.identity() | settings.identity()
        if getattr(saved, name) != getattr(settings, name)
    ]
    if config["record"].get("data_digest") != record["data_digest"]:
        differences.append(f"the data from {settings.dataset} has changed")
    differences += [
        f"{reference} has been edited"
        for reference, code in record["user_code"].items()
        if config["record"]["user_code"].get(reference, code) != code
    ]
    if differences:
        raise InputError(
            f"{folder.path} holds another run: {'; '.join(differences)}. Choose "
            "another output_dir, or delete that folder."
        )


def describe_run(
    folder: RunFolder,
    settings: Settings,
    record: dict[str, Any],
    dataset: data.Dataset,
    partition: partitioners.Partition,
) -> None:
    """Writes the files that don't change from round to round."""
    values = dataclasses.asdict(settings) | {"parameters": dict(settings.parameters)}
    del values["output_dir"]  # The folder may move.
    # Through JSON, which makes each tuple a list of its own, and so no YAML alias.
    folder.write_config(json.loads(json.dumps(values)), record)
    folder.write_text("schema.json", json.dumps(dataset.schema, indent=1))
    if settings.noise_multiplier is None:
        arrays = {
            "rows": np.concatenate(partition).astype(np.int32),
            "sizes": np.array([len(rows) for rows in partition]),
        }
        if not settings.hides_clients:
            labels = dataset.train.y
            arrays["histograms"] = partitioners.histograms(
                labels, partition, dataset.num_classes
            )
        with folder.replacing("partition.npz") as path:
            np.savez_compressed(path, **arrays)
