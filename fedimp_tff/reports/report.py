"""Puts a report together, and writes it in every format."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from fedimp_tff.errors import InputError
from fedimp_tff.reports import events, figures, markup, notes, panels, tables
from fedimp_tff.reports.runs import Run, to_archive

_MARKER = ".made-by-fedimp"


class Report:
    """The verdicts, tables and notes on some runs.

    Args:
      runs: Runs of any datasets, scenarios, algorithms and seeds.
      target: A target to use in place of the runs' own.
    """

    def __init__(self, runs: Sequence[Run], target: float | None = None) -> None:
        self._runs = runs
        self.panels = panels.arrange(runs, target)
        tasks = ((Path(r.config["dataset"]).name, r.config["model"]) for r in runs)
        self.title = "; ".join(map(", ".join, dict.fromkeys(tasks)))
        self.verdicts = [line for p in self.panels for line in tables.verdicts(p)]
        self.tables = tables.make_tables(self.panels)
        self.notes = notes.about_panels(self.panels)

    def __str__(self) -> str:
        blocks = [
            f"{table.title}\n{markup.to_terminal(table.cells)}"
            for table in self.tables
            if table.name != "traffic"
        ]
        for sentences in (self.notes, self.verdicts):
            blocks.append("\n".join(map(markup.printable, sentences)))
        return "\n\n".join(filter(None, blocks))

    def write(self, folder: Path) -> None:
        """Writes `index.html`, and beside it the tables, figures, logs and archive."""
        claim(folder)
        texts = {
            "tables.md": markup.to_markdown(self.verdicts, self.tables, self.notes),
            "runs.jsonl": to_archive(self._runs),
        }
        for table in self.tables:
            texts[f"{table.name}.csv"] = markup.to_csv(table.cells)
            texts[f"{table.name}.tex"] = markup.to_latex(table, self.notes)
        images = {}
        with figures.style():
            for name, caption, figure in figures.make_pictures(self.panels):
                figures.save(figure, folder / name)
                image = (folder / f"{name}.png").read_bytes()
                images[name] = caption, base64.b64encode(image).decode()
        loader = jinja2.PackageLoader(__package__, ".")
        page = jinja2.Environment(loader=loader, autoescape=True).get_template(
            "page.html"
        )
        texts["index.html"] = page.render(report=self, images=images)
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
        events.write_logs(self.panels, folder / "tensorboard")


def claim(folder: Path) -> None:
    """Makes a folder for derived files, unless someone else's files are in it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / _MARKER).exists() and any(folder.iterdir()):
        raise InputError(
            f"{folder} has other files in it, which might be overwritten. Choose "
            "another output_dir."
        )
    (folder / _MARKER).touch()
