"""Reads runs from their folders, or from a small archive of their curves."""

import dataclasses
import functools
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedimp_tff.errors import InputError
from fedimp_tff.records import check_record, read_record


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One run. An archived one has no folder, and so no details."""

    config: dict[str, Any]
    metrics: pd.DataFrame
    class_names: Sequence[str]
    failure: str = ""
    folder: Path | None = None

    @property
    def record(self) -> dict[str, Any]:
        return self.config["record"]

    def curve(self, part: str = "test") -> np.ndarray:
        """The run's metric after each round; empty if there is no such `part`."""
        return np.asarray(
            self.metrics.get(f"{part}_{self.config['metric']}", ()), float
        )

    def table(self, name: str) -> pd.DataFrame:
        """The file `name`.csv, or an empty table if the run has none."""
        return _read_csv(self.folder / f"{name}.csv") if self.folder else pd.DataFrame()

    @functools.cached_property
    def site_names(self) -> Sequence[str]:
        return _read_schema(self.folder)["site_names"] if self.folder else ()

    @functools.cached_property
    def histograms(self) -> np.ndarray | None:
        """Label counts as [clients, classes], unless the run hides them."""
        if not self.folder or not (self.folder / "partition.npz").exists():
            return None
        with np.load(self.folder / "partition.npz", allow_pickle=False) as file:
            return file.get("histograms")


def find_runs(path: str | os.PathLike) -> list[Run]:
    """The runs in the folders under `path`, or in the archive that it names."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if path.is_file():
        return _read_archive(path)
    folders = sorted(schema.parent for schema in path.rglob("schema.json"))
    runs = [read_run(f) for f in folders if (f / "config.yaml").exists()]
    if not runs:
        raise InputError(f"There is no run folder in {path}.")
    return runs


def read_run(path: str | os.PathLike) -> Run:
    folder = Path(path).expanduser()
    failure = folder / "failure.txt"
    return Run(
        read_record(folder),
        _read_csv(folder / "metrics.csv"),
        _read_schema(folder)["class_names"],
        failure.read_text().strip() if failure.exists() else "",
        folder,
    )


def to_archive(runs: Sequence[Run]) -> str:
    """A line of JSON for each run, with enough to rebuild the tables and curves."""
    lines = []
    for run in runs:
        config = {k: v for k, v in run.config.items() if v not in (None, [], {})}
        config["dataset"] = Path(config["dataset"]).name
        # Rounded down, so that no round reaches a target that it had missed.
        metrics = {
            name: (np.floor(np.round(values * 1e5, 6)) / 1e5).tolist()
            for name, values in run.metrics.items()
            if name in (f"test_{config['metric']}", f"validation_{config['metric']}")
        }
        metrics |= run.metrics.filter(["epsilon"]).round(4).to_dict("list")
        entry = {
            "config": config,
            "class_names": run.class_names,
            "failure": run.failure,
            "metrics": metrics,
        }
        lines.append(json.dumps(entry, separators=(",", ":")) + "\n")
    return "".join(lines)


def _read_archive(path: Path) -> list[Run]:
    try:
        entries = list(map(json.loads, path.read_bytes().strip().split(b"\n")))
        return [
            Run(
                check_record(entry["config"], path),
                pd.DataFrame(entry["metrics"]),
                entry["class_names"],
                entry["failure"],
            )
            for entry in entries
        ]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not the runs.jsonl of a report.") from error


def _read_schema(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / "schema.json").read_bytes())
    except ValueError as error:
        raise InputError(f"{folder / 'schema.json'} is damaged: {error}") from error


def _read_csv(path: Path) -> pd.DataFrame:
    # A run that is going on, or was killed, may have written half a line.
    whole_lines = path.read_bytes().rpartition(b"\n")[0] if path.exists() else b""
    if not whole_lines:
        return pd.DataFrame()
    try:
        return pd.read_csv(
            io.BytesIO(whole_lines), dtype=float, float_precision="round_trip"
        )
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
