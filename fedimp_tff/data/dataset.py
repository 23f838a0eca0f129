"""What a source gives, and what training takes."""

import dataclasses
import functools
import hashlib
import json
from typing import Any, NamedTuple

import numpy as np

TRAIN, TEST, VALIDATION = 0, 1, 2
PART_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """How to read a source. Each field is the CLI setting of the same name."""

    label_column: str | None = None
    client_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    category_columns: tuple[str, ...] = ()
    decimal: str | None = None
    encoding: str = "utf-8"
    letter_case: str | None = None
    client_folders: bool = False
    image_size: int | None = None
    test_fraction: float = 0.2
    validation_fraction: float = 0.0
    split_seed: int = 0


class Coded(NamedTuple):
    """A name for each row, as its position in `names`."""

    codes: np.ndarray
    names: tuple[str, ...]

    @classmethod
    def of(cls, values: Any) -> "Coded":
        names, codes = np.unique(values, return_inverse=True)
        if names.dtype.kind == "f" and (names == names.round()).all():
            names = names.astype(np.int64)
        return cls(codes, tuple(names.astype(str).tolist()))


class Source(NamedTuple):
    """All rows of a source, before they are split.

    Attributes:
      inputs: An array, or a `features.Features` that is still to be fitted.
      parts: `TRAIN`, `TEST` or `VALIDATION` for each row, if the source says.
      groups: Rows with the same number must stay on one side of any split.
      notes: What was done in reading, for the user.
    """

    inputs: Any
    labels: Coded
    parts: np.ndarray | None = None
    sites: Coded | None = None
    groups: np.ndarray | None = None
    notes: tuple[str, ...] = ()


class Examples(NamedTuple):
    """Inputs, class numbers and, with real clients, the site of each example."""

    x: np.ndarray
    y: np.ndarray
    site: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Examples":
        site = None if self.site is None else self.site[rows]
        return Examples(self.x[rows], self.y[rows], site)


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """A classification task. Images are uint8, N×H×W×C.

    Attributes:
      columns: For a table, how each column became inputs; see `features`.
    """

    train: Examples
    test: Examples
    validation: Examples | None
    class_names: tuple[str, ...]
    site_names: tuple[str, ...] = ()
    columns: tuple[dict[str, Any], ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.train.x.shape[1:]

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def class_counts(self) -> np.ndarray:
        """The training examples of each class."""
        return np.bincount(self.train.y, minlength=self.num_classes)

    @property
    def schema(self) -> dict[str, Any]:
        """All that is needed to prepare new rows and to name the predictions."""
        return {
            "input_shape": self.input_shape,
            "input_dtype": self.train.x.dtype.name,
            "class_names": self.class_names,
            "site_names": self.site_names,
            "columns": self.columns,
        }

    @functools.cached_property
    def digest(self) -> str:
        return digest(self.schema, *self.train, *self.test, *(self.validation or ()))

    def describe(self) -> str:
        sizes = f"{len(self.train.y):,} training and {len(self.test.y):,} test examples"
        if self.validation:
            sizes += f", and {len(self.validation.y):,} for validation"
        shape = "×".join(map(str, self.input_shape))
        lines = [
            f"{sizes}; inputs {shape} {self.train.x.dtype}",
            f"{self.num_classes} classes: {listing(self.class_names)}",
        ]
        if self.site_names:
            lines.append(f"{len(self.site_names)} clients: {listing(self.site_names)}")
        return "\n".join([*lines, *self.notes])


def digest(schema: dict[str, Any], *arrays: np.ndarray | None) -> str:
    result = hashlib.sha256(json.dumps(schema).encode())
    for array in arrays:
        if array is not None:
            result.update(np.ascontiguousarray(array).data)
    return result.hexdigest()[:16]


def listing(names: tuple[str, ...] | list[str], most: int = 12) -> str:
    shown = (name if name.isprintable() else repr(name) for name in names[:most])
    return ", ".join(shown) + (", ..." if len(names) > most else "")
