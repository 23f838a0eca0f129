"""The names that users type, and the functions that they stand for.

A function is written `module:function` or `file.py:function`, for built-in parts and
users' own alike. Nothing is imported until it is loaded.
"""

import contextlib
import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from fedimp_tff.errors import InputError, unknown


class Table(NamedTuple):
    kind: str
    module: str
    names: tuple[str, ...]

    def canonical(self, name: str) -> str:
        """A built-in name in its one spelling, or a user's function as it was given."""
        name = name.strip()
        if ":" in name:
            return name
        spelling = _spelling(name)
        if spelling not in self.names:
            raise unknown(self.kind, name, [*self.names, "FILE.py:function"])
        return spelling

    def resolve(self, name: str) -> str:
        name = self.canonical(name)
        return name if ":" in name else f"fedimp_tff.{self.module}:{name}"


ALGORITHMS = Table(
    "algorithm",
    "learning.algorithms",
    (
        *("fedimp", "fedimp_plus", "fedavg", "fedprox", "fedadp"),
        *("fedavgm", "ida", "feddyn", "feddisco", "scaffold", "fedadam", "fedyogi"),
    ),
)
IMPURITIES = Table(
    "impurity", "aggregators.impurity", ("entropy", "gini", "inverse_simpson")
)
MODELS = Table("model", "models", ("mlp", "cnn2", "cnn4"))

# Each named dataset, and what tensorflow-datasets calls it.
DATASETS = {
    "digits": None,
    "emnist": "emnist/balanced",
    "cifar10": "cifar10",
    "mnist": "mnist",
}
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")


def canonical_algorithm(name: str) -> str:
    """One algorithm, or a mix such as `fedimp+fedprox`, in its one spelling."""
    return "+".join(map(ALGORITHMS.canonical, _mixed(name)))


def algorithm_references(name: str) -> list[str]:
    return list(map(ALGORITHMS.resolve, _mixed(name)))


def _mixed(name: str) -> list[str]:
    parts = [""]
    for piece in name.split("+"):
        parts[-1] += piece
        # A path may have a + in it too.
        whole = ":" in parts[-1] or _spelling(parts[-1]) in ALGORITHMS.names
        parts[-1:] = [parts[-1], ""] if whole else [parts[-1] + "+"]
    return [*parts[:-1], parts[-1][:-1]] if parts[-1] else parts[:-1]


def _spelling(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def canonical_dataset(dataset: str) -> str:
    """A built-in name in its one spelling, `tfds:NAME`, or a path that exists."""
    spelling = dataset.strip().lower().replace("-", "")
    if spelling in DATASETS:
        return spelling
    if spelling.startswith("tfds:"):
        return "tfds:" + dataset.strip()[len("tfds:") :]
    path = os.path.expanduser(dataset)
    if os.path.exists(path):
        return path
    if os.sep in path or "." in path:
        raise InputError(f"There is no file or folder {dataset}.")
    raise unknown("dataset", dataset, [*DATASETS, "tfds:NAME", "PATH"])


def load(reference: str) -> Callable:
    """The function that `module:function` or `file.py:function` stands for."""
    location, _, name = reference.rpartition(":")
    path = source_file(reference)
    with blaming(reference):
        if location.endswith(".py"):
            # Named by content, so that a long-lived process sees an edit.
            key = f"{path.stem}_{source_digest(reference)}"
            module = sys.modules.get(key) or _run_file(key, path)
        else:
            module = importlib.import_module(location)
    function = getattr(module, name, None)
    if not callable(function):
        functions = [k for k, v in vars(module).items() if callable(v) and k[0] != "_"]
        raise unknown(f"function in {location}:", name, functions)
    return function


def source_file(reference: str) -> Path:
    location = reference.rpartition(":")[0]
    if location.endswith(".py"):
        if not Path(location).is_file():
            raise InputError(f"There is no file {location}.")
        return Path(location).resolve()
    if os.getcwd() not in sys.path:  # As for `python -m`.
        sys.path.append(os.getcwd())
    try:
        spec = importlib.util.find_spec(location)
    except (ImportError, ValueError):
        spec = None
    if spec is None or spec.origin is None:
        raise InputError(f"There is no module {location!r}.")
    return Path(spec.origin)


def is_users_own(reference: str) -> bool:
    return not reference.startswith("fedimp_tff.")


def source_digest(reference: str) -> str:
    return hashlib.sha256(source_file(reference).read_bytes()).hexdigest()[:16]


@contextlib.contextmanager
def blaming(*references: str) -> Iterator[None]:
    """Turns an error in calling these functions into one message, with its line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if not references:
            raise
        users = list(filter(is_users_own, references))
        if not users:
            raise InputError(str(error)) from error
        where = users[0]
        for frame in traceback.extract_tb(error.__traceback__):
            for reference in users:
                if frame.filename == str(source_file(reference)):
                    where = f"{reference}, line {frame.lineno}"
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error


def _run_file(name: str, path: Path) -> object:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:  # As for a script, so that it finds siblings.
        sys.path.append(str(path.parent))
    try:
        # Not through the loader, whose bytecode cache can miss a quick edit.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
