"""The run loop: trains, logs and checkpoints one run, from wherever it had got to."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedimp_tff import data
from fedimp_tff.errors import RunFailed
from fedimp_tff.experiments import assembly, machine, provenance, scenarios
from fedimp_tff.experiments.run_folder import RunFolder
from fedimp_tff.experiments.settings import Settings
from fedimp_tff.experiments.trainer import Snapshot, Trainer

# Rounds repeat exactly, so a crash costs only the time since the last checkpoint.
CHECKPOINT_SECONDS = 20.0
_MOST_TIME_SAVING = 0.02

# The metric after each round, on the test set and on any validation set.
_Curves = dict[str, list[float]]


class Listener(NamedTuple):
    """Is told of each new row of `metrics.csv`, and of anything else worth saying."""

    on_round: Callable[[dict[str, Any]], None] = lambda row: None
    on_note: Callable[[str], None] = lambda note: None


class _Progress(NamedTuple):
    """A snapshot and its logs, replaced as one so that Ctrl-C can't split them."""

    snapshot: Snapshot
    log_sizes: list[int]
    rounds: int


def run(settings: Settings, listener: Listener | None = None) -> pd.DataFrame:
    """Makes `settings.output_dir` hold this run, finished, and returns its metrics."""
    assert settings.output_dir
    listener = listener or Listener()
    folder = RunFolder(settings.output_dir)
    dataset = scenarios.load_dataset(settings)
    device = machine.start_tensorflow(settings)
    settings, partition = resolve(settings, dataset)
    record = provenance.make_record(settings, dataset, device)

    with folder.locked():
        provenance.check_same_run(folder, settings, record)
        saved, damaged = folder.restore()
        done = 0 if saved is None else int(saved["rounds"])
        for name in damaged:
            listener.on_note(
                f"{folder.path / name} is damaged or doesn't match the logs."
            )
        curves = _read_curves(settings) if done else _no_curves()
        if _is_finished(settings, curves) and (folder.path / "model.keras").exists():
            _note_new_target(folder, settings)
            return _read_metrics(folder)

        with machine.execution_context(settings):
            trainer = Trainer(settings, dataset, partition, device)
            record |= {
                "cohort": trainer.cohort_size,
                "client_bytes": trainer.traffic._asdict(),
            }
            provenance.describe_run(folder, settings, record, dataset, partition)
            (folder.path / "failure.txt").unlink(missing_ok=True)
            if done:
                listener.on_note(f"Resuming {folder.path} after round {done}.")
            snapshot = trainer.start() if saved is None else trainer.from_arrays(saved)
            progress = _Progress(snapshot, folder.log_sizes(), done)
            _train(settings, trainer, folder, progress, curves, listener)
        return _read_metrics(folder)


def rounds_left(settings: Settings) -> int:
    """At most how many rounds a resolved run still needs, going by its log."""
    try:
        curves = _read_curves(settings)
    except (OSError, ValueError):
        return settings.rounds
    done = len(curves["test"])
    return 0 if _is_finished(settings, curves) else settings.rounds - done


def resolve(
    settings: Settings, dataset: data.Dataset
) -> tuple[Settings, data.partitioners.Partition]:
    """`settings` with every choice made, as in `config.yaml`, and the partition."""
    settings = assembly.fit_to_algorithm(scenarios.fit_to_data(settings, dataset))
    partition = scenarios.make_partition(settings, dataset)
    sizes = np.array([len(rows) for rows in partition])
    return assembly.fit_to_clients(settings, sizes), partition


def _train(
    settings: Settings,
    trainer: Trainer,
    folder: RunFolder,
    progress: _Progress,
    curves: _Curves,
    listener: Listener,
) -> None:
    next_save = time.monotonic() + CHECKPOINT_SECONDS
    try:
        while not _is_finished(settings, curves):
            snapshot, row = _one_round(settings, trainer, folder, progress)
            progress = _Progress(snapshot, folder.log_sizes(), progress.rounds + 1)
            _extend(curves, settings, row)
            listener.on_round(row)
            if (now := time.monotonic()) > next_save:
                _save(trainer, folder, progress)
                cost = time.monotonic() - now
                next_save = now + max(CHECKPOINT_SECONDS, cost / _MOST_TIME_SAVING)
    except RunFailed as error:
        _save(trainer, folder, progress)
        message = f"Round {progress.rounds + 1} failed. {error}"
        folder.write_text("failure.txt", message + "\n")
        raise RunFailed(
            f"{message} {folder.path} keeps the state before it."
        ) from error
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):
            _save(trainer, folder, progress)
        raise
    _save(trainer, folder, progress)


def _one_round(
    settings: Settings, trainer: Trainer, folder: RunFolder, progress: _Progress
) -> tuple[Snapshot, dict[str, Any]]:
    started, number = time.perf_counter(), progress.rounds + 1
    privacy = {}
    if settings.noise_multiplier is not None:
        releases = max(folder.count_release(), number)
        privacy = {"epsilon": trainer.epsilon(releases), "delta": settings.delta}
    snapshot, metrics = trainer.train(progress.snapshot)
    scores = trainer.evaluate(snapshot)
    if not math.isfinite(scores["test_loss"]):
        raise RunFailed("The model diverged: its test loss is not finite.")

    row = {"round": number, **scores}
    row |= {f"train_{name}": value for name, value in metrics.get("train", {}).items()}
    if settings.secure_aggregation and not privacy:
        row |= metrics["aggregator"]
    row |= privacy | {"learning_rate": metrics["learning_rate"]}
    row["seconds"] = round(time.perf_counter() - started, 4)
    if clients := metrics.get("clients"):
        rows = (
            {"round": number, **dict(zip(clients, v))} for v in zip(*clients.values())
        )
        folder.append("clients.csv", sorted(rows, key=lambda row: row["client"]))
    folder.append("metrics.csv", [row])
    return snapshot, row


def _save(trainer: Trainer, folder: RunFolder, progress: _Progress) -> None:
    if not progress.rounds:
        return
    # The checkpoint comes last, so that one that says "finished" vouches for the rest.
    with folder.replacing("model.keras") as path:
        trainer.save_model(progress.snapshot, path)
    for name, rows in trainer.breakdown(progress.snapshot).items():
        folder.write_table(f"{name}.csv", rows)
    arrays = trainer.to_arrays(progress.snapshot)
    arrays["rounds"] = np.array(progress.rounds)
    folder.save_checkpoint(arrays, progress.log_sizes)


def _is_finished(settings: Settings, curves: _Curves) -> bool:
    # Stopping on the test set alone would let it sway a choice made on validation.
    reached = (max(c) >= (settings.target_accuracy or 0) for c in curves.values() if c)
    stops = settings.stop_at_target and bool(curves["test"]) and all(reached)
    return stops or len(curves["test"]) >= settings.rounds


def _read_curves(settings: Settings) -> _Curves:
    assert settings.output_dir
    curves = _no_curves()
    for row in _read_metrics(RunFolder(settings.output_dir)).to_dict("records"):
        _extend(curves, settings, row)
    return curves


def _no_curves() -> _Curves:
    return {"test": [], "validation": []}


def _extend(curves: _Curves, settings: Settings, row: dict[str, Any]) -> None:
    for part, curve in curves.items():
        if (column := f"{part}_{settings.metric}") in row:
            curve.append(row[column])


def _note_new_target(folder: RunFolder, settings: Settings) -> None:
    config = folder.read_config()
    assert config
    if config["target_accuracy"] != settings.target_accuracy:
        record = config.pop("record")
        folder.write_config(
            config | {"target_accuracy": settings.target_accuracy}, record
        )


def _read_metrics(folder: RunFolder) -> pd.DataFrame:
    return pd.read_csv(folder.path / "metrics.csv", float_precision="round_trip")
