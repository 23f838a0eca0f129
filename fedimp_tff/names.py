"""The names that users type, and the functions that they stand for.

A function is written `module:function` or `file.py:function`, for built-in parts and
users' own alike. Nothing is imported until it is loaded.
"""

import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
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
        spelling = name.lower().replace("-", "_")
        if spelling not in self.names:
            raise unknown(self.kind, name, [*self.names, "FILE.py:function"])
        return spelling

    def resolve(self, name: str) -> str:
        name = self.canonical(name)
        return name if ":" in name else f"fedimp_tff.{self.module}:{name}"


ALGORITHMS = Table(
    "algorithm", "learning.algorithms", ("fedimp", "fedavg", "fedprox", "fedadp")
)
IMPURITIES = Table(
    "impurity", "aggregators.impurity", ("entropy", "gini", "inverse_simpson")
)
MODELS = Table("model", "models", ("mlp", "cnn2", "cnn4"))


def load(reference: str) -> Callable:
    """The function that `module:function` or `file.py:function` stands for."""
    location, _, name = reference.rpartition(":")
    path = source_file(reference)
    try:
        if location.endswith(".py"):
            # Named by content, so that a long-lived process sees an edit.
            module = sys.modules.get(key := f"{path.stem}_{source_digest(reference)}")
            module = module or _run_file(key, path)
        else:
            module = importlib.import_module(location)
    except Exception as error:
        raise blame(reference, error) from error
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


def source_digest(reference: str) -> str:
    return hashlib.sha256(source_file(reference).read_bytes()).hexdigest()[:16]


def blame(reference: str, error: BaseException) -> InputError:
    """An error in a user's code as one message, with the line where that is known."""
    path = str(source_file(reference))
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == path]
    own = reference.startswith("fedimp_tff.")
    where = f", line {lines[-1]}" if lines else ""
    cause = f"{reference}{where}: {type(error).__name__}: {error}"
    return InputError(str(error) if own else cause)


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
