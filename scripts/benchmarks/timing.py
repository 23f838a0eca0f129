"""Runs one simulator in a process of its own, and measures it from outside."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from fedimp_tff.environment import available_cores
from fedimp_tff.experiments.settings import Settings

HERE = Path(__file__).parent
OURS = (sys.executable, HERE / "with_fedimp.py")


class Timing(NamedTuple):
    seconds: float
    first_round: float
    peak_mb: float
    accuracy: float

    def __str__(self) -> str:
        return (
            f"{self.seconds:7.3f} s a round, first after {self.first_round:5.1f} s, "
            f"{self.peak_mb:5.0f} MB, accuracy {self.accuracy:.1%}"
        )


@contextlib.contextmanager
def work_folder(settings: Settings) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        values = dataclasses.asdict(settings) | {"cores": available_cores()}
        values["parameters"] = dict(settings.parameters)
        Path(name, "settings.json").write_text(json.dumps(values))
        yield Path(name)


def measure(
    command: Sequence[object], folder: Path, environment: Mapping[str, str] = {}
) -> Timing:
    """The median round but the first, and the peak memory of all its processes."""
    rounds, log = folder / "rounds.txt", folder / "log.txt"
    rounds.unlink(missing_ok=True)
    variables = {"BENCHMARK_WORK": str(folder), "PYTHONPATH": str(HERE), **environment}
    started, peak, seen = time.time(), 0, set()
    with log.open("w") as output:
        process = psutil.Popen(
            list(map(str, command)),
            env=os.environ | variables,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        while process.poll() is None:
            before = time.process_time()
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                seen.update(family)
                peak = max(peak, sum(p.memory_full_info().pss for p in family))
            # Looking takes time, so hold it to 1% of a core.
            time.sleep(max(0.2, 100 * (time.process_time() - before)))
    for straggler in seen:  # TFF's worker can outlive its parent.
        with contextlib.suppress(psutil.Error):
            straggler.kill()
    if process.returncode:
        sys.exit(f"{command} failed:\n{log.read_text()[-6000:]}")
    times, accuracies = np.loadtxt(rounds).T
    return Timing(
        np.median(np.diff(times)), times[0] - started, peak / 1e6, accuracies[-1]
    )


def measure_ours(settings: Settings) -> Timing:
    with work_folder(settings) as folder:
        return measure(OURS, folder)
