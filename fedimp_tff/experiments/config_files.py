"""Reads a YAML file or a preset into parsed settings."""

import re
from pathlib import Path
from typing import Any

import yaml

from fedimp_tff.errors import InputError, unknown
from fedimp_tff.experiments.grid import GRID_FIELDS
from fedimp_tff.experiments.settings import FIELDS, parse_setting

MAX_BYTES = 100_000
MAX_DEPTH = 6
PRESETS = {
    p.stem: p for p in sorted((Path(__file__).parent / "presets").glob("*.yaml"))
}
# A run folder's config.yaml has these too, and can be given as a config.
_RECORD_KEYS = ("format_version", "record")


def read_config(name: str) -> dict[str, Any]:
    """The settings in a file, or else in the preset of that name."""
    path = Path(name).expanduser()
    if not path.is_file():
        if name.lower() not in PRESETS:
            raise unknown("config file or preset", name, PRESETS)
        path = PRESETS[name.lower()]
    values = {}
    for key, (line, node) in _entries(path, _compose(path)).items():
        if key not in _RECORD_KEYS:
            value = _plain(path, node)
            try:
                values[key] = parse_setting(key, value, FIELDS | GRID_FIELDS)
            except InputError as error:
                raise InputError(f"{path}, line {line}: {error}") from None
    return values


def _compose(path: Path) -> yaml.Node | None:
    """The file as nodes, whose scalars stay text: YAML misreads 1e-2 and `no`."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than a config may be, {MAX_BYTES:,} bytes.")
    try:
        depth = 0
        for event in yaml.parse(content, yaml.SafeLoader):
            where = f"{path}, line {event.start_mark.line + 1}"
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"{where}: nested more than {MAX_DEPTH} deep.")
            if isinstance(event, yaml.AliasEvent):
                raise InputError(
                    f"{where}: aliases are not allowed; write the value out."
                )
        return yaml.compose(content, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise InputError(
            f"{path}, line {line}: not valid YAML: {error.problem}."
        ) from None
    except yaml.YAMLError:
        raise InputError(
            f"{path} is not plain text in UTF-8. Save it as that."
        ) from None


def _entries(path: Path, node: yaml.Node | None, top: bool = True) -> dict[str, Any]:
    """Each key of a mapping, with its line and its node."""
    if node is None:
        return {}
    if not isinstance(node, yaml.MappingNode):
        line = node.start_mark.line + 1
        raise InputError(f"{path}, line {line}: expected lines like `rounds: 50`.")
    entries: dict[str, tuple[int, yaml.Node]] = {}
    for key, value in node.value:
        name, line = str(key.value).strip(), key.start_mark.line + 1
        name = re.sub(r"[ -]", "_", name.lower()) if top else name
        if name in entries:
            raise InputError(
                f"{path}, line {line}: {name} is set on line {entries[name][0]} too."
            )
        if top and value.value == "" and not value.style:
            raise InputError(f"{path}, line {line}: {name} has no value.")
        entries[name] = line, value
    return entries


def _plain(path: Path, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return {
            k: _plain(path, v) for k, (_, v) in _entries(path, node, top=False).items()
        }
    if isinstance(node, yaml.SequenceNode):
        return [_plain(path, item) for item in node.value]
    return None if node.tag.endswith(":null") else node.value
