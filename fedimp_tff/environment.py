"""The settings that TensorFlow reads from the environment as it loads."""

import ctypes
import math
import os
from pathlib import Path

# Options of glibc's `mallopt`, by their numbers in malloc.h.
_M_MXFAST, _M_TOP_PAD, _M_MMAP_MAX = 1, -2, -4


def configure_tensorflow(*, op_threads: int = 1, quiet: bool = True) -> None:
    """Tunes TensorFlow for many clients at once. Call it before importing TensorFlow.

    A variable that is already set keeps its value. It also has this process keep the
    memory that it frees, unless `TF_ONEDNN_USE_SYSTEM_ALLOCATOR` is 0.

    Args:
      op_threads: Threads inside each operation. One is fastest when there is a
        client for each core, and makes results independent of the core count.
      quiet: Whether to hide TensorFlow's native log.
    """
    defaults = {
        "TF_ENABLE_ONEDNN_OPTS": "1",  # Off by default on many processors.
        "TF_NUM_INTRAOP_THREADS": str(op_threads),
        "TF_NUM_INTEROP_THREADS": str(available_cores()),
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "NO_GCE_CHECK": "true",  # Or tensorflow-datasets probes for Google's cloud.
    }
    if quiet:
        defaults["TF_CPP_MIN_LOG_LEVEL"] = "3"
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    if os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1") == "1":
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """Has `malloc` keep a step's buffers for the next, and not return them to Linux.

    It has a pool for each thread. TensorFlow's allocator has one for all, so a buffer
    moves from core to core, which is slow when they share no cache.
    """
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TOP_PAD, 64 << 20)  # The size of one heap.
    mallopt(_M_MXFAST, 0)  # Or crumbs between large buffers keep them from merging.


def available_cores() -> int:
    """The cores of this process's allocation, which may be fewer than the host's."""
    limits = [len(os.sched_getaffinity(0))]
    if slurm := os.environ.get("SLURM_CPUS_PER_TASK"):
        limits.append(int(slurm))
    if (cgroup := Path("/sys/fs/cgroup/cpu.max")).exists():
        quota, period = cgroup.read_text().split()
        if quota != "max":
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)
