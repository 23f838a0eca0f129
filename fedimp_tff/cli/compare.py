"""`fedimp compare`: a grid of runs, and the report on them."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedimp_tff.cli import terminal
from fedimp_tff.cli.flags import Request
from fedimp_tff.experiments import grid
from fedimp_tff.experiments.settings import FIELDS, Settings


def execute(request: Request) -> int:
    request.expect(flags=["config", *FIELDS, *grid.GRID_FIELDS])
    settings, comparison = request.settings()
    root = Path(settings.output_dir or grid.default_root(settings)).expanduser()
    terminal.start(
        grid.expand(settings, comparison)[0][0], remote=bool(comparison.scheduler)
    )
    # Only now, with the settings and the data known to be good: these load TensorFlow.
    from fedimp_tff.cli import report
    from fedimp_tff.experiments import planning

    runs = planning.plan(settings, comparison, root)
    if comparison.shard:
        runs = runs[comparison.shard[0] :: comparison.shard[1]]
    planning.check_runs(runs)
    failures = _run_all(runs, comparison.scheduler)

    folders = [Path(str(settings.output_dir)) for settings in runs]
    started = [folder for folder in folders if (folder / "metrics.csv").exists()]
    if comparison.shard:
        terminal.say(f"When all shards are done: fedimp report {root}")
    elif started:
        report.write_and_show(started, root / "report")
    if failures:
        print(
            f"fedimp: {failures} of {len(runs)} runs failed; see above.",
            file=sys.stderr,
        )
    return 1 if failures else 0


def _run_all(runs: Sequence[Settings], scheduler: str | None) -> int:
    from fedimp_tff.experiments import run, sweep

    left = {str(settings.output_dir): run.rounds_left(settings) for settings in runs}
    total = sum(left.values())
    unfinished = sum(map(bool, left.values()))
    terminal.say(
        f"{len(runs)} runs, of which {unfinished} to do: up to {total:,} rounds."
    )
    failures = rounds_seen = 0

    with terminal.progress_bar(total) as bar:

        def on_round(row: dict[str, Any]) -> None:
            nonlocal rounds_seen
            rounds_seen += 1
            if rounds_seen == 2:  # The first round includes compiling.
                terminal.say(
                    f"At {row['seconds']:.2g} s a round, that is up to about "
                    f"{bar.format_interval(total * row['seconds'])}."
                )
            bar.update()

        ended = 0
        for settings, error in sweep.run_all(
            runs, scheduler, run.Listener(on_round, terminal.say)
        ):
            if error:
                failures += 1
                terminal.say(f"Failed: {settings.output_dir}: {error}")
            # Runs that stop early, or on other machines, move the bar here.
            ended += left[str(settings.output_dir)]
            bar.update(max(ended - bar.n, 0))
    return failures
