"""`fedimp partition`: who holds which labels, and the weights that follow."""

from pathlib import Path

from fedimp_tff.cli.flags import Request
from fedimp_tff.experiments import grid, machine

_MAX_ROWS, _MAX_CLASSES = 40, 100
_SHADES = " ░▒▓█"


def execute(request: Request) -> int:
    settings = request.one_run()
    machine.configure(settings)
    import numpy as np

    from fedimp_tff.experiments import preview, scenarios
    from fedimp_tff.reports import figures, markup, notes, report

    dataset = scenarios.load_dataset(settings)
    print(f"{settings.dataset}: {dataset.describe()}\n")
    clients, counts = preview.describe_clients(settings, dataset)

    shown = clients.head(_MAX_ROWS).round(4)
    # On a root scale, and rounded up, so that a rare class shows.
    levels = np.ceil(4 * np.sqrt(counts[:_MAX_ROWS, :_MAX_CLASSES] / counts.max()))
    shown["labels"] = [f"|{''.join(_SHADES[int(x)] for x in row)}|" for row in levels]
    print(markup.to_terminal(shown))
    if len(clients) > _MAX_ROWS:
        print(f"... and {len(clients) - _MAX_ROWS:,} more")
    if (clients["FedImp"] - clients["FedAvg"]).abs().sum() / 2 < notes.LEAST_SHIFT:
        print(notes.NEARLY_FEDAVG)

    usual = grid.default_root(settings) / f"partition-{settings.scenario or 'default'}"
    folder = Path(settings.output_dir or f"{usual}-seed-{settings.seed}").expanduser()
    report.claim(folder)
    (folder / "clients.csv").write_text(markup.to_csv(clients), encoding="utf-8")
    weights = {name: clients[name].to_numpy() for name in ("FedAvg", "FedImp")}
    with figures.style():
        figure = figures.partition_figure(
            counts, clients["client"].tolist(), dataset.class_names, weights
        )
        figures.save(figure, folder / "partition")
    print(f"\nThe heat map is in {folder / 'partition.png'}")
    return 0
