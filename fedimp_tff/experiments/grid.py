"""A comparison as a list of runs, each with its own folder."""

import dataclasses
import functools
import hashlib
import itertools
import math
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedimp_tff import names
from fedimp_tff.errors import InputError
from fedimp_tff.experiments import parsers as p
from fedimp_tff.experiments.settings import FIELDS, Settings, parse_setting, setting

MAX_RUNS = 100_000
_PLURALS = {"algorithm": "algorithms", "scenario": "scenarios", "seed": "seeds"}


def _sweep(value: Any) -> dict[str, tuple[Any, ...]]:
    sweep = {}
    for name, values in p.pairs(value).items():
        if name in _PLURALS or (name in FIELDS and name not in _SWEPT):
            raise ValueError(
                f"can't vary {name}. Algorithms, scenarios and seeds have lists."
            )
        # Any other name is a parameter of an algorithm's function.
        parse: p.Parser = p.literal
        if name in FIELDS:
            parse = functools.partial(parse_setting, name)
        sweep[name] = p.several(parse)(values)
    return sweep


def _per_scenario(value: Any) -> dict[str, dict[str, Any]]:
    return {
        p.scenario(scenario): {k: parse_setting(k, v) for k, v in p.pairs(own).items()}
        for scenario, own in p.pairs(value).items()
    }


_SWEPT = {n for n, f in FIELDS.items() if not f.metadata["free"]} | {"dataset"}


# fmt: off
@dataclasses.dataclass(frozen=True, kw_only=True)
class Grid:
    """Comparisons"""

    algorithms: tuple[str, ...] = setting(
        ("fedavg", "fedprox", "fedadp", "fedimp"),
        p.several(lambda name: names.canonical_algorithm(p.text(name))),
        "The algorithms to compare.")
    scenarios: tuple[str, ...] = setting((), p.several(p.scenario), "The scenarios.")
    seeds: tuple[int, ...] = setting((), p.whole_numbers,
        "The seeds, such as 0,1,2 or 0-4. A verdict needs five.")
    sweep: Mapping[str, tuple[Any, ...]] | None = setting(None, _sweep,
        "Settings to vary, such as 'temperature=0.2,0.7 epochs=1,2'.")
    per_scenario: Mapping[str, Mapping[str, Any]] | None = setting(None, _per_scenario,
        "In a config file: for a scenario, settings of its own.")
    site_baselines: bool = setting(True, p.boolean,
        "With up to 50 real clients, also train each alone, and all pooled.")
    scheduler: str | None = setting(None, p.text,
        "The address of a Dask scheduler to run on.")
    shard: tuple[int, int] | None = setting(None, p.shard,
        "i/n: do only every n-th run, from run i, counting from 0.")
# fmt: on


GRID_FIELDS = {field.name: field for field in dataclasses.fields(Grid)}


def combine(
    config: Mapping[str, Any], flags: Mapping[str, Any]
) -> tuple[Settings, Grid]:
    """Settings from parsed values. A flag wins, over a list or a sweep too."""
    values: dict[str, Any] = {}
    for layer in (config, flags):
        for name in layer:
            if name in _PLURALS:
                values[_PLURALS[name]] = (layer[name],)
            if values.get("sweep"):
                values["sweep"] = _without(values["sweep"], name)
            if own := values.get("per_scenario"):
                values["per_scenario"] = {s: _without(own[s], name) for s in own}
        values.update(layer)
    return (
        Settings(**{k: v for k, v in values.items() if k in FIELDS}),
        Grid(**{k: v for k, v in values.items() if k in GRID_FIELDS}),
    )


def for_scenario(settings: Settings, grid: Grid) -> Settings:
    """`settings` with what the config says for its scenario."""
    own = (grid.per_scenario or {}).get(settings.scenario or "5+5", {})
    return settings.replace(**own)


def expand(settings: Settings, grid: Grid) -> list[tuple[Settings, dict[str, Any]]]:
    """Each combination and its swept values; by seed, so that pairs end together."""
    sweep = grid.sweep or {}
    axes = [
        grid.seeds or (settings.seed,),
        grid.scenarios or (settings.scenario,),
        grid.algorithms,
        *sweep.values(),
    ]
    if not 0 < (size := math.prod(map(len, axes))) <= MAX_RUNS:
        raise InputError(f"A comparison can have 1 to {MAX_RUNS:,} runs, not {size:,}.")
    runs = []
    for seed, scenario, algorithm, *values in itertools.product(*axes):
        swept = dict(zip(sweep, values))
        run = settings.replace(seed=seed, scenario=scenario, algorithm=algorithm)
        own = {
            **dict(run.parameters),
            **{k: v for k, v in swept.items() if k not in FIELDS},
        }
        run = for_scenario(run, grid).replace(
            parameters=tuple(sorted(own.items())),
            **{k: v for k, v in swept.items() if k in FIELDS},
        )
        runs.append((run, swept))
    return runs


def default_root(settings: Settings) -> Path:
    """A folder that only runs with these settings share, in whichever grid."""
    shared = {k: v for k, v in settings.identity().items() if k not in _PLURALS}
    digest = hashlib.sha256(repr((settings.dataset, shared)).encode()).hexdigest()[:6]
    parts = (Path(settings.dataset).stem, settings.model.rpartition(":")[2], digest)
    return Path("runs", _safe("-".join(parts)))


def folder_of(root: Path, run: Settings, swept: Mapping[str, Any]) -> str:
    """Such as `root/5+5/fedimp,temperature=0.2/seed-0`."""
    name = run.algorithm if run.train_on == "all" else run.train_on
    variant = ",".join([name, *(f"{k}={v}" for k, v in sorted(swept.items()))])
    return str(root / _safe(run.scenario or "") / _safe(variant) / f"seed-{run.seed}")


def _safe(name: str) -> str:
    return urllib.parse.quote(name, safe="+=,")


def _without(mapping: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key != name}
