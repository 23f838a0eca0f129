"""TFF's own runtime, with a worker process that can't outlive or hang this one."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
import portpicker
import tensorflow_federated as tff

_WORKER = Path(tff.__file__).parent / "data" / "worker_binary"
# Has the kernel kill the worker when its parent ends: prctl(PR_SET_PDEATHSIG, SIGKILL).
# It is a program of its own, since Python may crash in a fork of a threaded process.
_LAUNCHER = """
import ctypes, os, sys
ctypes.CDLL(None).prctl(1, 9)
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


@contextlib.contextmanager
def native_context(default_num_clients: int = 0) -> Iterator[tff.framework.SyncContext]:
    """Starts TFF's worker, yields a context that uses it, and then ends it.

    The worker has no GPU or XLA support, and takes at most 100 MiB of data a client.
    It listens on every network interface, with no authentication.
    """
    port = portpicker.pick_unused_port()
    worker = subprocess.Popen(
        [sys.executable, "-Ic", _LAUNCHER, str(os.getpid()), _WORKER, f"--port={port}"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for us to handle.
    )
    options = [
        ("grpc.max_send_message_length", -1),
        ("grpc.max_receive_message_length", -1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.enable_http_proxy", 0),
    ]
    channel = grpc.insecure_channel(f"127.0.0.1:{port}", options)
    stub = tff.framework.RemoteExecutorGrpcStub(channel)

    def connect(cardinalities: dict[Any, int]) -> tff.framework.RemoteExecutor:
        # TFF comes back here after each lost connection, and would do so for ever.
        while worker.poll() is None and not stub.is_ready:
            time.sleep(0.05)
        if worker.poll() is not None:
            raise ChildProcessError(f"TFF's worker ended with code {worker.poll()}.")
        executor = tff.framework.RemoteExecutor(stub)
        executor.set_cardinalities({tff.CLIENTS: default_num_clients, **cardinalities})
        return executor

    try:
        yield tff.framework.SyncExecutionContext(
            tff.framework.ResourceManagingExecutorFactory(connect),
            compiler_fn=_compile,
            transform_args=tff.tensorflow.transform_args,
            transform_result=tff.tensorflow.transform_result,
        )
    finally:
        worker.kill()
        worker.wait()


def _compile(computation: tff.Computation) -> tff.Computation:
    simulated = tff.backends.test.replace_secure_intrinsics_with_bodies(computation)
    return tff.backends.native.desugar_and_transform_to_native(simulated)
