"""Parsers from what users type, in a flag or a file, to checked values.

Each takes text, a list or a dict, and raises `ValueError` with the broken rule.
"""

import codecs
import math
import re
from collections.abc import Callable
from typing import Any

from fedimp_tff.errors import unknown

Parser = Callable[[Any], Any]
MAX_LIST_LENGTH = 10_000


def text(value: Any) -> str:
    if isinstance(value, list | tuple | dict) or not str(value).strip():
        raise ValueError(f"must be one value, got {value!r}.")
    return str(value).strip()


def number(
    low: float, high: float = math.inf, *, above: bool = False, whole: bool = False
) -> Parser:
    """Numbers from `low`, or `above` it, to `high`. 83% is 0.83."""
    rule = f"a {'whole ' * whole}number {'above' if above else 'from'} {low:,}"
    rule += f" to {high:,}" if high < math.inf else ""

    def parse(value: Any) -> float:
        typed = text(value)
        try:
            x = float(typed[:-1] + "e-2" if typed.endswith("%") else typed)
        except ValueError:
            x = math.nan
        fits = math.isfinite(x) and low <= x <= high and not (above and x == low)
        if not fits or (whole and not x.is_integer()):
            raise ValueError(f"must be {rule}, got {typed!r}.")
        return int(x) if whole else x

    return parse


def count(low: int = 1, high: int = 10**9) -> Parser:
    return number(low, high, whole=True)


def choice(kind: str, *choices: str) -> Parser:
    def parse(value: Any) -> str:
        spelling = re.sub(r"[ -]", "_", text(value).lower())
        if spelling not in choices:
            raise unknown(kind, text(value), choices)
        return spelling

    return parse


def boolean(value: Any) -> bool:
    spelling = text(value).lower()
    if spelling not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError(f"must be true or false, got {value!r}.")
    return spelling in ("true", "yes", "on", "1")


def encoding(value: Any) -> str:
    try:
        "".encode(text(value))
        return codecs.lookup(text(value)).name
    except LookupError:
        raise ValueError(
            f"must be an encoding, such as cp1252; got {value!r}."
        ) from None


def several(parse: Parser) -> Parser:
    """A list, or text with commas, without repeats."""

    def parse_all(value: Any) -> tuple[Any, ...]:
        items = value if isinstance(value, list | tuple) else text(value).split(",")
        return tuple(dict.fromkeys(parse(item) for item in items if item != ""))

    return parse_all


def whole_numbers(value: Any) -> tuple[int, ...]:
    """Numbers and ranges, such as 0-4,7."""
    numbers: list[int] = []
    for item in several(text)(value):
        first, _, last = item.partition("-") if item[0] != "-" else (item, "", "")
        span = range(count(0)(first), count(0)(last or first) + 1)
        if not 0 < len(span) <= MAX_LIST_LENGTH - len(numbers):
            raise ValueError(
                f"must rise, and hold up to {MAX_LIST_LENGTH:,}; got {item}."
            )
        numbers += span
    return tuple(dict.fromkeys(numbers))


def pairs(value: Any) -> dict[str, Any]:
    """A mapping, or text such as `a=1,2 b=3`."""
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple):
        return dict(value)
    before, *rest = re.split(r"(?:^|[\s;,]+)(\w+)\s*=", text(value))
    if before or len(set(rest[::2])) < len(rest[::2]):
        raise ValueError(f"must look like name=value, each name once; got {value!r}.")
    return dict(zip(rest[::2], rest[1::2]))


def literal(value: Any) -> bool | int | float | str:
    """A parameter of a user's function, as what it looks like."""
    typed = text(value)
    if typed.lower() in ("true", "false"):
        return boolean(typed)
    if re.fullmatch(r"[-+]?\d+", typed):
        return int(typed)
    return (
        float(typed)
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", typed)
        else typed
    )


def parameters(value: Any) -> tuple[tuple[str, Any], ...]:
    return tuple(sorted((name, literal(item)) for name, item in pairs(value).items()))


_SCENARIOS = ("iid", "dirichlet", "k-classes", "unequal", "real")


def scenario(value: Any) -> str:
    spelling = re.sub(r"[\s_-]+", "-", re.sub(r"\s*\+\s*", "+", text(value).lower()))
    counts = re.fullmatch(r"\d{1,7}\+\d{1,7}(-identical|-two-class)?", spelling)
    if not counts and spelling not in _SCENARIOS:
        paper = ("7+3", "5+5", "3+7", "3+7-identical", "5+5-two-class")
        raise unknown("scenario", text(value), (*paper, *_SCENARIOS))
    return spelling


def participants(value: Any) -> str:
    if not re.fullmatch(r"all|pooled|client-\d+", spelling := text(value).lower()):
        raise unknown("train_on", text(value), ("all", "pooled", "client-N"))
    return spelling


def shard(value: Any) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)\s*/\s*(\d+)", text(value))
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError(f"must be i/n with i from 0 to n − 1, got {value!r}.")
    return int(match[1]), int(match[2])
