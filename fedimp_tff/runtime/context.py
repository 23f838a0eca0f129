"""A TFF execution context that runs in this process, on pip's TensorFlow."""

import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff.environment import available_cores
from fedimp_tff.runtime import lowering, values
from fedimp_tff.runtime.schedule import Schedule, Workers


class InProcessContext(tff.framework.SyncContext):
    """Runs TFF computations with no subprocess and no port, on CPUs or GPUs.

    Args:
      default_num_clients: The number of clients when no argument says how many.
      threads: How many clients work at once. By default two for each GPU, or else
        one more than the cores, so that a client is ready when another ends.
      devices: TensorFlow devices that take clients in turn. By default every GPU,
        or else the CPU.
    """

    def __init__(
        self,
        default_num_clients: int = 0,
        *,
        threads: int | None = None,
        devices: Sequence[str] | None = None,
    ) -> None:
        gpus = [device.name for device in tf.config.list_logical_devices("GPU")]
        threads = threads or 2 * len(gpus) or available_cores() + 1
        pool = ThreadPoolExecutor(threads, thread_name_prefix="client")
        self._workers = Workers(pool, threads, devices or gpus or ["/CPU:0"])
        self._default_num_clients = default_num_clients
        self._schedules: dict[int, Schedule] = {}
        self._compiling = threading.Lock()

    def invoke(self, comp: tff.Computation, arg: Any) -> Any:
        signature = comp.type_signature
        arguments, counts = [], set()
        if signature.parameter is not None:
            counts = values.count_clients(arg, signature.parameter)
            arguments = values.to_tensors(arg, signature.parameter)
        if len(counts) > 1:
            raise ValueError(
                f"Arguments must agree on the number of clients, got {sorted(counts)}."
            )
        num_clients = counts.pop() if counts else self._default_num_clients
        results = self._schedule(comp).run(arguments, num_clients, self._workers)
        return values.from_tensors(iter(results), signature.result, num_clients)

    def _schedule(self, comp: tff.Computation) -> Schedule:
        # By identity, since hashing a computation serialises all its graphs.
        key = id(comp)
        with self._compiling:
            if key not in self._schedules:
                self._schedules[key] = Schedule(lowering.lower(comp))
                weakref.finalize(comp, self._schedules.pop, key, None)
        return self._schedules[key]


def set_in_process_execution_context(
    default_num_clients: int = 0,
    *,
    threads: int | None = None,
    devices: Sequence[str] | None = None,
) -> None:
    """Makes an `InProcessContext` with these arguments this thread's default."""
    tff.framework.set_default_context(
        InProcessContext(default_num_clients, threads=threads, devices=devices)
    )
