"""Reads a table with a column of labels, and gives its other columns their roles."""

import re

import numpy as np

from fedimp_tff.data import limits
from fedimp_tff.data.cells import Table, key
from fedimp_tff.data.dataset import PART_NAMES, Coded, Options, Source
from fedimp_tff.data.features import Features
from fedimp_tff.data.table_files import open_table
from fedimp_tff.errors import InputError

_LABEL_NAMES = ("label", "class", "target", "y")


def read(path: str, options: Options) -> Source:
    candidates = (options.label_column,) if options.label_column else _LABEL_NAMES
    table = open_table(path, options, candidates)
    found = [name for name in map(key, candidates) if name in table.columns]
    if len(found) != 1 and not options.label_column:
        raise InputError(
            f"{path}: name the column of classes with --label_column. The columns are: "
            f"{', '.join(list(table.columns)[:50])}."
        )
    label, client, group, split = (
        name and table.find(name)
        for name in (
            options.label_column or found[0],
            options.client_column,
            options.group_column,
            options.split_column,
        )
    )
    assert label
    taken = {label, client, group, split, *map(table.find, options.ignore_columns)}
    return Source(
        labels=_labels(table, label),
        parts=_parts(table, split) if split else None,
        sites=table.names(client, required=True) if client else None,
        groups=table.groups(group) if group else None,
        inputs=Features.detect(
            table,
            [name for name in table.columns if name not in taken],
            set(map(table.find, options.category_columns)),
        ),
        notes=(f"label column: {label}",),
    )


def _labels(table: Table, name: str) -> Coded:
    distinct = len(table.columns[name].unique())
    if distinct > min(limits.MAX_CLASSES, max(10, len(table) // 2)):
        raise InputError(
            f"{table.path}: column {name!r} has {distinct:,} different values in "
            f"{len(table):,} rows, too many to be classes."
        )
    labels = table.names(name, required=True)
    for code, text in enumerate(labels.names):
        if (
            key(text) == name
            and np.count_nonzero(labels.codes == code) < len(table) / 20
        ):
            raise table.error(
                name, np.argmax(labels.codes == code), "repeats the header."
            )
    # 1.0 and 1 are one class, and it is called 1.
    whole = (re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text) for text in labels.names)
    return labels._replace(names=tuple(whole))


def _parts(table: Table, name: str) -> np.ndarray:
    parts = table.names(name, required=True)
    for code, text in enumerate(parts.names):
        if key(text) not in PART_NAMES:
            row = np.argmax(parts.codes == code)
            raise table.error(name, row, "is not train, test or validation.")
    return np.array([PART_NAMES[key(text)] for text in parts.names])[parts.codes]
