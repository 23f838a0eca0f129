"""Each notebook, at a small size, from a kernel that is set up as Colab's is."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.processes import ROOT

SMALL = {
    "SOURCE": str(ROOT),
    "DATASET": "digits",
    "SCENARIOS": "5+5",
    "SEEDS": "0",
    "ROUNDS": 2,
}


@pytest.fixture(scope="module")
def colab_python(tmp_path_factory):
    """Python 3.13 with only a kernel in it; or this Python, if there is no 3.13."""
    installed = Path.home().glob(".pyenv/versions/3.13*/bin/python")
    for python in filter(None, [*installed, shutil.which("python3.13")]):
        folder = tmp_path_factory.mktemp("python")
        if subprocess.call([python, "-m", "venv", folder]) == 0:
            subprocess.check_call(
                [folder / "bin/pip", "install", "-q", "--no-compile", "ipykernel"]
            )
            return folder / "bin/python"
    return sys.executable


@pytest.mark.parametrize("name", ["tour", "paper_table", "own_tff_code"])
def test_notebook(name, colab_python, workspace, monkeypatch):
    (foreign := workspace / "foreign").mkdir()
    (foreign / "tensorflow.py").write_text("raise ImportError('for Python 3.13')")
    kernel = {
        "argv": [
            str(colab_python),
            "-m",
            "ipykernel_launcher",
            "-f",
            "{connection_file}",
        ],
        "env": {
            "PYTHONPATH": str(foreign),
            "UV_CONSTRAINT": "/no/such/file",
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        },
        "display_name": "colab",
        "language": "python",
    }
    (workspace / "kernels/colab").mkdir(parents=True)
    (workspace / "kernels/colab/kernel.json").write_text(json.dumps(kernel))
    monkeypatch.setenv("JUPYTER_PATH", str(workspace))

    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", as_version=4)
    for cell in notebook.cells:
        for variable, value in SMALL.items():
            cell.source = re.sub(
                rf"(?m)^{variable} = .*", f"{variable} = {value!r}", cell.source
            )
    NotebookClient(notebook, kernel_name="colab", timeout=400).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not re.search(
        "fedimp: |Traceback", "".join(o.get("text", "") for o in outputs)
    )
