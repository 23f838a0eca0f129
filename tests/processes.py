"""Helpers for tests that start processes."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).absolute().parent.parent
FEDIMP = [sys.executable, "-m", "fedimp_tff"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
# Brings the loopback interface up, with SIOCSIFFLAGS, and then runs the command.
_LOOPBACK = (
    "import fcntl, os, socket, struct, sys;"
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1));"
    "os.execvp(sys.argv[1], sys.argv[1:])"
)


def run_isolated(command, **options):
    if not shutil.which("unshare") or subprocess.call(["unshare", "-rn", "true"]):
        pytest.skip("needs a network namespace: unshare -rn")
    with tempfile.TemporaryFile("w+") as log:  # An orphan would hold a pipe open.
        code = subprocess.call(
            ["unshare", "-rn", sys.executable, "-c", _LOOPBACK, *command],
            env=ENVIRONMENT | {"FEDIMP_TESTS_ISOLATED": "1"},
            stdout=log,
            stderr=log,
            timeout=600,
            **options,
        )
        log.seek(0)
        assert code == 0, log.read()[-6000:]


def start(line, **options):
    """Starts a `fedimp` command line."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [*FEDIMP, *line.split()], env=ENVIRONMENT, **pipes, **options
    )


def python(code, **options):
    """What `code` prints in a new Python."""
    result = subprocess.run(
        [sys.executable, "-c", code],
        env=ENVIRONMENT,
        text=True,
        capture_output=True,
        **options,
    )
    assert result.returncode == 0, result.stderr[-4000:]
    return result.stdout


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def lines_in(path):
    return Path(path).read_text().count("\n") if Path(path).exists() else 0


def children_of(pid):
    """Living child processes."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
        except OSError:
            continue
        if int(parent) == pid and state != "Z":
            found.append(int(stat.parent.name))
    return found


def is_alive(pid):
    try:
        return (
            Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        )
    except OSError:
        return False
