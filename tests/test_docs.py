"""Runs the `python` and `sh` blocks of the docs, each page in a folder of its own."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests import processes
from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def shell(script):
    path = f"{ROOT / '.venv/bin'}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    result = subprocess.run(
        ["bash", "-ec", script], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-3000:]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:sh|python)")], ids=lambda page: page.stem
)
def test_the_examples_run(page, workspace):
    for name in ("scripts", "examples"):
        Path(name).symlink_to(ROOT / name)
    program = ""
    for code in blocks(page, "python"):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
        else:
            program += code
    processes.python(program)
    for script in blocks(page, "sh"):
        if "pip install" not in script:
            shell(
                script.replace("scripts/test", "scripts/test --version")
            )  # This is it.


@pytest.mark.skipif(
    "TEST_INSTALL" not in os.environ, reason="slow; .ci/run sets TEST_INSTALL"
)
def test_the_readmes_install_works_outside_the_checkout(workspace):
    [script] = [b for b in blocks(ROOT / "README.md", "sh") if "pip install" in b]
    shell(script.replace("path/to/fedimp_tff", str(ROOT)))
    preset = "--config=table1 --dataset=digits --scenario=5+5 --algorithms=fedimp"
    shell(f"env/bin/fedimp compare {preset} --rounds=1")
    assert list(Path("runs").rglob("index.html"))


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_settings_page_is_up_to_date():
    script = (ROOT / "scripts/settings_page.py").read_text()
    assert (ROOT / "docs/settings.md").read_text() == processes.python(script)


def test_the_api_reference_names_everything_public():
    import fedimp_tff

    text = (ROOT / "docs/api.md").read_text()
    for package in ("aggregators", "learning", "runtime", "models", "data"):
        for name in getattr(fedimp_tff, package).__all__:
            assert f"`{name}" in text, name
