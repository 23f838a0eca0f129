"""Limits on what a source may hold, checked before it is read."""

import os
import resource
from pathlib import Path

from fedimp_tff.errors import InputError

MAX_CLASSES = 10_000
MAX_CLIENTS = 1_000_000
MAX_COLUMNS = 100_000
MAX_CATEGORIES = 1_000
MAX_IMAGE_PIXELS = 80_000_000
# A run holds the data, the clients' copies of it, and TensorFlow itself.
_SHARE_OF_MEMORY = 1 / 4


def check_fits(what: object, num_bytes: float) -> None:
    limit = _memory() * _SHARE_OF_MEMORY
    if num_bytes > limit:
        raise InputError(
            f"{what} needs {num_bytes / 1e9:,.1f} GB, and the limit is a quarter of "
            f"the memory, {limit / 1e9:.1f} GB. Use less data or a larger machine."
        )


def _memory() -> int:
    sizes = [
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        resource.getrlimit(resource.RLIMIT_AS)[0],
    ]
    cgroup = Path("/sys/fs/cgroup/memory.max")
    if cgroup.exists() and (text := cgroup.read_text().strip()).isdigit():
        sizes.append(int(text))
    return min(size for size in sizes if size > 0)
