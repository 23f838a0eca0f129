"""`fedimp report`: tables, figures and a page, from runs that are done."""

from collections.abc import Sequence
from pathlib import Path

from fedimp_tff.cli.flags import Request


def execute(request: Request) -> int:
    request.expect("DIR", flags=["target_accuracy", "output_dir"])
    from fedimp_tff.reports import runs

    source = Path(request.arguments[0]).expanduser()
    usual = (
        Path("runs", f"{source.stem}-report") if source.is_file() else source / "report"
    )
    folder = Path(request.flags.get("output_dir", usual)).expanduser()
    show(runs.find_runs(source), folder, request.flags.get("target_accuracy"))
    return 0


def show(runs: Sequence, folder: Path, target: float | None = None) -> None:
    from fedimp_tff.reports.report import Report

    report = Report(runs, target)
    print(f"\n{report}\n", flush=True)
    report.write(folder)
    print(f"The curves and the rest are in {folder / 'index.html'}")
