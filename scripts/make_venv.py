"""Makes .venv from the lock file, unless it is up to date. Runs on any Python 3."""

import glob
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
STAMP = VENV / "made-from"
LOCK = ROOT / "requirements.lock"
# A caller's own Python settings, such as Colab's, must not shape this environment.
FOREIGN = ("PYTHONPATH", "PYTHONHOME", "PIP_CONSTRAINT", "UV_CONSTRAINT")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in FOREIGN}


def run(*command: object) -> None:
    words = [str(word) for word in command]
    subprocess.check_call(words, env=ENVIRONMENT, stdout=sys.stderr)


def works(*command: str) -> bool:
    quiet = subprocess.DEVNULL
    return subprocess.call(command, env=ENVIRONMENT, stdout=quiet, stderr=quiet) == 0


def find_python() -> str:
    """A Python 3.11 that can make an environment with pip in it, or ''."""
    candidates = [sys.executable]
    for folder in os.get_exec_path():
        candidates.append(os.path.join(folder, "python3.11"))
    candidates += glob.glob(os.path.expanduser("~/.pyenv/versions/3.11*/bin/python"))
    check = "import ensurepip, sys; assert sys.version_info[:2] == (3, 11)"
    usable = (c for c in candidates if shutil.which(c) and works(c, "-c", check))
    return next(usable, "")


def find_uv() -> str:
    """uv from the PATH, or else a private copy from pip."""
    folder = ROOT / ".venv-uv"
    uv = shutil.which("uv") or str(folder / "bin" / "uv")
    if not os.path.exists(uv):
        if works(sys.executable, "-m", "pip", "--version"):
            run(sys.executable, "-m", "pip", "install", "-q", "-t", folder, "uv")
        elif works(sys.executable, "-m", "venv", str(folder)):
            run(folder / "bin" / "python", "-m", "pip", "install", "-q", "uv")
        else:
            sys.exit(
                "fedimp needs Python 3.11, and this Python has no pip to fetch one "
                "with. Install uv, or your system's python3-pip, and try again."
            )
    return uv


def make() -> None:
    print("Installing into .venv; this takes a few minutes, once.", file=sys.stderr)
    python = find_python()
    if python:
        run(python, "-m", "venv", "--clear", VENV)
    else:
        run(find_uv(), "venv", "-q", "--clear", "--seed", "--python", "3.11", VENV)
    install = [VENV / "bin" / "python", "-m", "pip", "install", "-q", "--no-deps"]
    run(*install, "--requirement", LOCK)
    run(*install, "--no-build-isolation", "--editable", ROOT)


def main() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        sys.exit(
            "TensorFlow Federated runs only on x86-64 Linux, and this is {} on {}. "
            "On Windows, use WSL 2. Elsewhere, use a linux/amd64 container or the "
            "Colab notebooks in notebooks/.".format(
                platform.system(), platform.machine()
            )
        )
    import fcntl  # Windows has none, and should get the message above.

    # An environment holds its own path, so a moved checkout needs a new one.
    wanted = hashlib.sha256(bytes(ROOT) + LOCK.read_bytes()).hexdigest()
    with (ROOT / ".venv.lock").open("w") as mutex:
        fcntl.flock(mutex, fcntl.LOCK_EX)
        if not (STAMP.exists() and STAMP.read_text() == wanted):
            make()
            STAMP.write_text(wanted)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(
            "Set-up failed at: {}\nRun again to retry.".format(" ".join(error.cmd))
        )
    except KeyboardInterrupt:
        sys.exit(130)
