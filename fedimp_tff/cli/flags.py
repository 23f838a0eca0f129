"""Every setting as an absl flag."""

import dataclasses
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from absl import flags

from fedimp_tff import names
from fedimp_tff.errors import InputError, unknown
from fedimp_tff.experiments import grid, parsers
from fedimp_tff.experiments.config_files import PRESETS, read_config
from fedimp_tff.experiments.settings import FIELDS, GROUPS, Settings, parse_setting

_FIELDS = FIELDS | grid.GRID_FIELDS
_CONFIG_HELP = f"A YAML file of settings, or a preset: {', '.join(PRESETS)}. Flags win."


class Request(NamedTuple):
    """A parsed command line. `flags` has only those that were given."""

    command: str
    arguments: list[str]
    flags: dict[str, Any]

    def expect(self, *arguments: str, flags: Iterable[str]) -> None:
        """Refuses other arguments and flags, which would be ignored in silence."""
        if len(self.arguments) != len(arguments):
            usage = " ".join(["fedimp", self.command, *arguments, "[--name=value ...]"])
            raise InputError(
                f"Usage: {usage}; got {' '.join(self.arguments) or 'too little'}."
            )
        allowed = list(flags)
        for name in sorted(self.flags.keys() - allowed):
            raise unknown(f"flag for {self.command}:", name, allowed)

    def settings(self) -> tuple[Settings, grid.Grid]:
        """The flags over the config. The digits have a preset of their own."""
        given = dict(self.flags)
        config = read_config(given.pop("config")) if "config" in given else {}
        dataset = names.canonical_dataset((config | given).get("dataset", "digits"))
        if dataset == "digits" and "config" not in self.flags:
            config = read_config("digits")
        return grid.combine(config, given | {"dataset": dataset})

    def one_run(self) -> Settings:
        self.expect(flags=["config", *FIELDS])
        return grid.for_scenario(*self.settings())


def parse(words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """The words that are not flags, and the parsed value of each given flag."""
    values = flags.FlagValues()
    flags.DEFINE_string("config", None, _CONFIG_HELP, values)
    for name, field in _FIELDS.items():
        is_switch = field.metadata["parse"] is parsers.boolean
        define = flags.DEFINE_boolean if is_switch else flags.DEFINE_string
        define(name, None, field.metadata["help"], values)
    try:
        _, *rest = values(["fedimp", *map(_with_underscores, words)])
    except flags.UnrecognizedFlagError as error:
        raise unknown("flag", error.flagname, ["config", *_FIELDS]) from None
    except flags.Error as error:
        raise InputError(str(error)) from None
    if not rest:
        raise InputError("Name a command. See fedimp --help.")
    given = {name: values[name].value for name in values if values[name].present}
    parsed = {
        n: parse_setting(n, v, _FIELDS) for n, v in given.items() if n != "config"
    }
    return rest, given | parsed


def help_text(commands: Iterable[str]) -> str:
    lines = ["Usage: fedimp COMMAND [--name=value ...]", ""]
    lines += [f"  {command}" for command in commands]
    lines += ["", _entry("--config", _CONFIG_HELP)]
    for group in (*GROUPS, grid.Grid):
        lines += ["", f"{group.__doc__}:"]
        for field in dataclasses.fields(group):
            default = shown_default(field)
            lines.append(
                _entry(
                    f"--{field.name}{default and '='}{default}", field.metadata["help"]
                )
            )
    return "\n".join(lines)


def shown_default(field: dataclasses.Field) -> str:
    if isinstance(field.default, tuple):
        return ",".join(field.default)
    return "" if field.default is None else str(field.default).lower()


def _entry(flag: str, text: str) -> str:
    return f"  {flag}\n" + textwrap.indent(textwrap.fill(text, 74), " " * 6)


def _with_underscores(word: str) -> str:
    """Lets --output-dir stand for --output_dir."""
    name, equals, value = word.partition("=")
    if not name.startswith("--"):
        return word
    return "--" + name[2:].replace("-", "_") + equals + value
