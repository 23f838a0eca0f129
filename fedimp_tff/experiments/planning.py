"""Turns a grid into runs that are known to be sound, before any of them trains."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedimp_tff import data
from fedimp_tff.errors import InputError, unknown
from fedimp_tff.experiments import assembly, grid, provenance, run, scenarios
from fedimp_tff.experiments.run_folder import RunFolder
from fedimp_tff.experiments.settings import FIELDS, AlgorithmSettings, Settings

_MAX_SITE_BASELINES = 50


def plan(settings: Settings, comparison: grid.Grid, root: Path) -> list[Settings]:
    """The distinct runs of a comparison, each with its `output_dir` under `root`."""
    combinations = grid.expand(settings, comparison)
    check_parameters([candidate for candidate, _ in combinations])
    # Runs on the same data stay together, since only one dataset is kept in memory.
    combinations.sort(key=lambda pair: repr(pair[0].part(data.Options)))
    combinations.sort(key=lambda pair: pair[0].dataset)

    runs: dict[str, Settings] = {}
    for candidate, swept in combinations:
        dataset = scenarios.load_dataset(candidate)
        candidate = scenarios.fit_to_data(candidate, dataset)
        variants = [candidate]
        if comparison.site_baselines:
            variants += _site_baselines(candidate, dataset)
        for variant in map(assembly.fit_to_algorithm, variants):
            output_dir = grid.folder_of(root, variant, _in_effect(swept, variant))
            runs[output_dir] = variant.replace(output_dir=output_dir)
    return list(runs.values())


def check_parameters(runs: Sequence[Settings]) -> None:
    """Refuses a parameter that none of the algorithms takes: it is surely mistyped."""
    by_algorithm = {settings.algorithm: settings for settings in runs}
    accepted = {
        n for s in by_algorithm.values() for n in assembly.accepted_arguments(s)
    }
    for name in {name for settings in runs for name, _ in settings.parameters}:
        if name in FIELDS:
            raise InputError(f"{name} is a setting: pass --{name}, not a parameter.")
        if name not in accepted:
            raise unknown(
                "setting or parameter", name, [*sorted(accepted - {*FIELDS}), *FIELDS]
            )


def check_runs(runs: Sequence[Settings]) -> None:
    """Raises what building each kind of run would, or what its old folder would."""
    built = set()
    for settings in runs:
        assert settings.output_dir
        folder = RunFolder(settings.output_dir)
        kind = repr(settings.replace(seed=0, output_dir=None))
        if kind in built and not folder.path.exists():
            continue
        dataset = scenarios.load_dataset(settings)
        settings, partition = run.resolve(settings, dataset)
        provenance.check_same_run(
            folder, settings, provenance.make_record(settings, dataset, "")
        )
        if kind not in built:
            sizes = np.array([len(rows) for rows in partition])
            arguments = assembly.algorithm_arguments(settings, dataset, sizes)
            assembly.build_algorithm(settings, arguments)
        if (model := (settings.model, dataset.digest)) not in built:
            assembly.build_model(settings, dataset)
        built |= {kind, model}


def _site_baselines(settings: Settings, dataset: data.Dataset) -> list[Settings]:
    sites = len(dataset.site_names)
    real = settings.scenario == "real" and settings.train_on == "all"
    if not real or settings.hides_clients or sites > _MAX_SITE_BASELINES:
        return []
    plain = settings.replace(algorithm="fedavg", clients_per_round=None)
    alone = [f"client-{site}" for site in np.unique(dataset.train.site)]
    return [plain.replace(train_on=who) for who in ("pooled", *alone)]


def _in_effect(swept: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """Drops other algorithms' settings, so that FedAvg runs once in a sweep of τ."""
    blank = {k for k, v in settings.part(AlgorithmSettings).items() if v is None}
    used = (FIELDS.keys() - blank) | dict(settings.parameters).keys()
    return {name: value for name, value in swept.items() if name in used}
