"""Lets a notebook on any Python run cells on the project's Python 3.11.

It runs in the notebook's own kernel, so it needs only IPython and jupyter_client.
"""

import atexit
import os
import queue
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from IPython import get_ipython
from IPython.core.error import UsageError
from IPython.display import clear_output, publish_display_data
from jupyter_client import KernelManager

ROOT = Path(__file__).resolve().parent.parent
# They are meant for the notebook's Python, and would break another.
_FOREIGN = ("PYTHONPATH", "PYTHONHOME", "MPLBACKEND")


class _Manager(KernelManager):
    def format_kernel_cmd(self, extra_arguments: Any = None) -> list[str]:
        python = str(ROOT / ".venv" / "bin" / "python")
        return [python, "-m", "ipykernel_launcher", "-f", self.connection_file]


def connect(output: str) -> None:
    """Installs the project, once, and has `%%tff` cells run in the folder `output`."""
    print("Installing, if need be; the first time takes a few minutes.")
    setup = subprocess.run(
        [sys.executable, ROOT / "scripts" / "make_venv.py"],
        capture_output=True,
        text=True,
    )
    if setup.returncode:
        raise UsageError(setup.stderr[-3000:])

    Path(output).mkdir(parents=True, exist_ok=True)
    environment = {k: v for k, v in os.environ.items() if k not in _FOREIGN}
    environment["PATH"] = f"{ROOT / '.venv' / 'bin'}:{environment['PATH']}"
    # Files in place of ports, so that no other user can reach the kernel.
    manager = _Manager(transport="ipc", ip=f"{tempfile.mkdtemp()}/kernel")
    manager.start_kernel(cwd=output, env=environment)
    atexit.register(manager.shutdown_kernel, now=True)
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(timeout=120)

    def tff(line: str, cell: str) -> None:
        try:
            request = client.execute(cell, allow_stdin=False, stop_on_error=False)
            _relay(client, request)
        except KeyboardInterrupt:
            manager.interrupt_kernel()
            raise

    get_ipython().register_magic_function(tff, "cell")
    print(f"Ready. Output goes to {Path(output).resolve()}.")


def _relay(client: Any, request: str) -> None:
    """Shows a cell's output here as it comes, and fails if the cell does."""
    failed = False
    while True:
        try:
            message = client.get_iopub_msg(timeout=1)
        except queue.Empty:
            if not client.is_alive():
                raise UsageError(
                    "Python 3.11 ended. Run the first cell again."
                ) from None
            continue
        kind, content = message["msg_type"], message["content"]
        if message["parent_header"].get("msg_id") != request:
            continue
        if kind == "stream":
            print(
                content["text"], end="", flush=True, file=getattr(sys, content["name"])
            )
        elif kind in ("display_data", "execute_result"):
            publish_display_data(content["data"], metadata=content["metadata"])
        elif kind == "clear_output":
            clear_output(content["wait"])
        elif kind == "error":
            failed = True
            print(*content["traceback"], sep="\n", file=sys.stderr)
        elif content.get("execution_state") == "idle":
            break
    if failed:
        raise UsageError("The cell failed; see above.")
