"""TensorBoard logs."""

import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from tensorboard.compat.proto import event_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from fedimp_tff.reports.panels import Panel
from fedimp_tff.reports.runs import Run

FILE_NAME = "events.out.tfevents.fedimp"


def write_logs(panels: Sequence[Panel], folder: Path) -> None:
    """A log for each run, with its metric and its losses by round."""
    for stale in folder.rglob(FILE_NAME):
        stale.unlink()
    for panel in panels:
        for contender in panel.contenders:
            for seed, run in contender.runs.items():
                names = (panel.title, contender.label, f"seed-{seed}")
                parts = (urllib.parse.quote(name, "+=, ")[:250] for name in names)
                _write_log(run, folder.joinpath(*parts))


def _write_log(run: Run, folder: Path) -> None:
    metric = run.config["metric"]
    scalars = run.metrics.filter(regex=f"^(test|validation|train)_({metric}|loss)$")
    folder.mkdir(parents=True, exist_ok=True)
    tags = list(scalars.columns)
    with (folder / FILE_NAME).open("wb") as file:
        writer = RecordWriter(file)
        writer.write(event_pb2.Event(file_version="brain.Event:2").SerializeToString())
        for number, row in enumerate(scalars.to_numpy().tolist(), 1):
            event = event_pb2.Event(step=number)
            for tag, value in zip(tags, row):
                event.summary.value.add(tag=tag, simple_value=value)
            writer.write(event.SerializeToString())
