"""The format version of run folders, and the reader of their `config.yaml`."""

from pathlib import Path
from typing import Any

import yaml

from fedimp_tff.errors import InputError

FORMAT_VERSION = 1


def read_record(folder: Path) -> dict[str, Any]:
    """A run's resolved settings, with what it recorded about itself under `record`."""
    path = folder / "config.yaml"
    try:
        config = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    return check_record(config, path)


def check_record(config: Any, path: Path) -> dict[str, Any]:
    version = config.get("format_version") if isinstance(config, dict) else None
    if not isinstance(version, int) or not isinstance(config.get("record"), dict):
        raise InputError(f"{path} does not describe a run.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}. It needs a newer fedimp_tff.")
    return config
