"""Sorts runs into panels, which share a task, and contenders, which differ by seed."""

import collections
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedimp_tff.errors import InputError
from fedimp_tff.reports import statistics
from fedimp_tff.reports.runs import Run
from fedimp_tff.reports.statistics import Estimate

# In the order of the tables. The last one present is set against the others.
_TITLES = {
    title.lower().replace("+", "_plus"): title
    for title in (
        *("FedAvg", "FedProx", "FedAdp", "FedAvgM", "IDA", "FedDyn", "FedDisco"),
        *("SCAFFOLD", "FedAdam", "FedYogi", "FedImp", "FedImp+"),
    )
}
_TASK = (
    *("dataset", "model", "scenario", "metric", "augment", "examples_per_client"),
    *("balanced_concentration", "imbalanced_concentration", "skewed_classes"),
    *("clients", "concentration", "classes_per_client", "size_spread"),
    *("test_fraction", "validation_fraction", "split_seed", "data_digest"),
)
_NO_BEARING = (
    *("format_version", "record", "seed", "rounds", "target_accuracy", "reproduces"),
    *("stop_at_target", "device", "runtime", "threads", "op_threads", "parameters"),
)


class Contender(NamedTuple):
    """One algorithm with one choice of settings. `runs` is by seed."""

    label: str
    algorithm: str
    runs: dict[int, Run]

    @property
    def first(self) -> Run:
        return next(iter(self.runs.values()))


class Duel(NamedTuple):
    contender: Contender
    baseline: Contender
    saving: Estimate


@dataclasses.dataclass(frozen=True)
class Panel:
    """Runs on one dataset, model and scenario.

    Attributes:
      unfederated: Baselines on the pooled data or at one site, by `train_on`.
      given_target: The target that the settings or the user chose, if any.
    """

    title: str
    contenders: list[Contender]
    unfederated: dict[str, Contender]
    given_target: float | None

    @property
    def runs(self) -> list[Run]:
        return [run for c in self.contenders for run in c.runs.values()]

    @property
    def metric(self) -> str:
        name = self.runs[0].config["metric"]
        return {"auroc": "AUROC", "macro_f1": "macro-F1"}.get(
            name, name.replace("_", " ")
        )

    @functools.cached_property
    def horizon(self) -> int:
        """The last round that all runs have, but for those that failed."""
        return min((len(r.curve()) for r in self.runs if not r.failure), default=0)

    @functools.cached_property
    def target(self) -> float:
        """The given target, or else a whole percentage just under the best result."""
        part = "validation" if self.can_choose else "test"
        best = max(
            np.median([np.nanmax(r.curve(part), initial=0) for r in c.runs.values()])
            for c in self.contenders
        )
        return self.given_target or max(math.floor(98 * best), 1) / 100

    @property
    def can_choose(self) -> bool:
        return any(len(run.curve("validation")) for run in self.runs)

    @functools.cached_property
    def finalists(self) -> list[Contender]:
        """Each algorithm's best settings on the validation set; with none, all."""
        if not self.can_choose:
            return self.contenders
        groups = _group(self.contenders, lambda contender: contender.algorithm)
        return [min(group, key=self._validation_rank) for group in groups.values()]

    @functools.cached_property
    def duels(self) -> list[Duel]:
        """The leading algorithm against each other one, on the seeds that both have."""
        lead = self.finalists[-1].algorithm
        others = [c for c in self.finalists if c.algorithm != lead]
        baselines = others or self.finalists[:1]
        return [
            Duel(contender, baseline, statistics.estimate(savings))
            for contender in self.finalists[len(baselines) :]
            for baseline in _most_alike(contender, baselines)
            if (savings := self._savings(contender, baseline))
        ]

    def rounds(
        self, contender: Contender, crossing: Callable = statistics.first_crossing
    ) -> Estimate:
        curves = (run.curve() for run in contender.runs.values())
        return statistics.estimate([crossing(curve, self.target) for curve in curves])

    def _savings(self, *pair: Contender) -> list[statistics.Bounds]:
        return [
            statistics.saving(
                *(
                    statistics.first_crossing(c.runs[s].curve(), self.target)
                    for c in pair
                )
            )
            for s in sorted(pair[0].runs.keys() & pair[1].runs.keys())
        ]

    def _validation_rank(self, contender: Contender) -> tuple[float, float]:
        """The fewest rounds to a given target, and then the highest score."""
        curves = [run.curve("validation") for run in contender.runs.values()]
        target = self.given_target or math.inf
        rounds = [statistics.first_crossing(curve, target).high for curve in curves]
        best = [np.nanmax(curve[: self.horizon], initial=0) for curve in curves]
        return float(np.median(rounds)), -float(np.mean(best))


def arrange(runs: Sequence[Run], target: float | None = None) -> list[Panel]:
    """The panels of `runs`. A `target` replaces those that they were run with."""
    tasks = list(_group(runs, lambda run: repr(_task(run))).values())
    differing = _differing([_task(group[0]) for group in tasks])
    if len({str({**_task(g[0]), "data_digest": 0}) for g in tasks}) == len(tasks):
        differing -= {"data_digest"}
    panels = [_panel(group, differing, target) for group in tasks]
    return sorted(panels, key=_difficulty)


def _panel(runs: list[Run], differing: set[str], target: float | None) -> Panel:
    task = _task(runs[0])
    words = [str(task[k]) for k in _TASK[:2] if k in differing]
    words.append(task["scenario"].replace("real", "Real clients"))
    words += [f"{k}={task[k]}" for k in _TASK[3:] if k in differing and task[k]]
    by_trainer = _group(runs, lambda run: run.config["train_on"])
    federated = by_trainer.pop("all", None)
    unfederated = {who: _contenders(group)[0] for who, group in by_trainer.items()}
    # The newest run has the target that was last asked for.
    newest = max(runs, key=lambda r: r.folder.stat().st_mtime if r.folder else 0)
    return Panel(
        ", ".join(words),
        _contenders(federated or runs),
        unfederated if federated else {},
        target or newest.config.get("target_accuracy"),
    )


def _contenders(runs: list[Run]) -> list[Contender]:
    groups = list(_group(runs, lambda run: repr(_choices(run))).values())
    choices = [_choices(group[0]) for group in groups]
    # A setting that only some algorithms have is not thereby a difference.
    shown = {
        name
        for name in _differing(choices) - {"algorithm", "code"}
        if len({repr(c[name]) for c in choices if name in c}) > 1
    }
    for same in _group(choices, lambda c: c["algorithm"]).values():
        shown |= _differing(same)

    contenders = []
    for group, own in sorted(zip(groups, choices), key=lambda pair: _order(pair[1])):
        title = " + ".join(_TITLES.get(n, n) for n in own["algorithm"].split("+"))
        words = [title, *(f"{k}={v}" for k, v in own.items() if k in shown)]
        by_seed = _group(group, lambda run: run.config["seed"])
        for first, *twins in by_seed.values():
            if twins and not _agree(first, *twins):
                raise InputError(
                    f"{first.folder} and {twins[0].folder} have the same settings and "
                    "seed, but other results. Report on one of them."
                )
        longest = {
            s: max(by_seed[s], key=lambda r: len(r.metrics)) for s in sorted(by_seed)
        }
        contenders.append(Contender(", ".join(words), own["algorithm"], longest))
    return contenders


def _most_alike(contender: Contender, baselines: list[Contender]) -> list[Contender]:
    """Of each algorithm, the one with `contender`'s settings, or else all."""
    chosen = []
    for group in _group(baselines, lambda baseline: baseline.algorithm).values():
        settings = contender.label.partition(", ")[2]
        chosen += [b for b in group if b.label.partition(", ")[2] == settings] or group
    return chosen


def _agree(*runs: Run) -> bool:
    length = min(len(run.metrics) for run in runs)
    return len({run.curve()[:length].tobytes() for run in runs}) == 1


def _task(run: Run) -> dict[str, Any]:
    values = run.config | run.record | {"dataset": Path(run.config["dataset"]).name}
    return {name: values.get(name) or None for name in _TASK}


def _choices(run: Run) -> dict[str, Any]:
    choices = {k: v for k, v in run.config.items() if k not in _TASK + _NO_BEARING}
    choices |= run.config.get("parameters", {})
    choices["code"] = "".join(d[:6] for d in run.record["user_code"].values())
    return {k: v for k, v in sorted(choices.items()) if v not in (None, [], "")}


def _order(choices: dict[str, Any]) -> tuple[Any, ...]:
    known = [*_TITLES, choices["algorithm"]]
    numbers = [v for v in choices.values() if isinstance(v, int | float)]
    return known.index(choices["algorithm"]), choices["algorithm"], numbers


def _difficulty(panel: Panel) -> tuple[Any, ...]:
    """The paper's order: by the count of imbalanced clients, identical ones last."""
    task = _task(panel.runs[0])
    counts = re.match(r"\d+\+(\d+)", task["scenario"])
    skewed = int(counts[1]) if counts else math.inf
    identical = task["scenario"].endswith("identical")
    return task["dataset"], task["model"], identical, skewed, panel.title


def _differing(mappings: Sequence[dict[str, Any]]) -> set[str]:
    names = {name for mapping in mappings for name in mapping}
    return {n for n in names if len({repr(m.get(n)) for m in mappings}) > 1}


def _group(items: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
