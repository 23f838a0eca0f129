"""The files of one run. `docs/run-folder.md` gives their format."""

import contextlib
import csv
import fcntl
import io
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fedimp_tff.errors import InputError
from fedimp_tff.records import FORMAT_VERSION, read_record

_LOGS = ("metrics.csv", "clients.csv")
_CHECKPOINTS = ("checkpoint.npz", "checkpoint-previous.npz")
_UNFINISHED = ".unfinished-"

Rows = Sequence[Mapping[str, Any]]


class RunFolder:
    """Files appear whole. Logs grow, and a checkpoint says how far they count."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. The kernel lets go when this one ends, however."""
        self.path.mkdir(parents=True, exist_ok=True)
        others = [p.name for p in self.path.iterdir() if not p.name.startswith(".")]
        if others and "config.yaml" not in others:
            raise InputError(
                f"{self.path} is not a run folder, and has {others[0]} in it. Choose "
                "another output_dir."
            )
        with (self.path / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another process is using {self.path}.") from None
            for leftover in self.path.glob(f"{_UNFINISHED}*"):
                leftover.unlink()
            yield

    def read_config(self) -> dict[str, Any] | None:
        return read_record(self.path) if (self.path / "config.yaml").exists() else None

    def write_config(
        self, settings: Mapping[str, Any], record: Mapping[str, Any]
    ) -> None:
        config = {"format_version": FORMAT_VERSION, **settings, "record": record}
        self.write_text("config.yaml", yaml.safe_dump(config, sort_keys=False))

    @contextlib.contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        """A path to write to, which becomes `name` once it is whole and on disk."""
        temporary = self.path / f"{_UNFINISHED}{name}"
        try:
            yield temporary
            _flush(temporary)
            temporary.replace(self.path / name)
        finally:
            temporary.unlink(missing_ok=True)

    def write_text(self, name: str, text: str) -> None:
        with self.replacing(name) as path:
            path.write_text(text, encoding="utf-8")

    def write_table(self, name: str, rows: Rows) -> None:
        self.write_text(name, _as_csv(rows, header=True))

    def append(self, name: str, rows: Rows) -> None:
        with (self.path / name).open("a") as file:
            file.write(_as_csv(rows, header=not file.tell()))

    def log_sizes(self) -> list[int]:
        paths = [self.path / name for name in _LOGS]
        return [path.stat().st_size if path.exists() else 0 for path in paths]

    def count_release(self) -> int:
        """Counts a private round before it runs, so that no crash hides its cost."""
        with (path := self.path / "private-rounds.txt").open("a") as file:
            file.write("|")
        _flush(path)
        return path.stat().st_size

    def save_checkpoint(
        self, arrays: Mapping[str, Any], log_sizes: Sequence[int]
    ) -> None:
        checksums = self._checksums(log_sizes)
        newest, previous = (self.path / name for name in _CHECKPOINTS)
        for name, size in zip(_LOGS, log_sizes):
            if size:
                _flush(self.path / name)
        with self.replacing(newest.name) as path:
            np.savez(path, **arrays, log_sizes=log_sizes, log_checksums=checksums)
            if newest.exists():
                newest.replace(previous)

    def restore(self) -> tuple[dict[str, np.ndarray] | None, list[str]]:
        """The newest sound checkpoint, if any, and the names of damaged ones.

        The logs are cut back to it: the rounds after it will be done again.
        """
        damaged, found = [], None
        for path in (self.path / name for name in _CHECKPOINTS):
            if path.exists() and found is None and (found := self._read(path)) is None:
                damaged.append(path.name)
                path.replace(path.with_suffix(".damaged"))
        sizes = [0] * len(_LOGS) if found is None else found["log_sizes"]
        for name, size, now in zip(_LOGS, sizes, self.log_sizes()):
            if now > size:
                os.truncate(self.path / name, size)
        return found, damaged

    def _read(self, checkpoint: Path) -> dict[str, np.ndarray] | None:
        try:
            with zipfile.ZipFile(checkpoint) as archive:
                if archive.testzip():
                    return None
            with np.load(checkpoint, allow_pickle=False) as file:
                arrays = dict(file)
            checksums = self._checksums(arrays["log_sizes"])
        except (zipfile.BadZipFile, ValueError, EOFError, KeyError, FileNotFoundError):
            return None
        return arrays if checksums == arrays["log_checksums"].tolist() else None

    def _checksums(self, sizes: Sequence[int]) -> list[int]:
        return [
            zlib.crc32((self.path / name).read_bytes()[:size]) if size else 0
            for name, size in zip(_LOGS, sizes)
        ]


def _as_csv(rows: Rows, *, header: bool) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    if header:
        writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
