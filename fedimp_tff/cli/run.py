"""`fedimp run`: one training run."""

from typing import Any

from fedimp_tff.cli import terminal
from fedimp_tff.cli.flags import Request
from fedimp_tff.experiments import grid


def execute(request: Request) -> int:
    settings = request.one_run()
    terminal.start(settings)
    # Only now, with the settings and the data known to be good: these load TensorFlow.
    from fedimp_tff.experiments import planning, run, scenarios
    from fedimp_tff.reports import markup, notes, runs

    planning.check_parameters([settings])
    root = grid.default_root(settings)
    settings = scenarios.fit_to_data(settings, scenarios.load_dataset(settings))
    folder = settings.output_dir or grid.folder_of(root, settings, {})
    column = f"test_{settings.metric}"

    with terminal.progress_bar(settings.rounds) as bar:

        def on_round(row: dict[str, Any]) -> None:
            bar.set_postfix_str(f"{settings.metric} {row[column]:.2%}", refresh=False)
            if not bar.n:  # Resumed rounds say nothing of the time left.
                bar.n = bar.last_print_n = bar.initial = row["round"] - 1
            bar.update()

        listener = run.Listener(on_round, terminal.say)
        metrics = run.run(settings.replace(output_dir=folder), listener)

    scores = metrics[column]
    terminal.say(
        f"After {len(scores)} rounds, {settings.metric} is {scores.iloc[-1]:.2%}; "
        f"at best {scores.max():.2%}. A round took {metrics.seconds.median():.2f} s."
    )
    if target := settings.target_accuracy:
        rounds = metrics["round"][scores >= target]
        first = rounds.min() if len(rounds) else f"> {len(scores)}"
        terminal.say(f"Rounds to {target:.1%}: {first}.")
    for note in notes.about_run(runs.read_run(folder)):
        terminal.say(markup.printable(note))
    terminal.say(f"The run is in {folder}.")
    return 0
