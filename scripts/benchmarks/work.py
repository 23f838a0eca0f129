"""The work that every simulator is given, in a folder that any environment can read."""

import functools
import json
import os
import time
from multiprocessing import connection
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def folder() -> Path:
    return Path(os.environ["BENCHMARK_WORK"])


@functools.cache
def settings() -> SimpleNamespace:
    return SimpleNamespace(**json.loads((folder() / "settings.json").read_text()))


@functools.cache
def array(name: str) -> np.ndarray:
    """`x`, `y`, `x_test`, `y_test`; `rows` by client; or `cohorts` by round."""
    return np.load(folder() / f"{name}.npy", mmap_mode="r")


def learning_rate(round_number: int) -> float:
    return settings().learning_rate * settings().learning_rate_decay ** (
        round_number - 1
    )


def end_round(accuracy: float) -> None:
    """Reports the round, and waits for this simulator's next turn."""
    _turns().send((time.time(), accuracy))
    _turns().recv()


@functools.cache
def _turns() -> connection.Connection:
    return connection.Client(os.environ["BENCHMARK_TURNS"])
