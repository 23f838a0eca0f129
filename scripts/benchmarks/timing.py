"""Runs simulators in processes of their own, and measures them from outside.

They take turns, a round each, so that drift in the machine hits them all alike.
"""

import contextlib
import dataclasses
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing import connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from fedimp_tff.environment import available_cores
from fedimp_tff.experiments.settings import Settings

HERE = Path(__file__).parent


class Simulator(NamedTuple):
    command: Sequence[object]
    environment: Mapping[str, str] = {}


OURS = Simulator((sys.executable, HERE / "with_fedimp.py"))


class Timing(NamedTuple):
    """`seconds` has each round but the first."""

    seconds: np.ndarray
    first_round: float
    peak_mb: float
    accuracy: float

    def __str__(self) -> str:
        return (
            f"{np.median(self.seconds):7.3f} s a round, "
            f"first after {self.first_round:5.1f} s, "
            f"{self.peak_mb:5.0f} MB, accuracy {self.accuracy:.1%}"
        )


@contextlib.contextmanager
def work_folder(settings: Settings) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        values = dataclasses.asdict(settings) | {"cores": available_cores()}
        values["parameters"] = dict(settings.parameters)
        Path(name, "settings.json").write_text(json.dumps(values))
        yield Path(name)


def measure(simulators: Sequence[Simulator], folder: Path, rounds: int) -> list[Timing]:
    with contextlib.ExitStack() as stack:
        runs = [_Run(simulator, folder, stack) for simulator in simulators]
        for _ in range(rounds - 1):
            for run in runs:
                run.take_turn()
    return [
        Timing(np.array(run.seconds[1:]), run.seconds[0], run.peak / 1e6, run.accuracy)
        for run in runs
    ]


def measure_ours(settings: Settings) -> Timing:
    with work_folder(settings) as folder:
        return measure([OURS], folder, settings.rounds)[0]


class _Run:
    """A simulator that has done its first round, and is ended with `stack`."""

    def __init__(
        self, simulator: Simulator, folder: Path, stack: contextlib.ExitStack
    ) -> None:
        self.seconds: list[float] = []
        self.peak, self.accuracy, self._until_look = 0, 0.0, 0.0
        self._started: set[psutil.Process] = set()
        own = Path(tempfile.mkdtemp(dir=folder))
        self._log = own / "log.txt"
        server = stack.enter_context(socket.socket(socket.AF_UNIX))
        server.bind(str(own / "turns"))
        server.listen()
        variables = {
            "BENCHMARK_WORK": str(folder),
            "BENCHMARK_TURNS": str(own / "turns"),
            "PYTHONPATH": str(HERE),
        }
        started = time.time()
        self._process = psutil.Popen(
            list(map(str, simulator.command)),
            env=os.environ | variables | dict(simulator.environment),
            stdout=stack.enter_context(self._log.open("w")),
            stderr=subprocess.STDOUT,
        )
        stack.callback(self._end)
        self._wait_for(server)
        self._turns = connection.Connection(server.accept()[0].detach())
        self._record(started)

    def take_turn(self) -> None:
        started = time.time()
        self._turns.send(None)
        self._record(started)

    def _record(self, started: float) -> None:
        self._wait_for(self._turns)
        try:
            ended, self.accuracy = self._turns.recv()
        except EOFError:
            self._fail()
        self.seconds.append(ended - started)

    def _wait_for(self, source: Any) -> None:
        """Meanwhile, notes the peak memory of all the simulator's processes."""
        next_look = time.time() + self._until_look
        while not connection.wait([source], max(0, next_look - time.time())):
            if self._process.poll() is not None:
                self._fail()
            before = time.process_time()
            with contextlib.suppress(psutil.Error):
                size = sum(p.memory_full_info().pss for p in self._family())
                self.peak = max(self.peak, size)
            # Looking takes time, so hold it to 1% of a core in this simulator's turns.
            next_look = time.time() + max(0.2, 100 * (time.process_time() - before))
        self._until_look = next_look - time.time()

    def _family(self) -> list[psutil.Process]:
        family = [self._process, *self._process.children(recursive=True)]
        self._started.update(family)  # TFF's worker can outlive its parent.
        return family

    def _fail(self) -> None:
        sys.exit(f"{self._process.args} failed:\n{self._log.read_text()[-6000:]}")

    def _end(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._family()
        for process in self._started:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._process.wait()
