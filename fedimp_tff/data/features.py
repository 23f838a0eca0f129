"""Turns a table's columns into a model's inputs.

A column of numbers is scaled to mean 0 and variance 1. Its gaps become the mean and,
if the training rows have any, are flagged in one more input. A column of categories
is one-hot, with a gap as a category of its own; one that training never saw is all
zeros. The fitted encoding is plain JSON, a dict for each column.
"""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from fedimp_tff.data import limits
from fedimp_tff.data.cells import Table
from fedimp_tff.data.dataset import Coded, listing
from fedimp_tff.environment import available_cores
from fedimp_tff.errors import InputError

Encoding = dict[str, Any]

_ID_NAME = re.compile(r"(.*[ _.-])?id|index|unnamed: 0|__index_level_0__")
_NOT_CATEGORIES = {
    "a date or a time": r"^(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}:\d\d)",
    "a number with a unit": r"^([-+]?[$€£¥] ?[-+]?\d[\d.,]*"
    r"|[-+]?\d[\d., ]*[\s\x{a0}]?[%$€£¥])$",
}


class Features:
    """Columns that have been read as numbers or categories, but not yet encoded."""

    def __init__(
        self,
        table: Table,
        values: dict[str, np.ndarray | Coded],
        ids: Sequence[str] = (),
    ) -> None:
        self._table, self._values, self._ids = table, values, ids

    @classmethod
    def detect(
        cls, table: Table, names: Sequence[str], categories: Collection[str] = ()
    ) -> "Features":
        """Reads each column but `categories` as what most of its cells are."""
        ids = [n for n in names if n not in categories and _ID_NAME.fullmatch(n)]

        def read(name: str) -> np.ndarray | Coded:
            if name in categories:
                return table.names(name)
            if table.holds_numbers(name):
                return table.numbers(name)
            return _plausible_categories(table, name)

        kept = [name for name in names if name not in ids]
        with ThreadPoolExecutor(available_cores()) as pool:
            return cls(table, dict(zip(kept, pool.map(read, kept))), ids)

    @classmethod
    def following(cls, table: Table, encodings: Sequence[Encoding]) -> "Features":
        """Reads new rows as the columns of an earlier `fit`."""

        def read(encoding: Encoding) -> np.ndarray | Coded:
            name = table.find(encoding["name"])
            return (
                table.names(name) if "categories" in encoding else table.numbers(name)
            )

        return cls(table, {encoding["name"]: read(encoding) for encoding in encodings})

    def fit(self, training: np.ndarray) -> tuple[Encoding, ...]:
        """The encoding of each column that has any value among the `training` rows."""
        encodings: list[Encoding] = []
        for name, values in self._values.items():
            if isinstance(values, Coded):
                seen = np.flatnonzero(np.bincount(values.codes[training]))
                categories = [self._table.identity(values.names[code]) for code in seen]
                if len(categories) > limits.MAX_CATEGORIES:
                    raise InputError(
                        f"{self._table.path}: column {name!r} has {len(categories):,} "
                        f"categories, and the limit is {limits.MAX_CATEGORIES:,}."
                    )
                if any(categories):
                    encodings.append({"name": name, "categories": categories})
            elif len(known := values[training & ~np.isnan(values)]):
                scaler = StandardScaler().fit(known[:, None])
                mean, scale = scaler.mean_.item(), scaler.scale_.item()
                gaps = len(known) < np.count_nonzero(training)
                encodings.append(
                    {"name": name, "mean": mean, "scale": scale, "gaps": gaps}
                )
        if not encodings:
            raise InputError(f"{self._table.path} has no column left to learn from.")
        return tuple(encodings)

    def transform(self, encodings: Sequence[Encoding]) -> np.ndarray:
        widths = [
            len(e["categories"]) if "categories" in e else 1 + e["gaps"]
            for e in encodings
        ]
        rows = len(self._table)
        limits.check_fits(f"{self._table.path}, once encoded,", 4 * rows * sum(widths))
        inputs = np.zeros((sum(widths), rows), np.float32)
        for encoding, block in zip(encodings, np.split(inputs, np.cumsum(widths))):
            values = self._values[encoding["name"]]
            if isinstance(values, Coded):
                code_of = {
                    self._table.identity(n): c for c, n in enumerate(values.names)
                }
                for row, category in zip(block, encoding["categories"]):
                    row[:] = values.codes == code_of.get(category, -1)
            else:
                gaps = np.isnan(values)
                block[0] = np.where(
                    gaps, 0, (values - encoding["mean"]) / encoding["scale"]
                )
                block[1:] = gaps
        return inputs.T

    def describe(self, encodings: Sequence[Encoding]) -> tuple[str, ...]:
        lines = []
        for encoding in encodings[:40]:
            if "categories" in encoding:
                shown = [name or "(empty)" for name in encoding["categories"]]
                kind = f"categories {listing(shown)}"
            else:
                kind = (
                    "number" + ", gaps flagged and set to the mean" * encoding["gaps"]
                )
            lines.append(f"column {encoding['name']}: {kind}")
        if len(encodings) > 40:
            lines.append(f"and {len(encodings) - 40} more columns")
        used = {encoding["name"] for encoding in encodings}
        empty = [name for name in self._values if name not in used]
        for reason, names in (("ids", list(self._ids)), ("empty", empty)):
            if names:
                lines.append(f"left out as {reason}: {listing(names)}")
        return tuple(lines)


def _plausible_categories(table: Table, name: str) -> Coded:
    advice = "Name the column in --ignore_columns or --category_columns, or mend it."
    where = f"{table.path}: column {name!r}"
    for kind, pattern in _NOT_CATEGORIES.items():
        if table.share_matching(name, pattern) > 0.5:
            raise InputError(f"{where} holds {kind}, not plain numbers. {advice}")
    distinct = len(table.columns[name].unique())
    if distinct > min(limits.MAX_CATEGORIES, max(10, len(table) // 2)):
        raise InputError(
            f"{where} has {distinct:,} texts, too many for categories. {advice}"
        )
    return table.names(name)
