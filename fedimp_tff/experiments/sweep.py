"""Does many runs: on this machine's cores, or on a Dask cluster's workers.

Either way each run is one call of `attempt`, given to a `concurrent.futures.Executor`.
A run resumes from its folder, so one whose worker dies is simply called again.
"""

import contextlib
import math
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from fedimp_tff.environment import available_cores
from fedimp_tff.errors import InputError, RunFailed
from fedimp_tff.experiments import machine, scenarios
from fedimp_tff.experiments.settings import Settings


class Outcome(NamedTuple):
    settings: Settings
    error: str | None


def run_all(
    runs: Sequence[Settings], scheduler: str | None = None, listener: Any = None
) -> Iterator[Outcome]:
    """Yields each run's outcome as it ends. One run's failure doesn't stop the others.

    Args:
      runs: Settings, each with its own `output_dir`.
      scheduler: The address of a Dask scheduler, whose workers see the same files.
      listener: A `run.Listener`, told of the rounds that run in this process.
    """
    if not runs:
        return
    pool = _cluster(scheduler) if scheduler else _this_machine(runs, listener)
    with pool as (executor, extra):
        pending = [
            executor.submit(attempt, settings, os.getcwd(), extra) for settings in runs
        ]
        try:
            for future in futures.as_completed(pending):
                try:
                    yield Outcome(runs[pending.index(future)], future.result())
                except (
                    Exception
                ) as error:  # Such as a run that keeps killing its workers.
                    yield Outcome(
                        runs[pending.index(future)], f"{type(error).__name__}: {error}"
                    )
        finally:
            for future in pending:
                future.cancel()


def attempt(settings: Settings, directory: str, listener: Any) -> str | None:
    """Does one run, and returns what went wrong, if anything."""
    try:
        os.chdir(directory)  # A worker may have been started anywhere.
        machine.start_tensorflow(settings)
        from fedimp_tff.experiments import run

        run.run(settings, listener)
    except (InputError, RunFailed, OSError) as error:
        return str(error)
    return None


@contextlib.contextmanager
def _this_machine(runs: Sequence[Settings], listener: Any) -> Iterator[Any]:
    from fedimp_tff.experiments import run

    first, listener = runs[0], listener or run.Listener()
    cohort = first.clients_per_round or scenarios.num_clients(
        first, scenarios.load_dataset(first)
    )
    # Runs share one pool of client threads. It takes this many to keep that full.
    at_once = math.ceil((first.threads or available_cores()) / cohort)
    stopping = threading.Event()

    def on_round(row: dict[str, Any]) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt  # The run saves itself, as it does on Ctrl-C.
        listener.on_round(row)

    with futures.ThreadPoolExecutor(at_once, thread_name_prefix="run") as executor:
        try:
            yield executor, listener._replace(on_round=on_round)
        finally:
            stopping.set()


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise InputError(
            "scheduler needs the cluster extra: dask[distributed]."
        ) from None
    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False), None
