"""`fedimp compare`: a grid of runs, and the report on them."""

import contextlib
import datetime
import sys
from collections.abc import Sequence
from pathlib import Path

from fedimp_tff.cli import terminal
from fedimp_tff.cli.flags import Request
from fedimp_tff.errors import RunFailed
from fedimp_tff.experiments import grid
from fedimp_tff.experiments.settings import FIELDS, Settings

# A grid that trains on more examples than this is worth timing first.
_LONG_GRID_EXAMPLES = 5_000_000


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
    from fedimp_tff.reports.runs import read_run

    runs = planning.plan(settings, comparison, root)
    if comparison.shard:
        runs = runs[comparison.shard[0] :: comparison.shard[1]]
    planning.check_runs(runs)
    failures = _run_all(runs, comparison.scheduler)

    folders = [Path(str(settings.output_dir)) for settings in runs]
    started = [read_run(f) for f in folders if (f / "schema.json").exists()]
    if comparison.shard:
        terminal.say(f"When all shards are done: fedimp report {root}")
    elif any(len(run.metrics) for run in started):
        report.show(started, root / "report")
    if failures:
        print(
            f"fedimp: {failures} of {len(runs)} runs failed; see above.",
            file=sys.stderr,
        )
    return 1 if failures else 0


def _run_all(runs: Sequence[Settings], scheduler: str | None) -> int:
    from fedimp_tff.experiments import run, sweep

    left = {settings: run.rounds_left(settings) for settings in runs}
    total, to_do = sum(left.values()), [settings for settings in runs if left[settings]]
    terminal.say(f"{len(runs)} runs, {len(to_do)} to do: up to {total:,} rounds.")
    if to_do:
        _show_estimate(to_do[0], total, scheduler)

    failures = ended = 0
    with terminal.progress_bar(total) as bar:
        listener = run.Listener(lambda row: bar.update(), terminal.say)
        for settings, error in sweep.run_all(runs, scheduler, listener):
            if error:
                failures += 1
                terminal.say(f"Failed: {settings.output_dir}: {error}")
            # Runs that stop early, or on other machines, move the bar here.
            ended += left[settings]
            bar.update(max(ended - bar.n, 0))
    return failures


def _show_estimate(first: Settings, rounds: int, scheduler: str | None) -> None:
    from fedimp_tff.experiments import preview, scenarios

    dataset = scenarios.load_dataset(first)
    clients = scenarios.num_clients(first, dataset)
    share = first.epochs * (first.clients_per_round or clients) / clients
    if rounds * share * len(dataset.train.y) < _LONG_GRID_EXAMPLES:
        return
    with contextlib.suppress(RunFailed):  # The run itself will say why.
        local = first.replace(device="cpu") if scheduler else first
        seconds = preview.seconds_per_round(local)
        terminal.say(
            f"At {seconds:.2f} s a round on this machine, that is up to about "
            f"{datetime.timedelta(seconds=round(rounds * seconds))}."
        )
