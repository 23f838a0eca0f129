"""The settings that TensorFlow reads from the environment as it loads."""

import math
import os
from pathlib import Path


def configure_tensorflow(*, op_threads: int = 1, quiet: bool = True) -> None:
    """Tunes TensorFlow for many clients at once. Call it before importing TensorFlow.

    A variable that is already set keeps its value.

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
