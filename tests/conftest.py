import os
import subprocess
import sys

import hypothesis
import pytest

import fedimp_tff

fedimp_tff.configure_tensorflow()
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_process_context():
    if "tensorflow_federated" in sys.modules:
        fedimp_tff.runtime.set_in_process_execution_context()


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def fedimp(workspace, capsys):
    """Does a command line in this process; returns its exit code, output and errors."""
    from fedimp_tff.cli import main

    def execute(line, *more):
        code = main.execute([*line.split(), *more])
        return subprocess.CompletedProcess(line, code, *capsys.readouterr())

    return execute


@pytest.fixture
def isolated(request):
    """Whether this test is in a network namespace. If not, it has just passed in one.

    TFF's own runtime listens on every interface, so it is started only in there.
    """
    if os.environ.get("FEDIMP_TESTS_ISOLATED"):
        return True
    from tests import processes

    test = f"{request.path}::{request.node.name}"
    pytest_command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    processes.run_isolated([*pytest_command, test], cwd=request.config.rootpath)
    return False
