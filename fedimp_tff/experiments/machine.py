"""Sets TensorFlow and TFF up for a run's device, runtime and threads."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator
from typing import Any

from fedimp_tff import environment
from fedimp_tff.errors import InputError
from fedimp_tff.experiments.settings import Settings


def configure(settings: Settings) -> None:
    """Sets the environment that TensorFlow will read, without loading it."""
    if settings.device == "gpu" and settings.runtime == "native":
        raise InputError("TFF's native runtime has no GPU support. Use in_process.")
    environment.configure_tensorflow(op_threads=settings.op_threads)
    if _is_cpu_only(settings):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def start_tensorflow(settings: Settings) -> str:
    """Loads TensorFlow quietly, and returns the device that will train: cpu or gpu."""
    configure(settings)
    import tensorflow as tf
    import tensorflow_federated as tff

    # This also drops TFF's unused context, which can print an error as Python exits.
    tff.framework.set_default_context(_in_process_context(settings.threads))
    for logger in (tf.get_logger(), logging.getLogger("absl")):
        logger.setLevel(logging.ERROR)
    if not tf.config.get_visible_devices("GPU"):
        if settings.device == "gpu":
            raise InputError(
                "device is gpu, but TensorFlow finds none. It needs NVIDIA's driver, "
                "and the gpu extra: pip install --no-deps -r requirements-gpu.lock."
            )
        return "cpu"
    if _is_cpu_only(settings):
        raise InputError(
            "This process already uses a GPU. Start a new one for the CPU."
        )
    # Or a run would neither repeat nor resume bit for bit.
    tf.config.experimental.enable_op_determinism()
    return "gpu"


@contextlib.contextmanager
def execution_context(settings: Settings) -> Iterator[None]:
    """After `start_tensorflow`, puts this thread on the chosen runtime."""
    import tensorflow_federated as tff

    from fedimp_tff import runtime

    with contextlib.ExitStack() as stack:
        if settings.runtime == "native":
            context = stack.enter_context(runtime.native_context())
            stack.enter_context(tff.framework.get_context_stack().install(context))
        yield


def _is_cpu_only(settings: Settings) -> bool:
    return settings.device == "cpu" or settings.runtime == "native"


@functools.cache
def _in_process_context(threads: int | None) -> Any:
    """Shared, so that runs share compiled rounds and don't fight over cores."""
    from fedimp_tff import runtime

    return runtime.InProcessContext(threads=threads)
