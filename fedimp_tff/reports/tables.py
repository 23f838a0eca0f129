"""The tables of a report, as text."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedimp_tff.reports import paper, statistics
from fedimp_tff.reports.panels import Contender, Duel, Panel
from fedimp_tff.reports.statistics import Bounds, Estimate

_NONE = "–"


class Table(NamedTuple):
    name: str
    title: str
    cells: pd.DataFrame


def make_tables(panels: Sequence[Panel]) -> list[Table]:
    """Those that have anything to show."""
    metric = " or ".join(dict.fromkeys(panel.metric for panel in panels))
    kinds = {
        "rounds": (f"Rounds to the target, and {metric} (medians)", _rounds),
        "savings": ("Rounds saved, seed by seed (medians)", _savings),
        "sites": (f"Final {metric} on each site's test rows (means)", _sites),
        "traffic": ("Traffic for the whole cohort, in MB", _traffic),
    }
    tables = []
    for name, (title, make_rows) in kinds.items():
        rows = [{"Setting": p.title} | row for p in panels for row in make_rows(p)]
        if rows:
            cells = pd.DataFrame(rows, dtype=str).fillna("")
            tables.append(Table(name, title, cells.loc[:, (cells != "").any()]))
    return tables


def verdicts(panel: Panel) -> list[str]:
    """A sentence for each verdict that the leading algorithm gets."""
    against: dict[tuple[str, str], list[str]] = {}
    for duel in panel.duels:
        key = duel.contender.label, statistics.verdict(duel.saving)
        against.setdefault(key, []).append(duel.baseline.label)
    phrases = {
        "faster": "{} is faster than {}",
        "slower": "{} is slower than {}",
        "too close to call": "{} against {} is too close to call",
        "neither arrived": "{} against {} has no verdict, since both sides fell short",
        "too few seeds": "{} against {} has too few seeds for a verdict",
    }
    return [
        f"{panel.title}, to {_percent(panel.target)} {panel.metric}: "
        f"{phrases[verdict].format(label, _listing(baselines))}."
        for (label, verdict), baselines in against.items()
    ]


def _rounds(panel: Panel) -> list[dict[str, Any]]:
    rows = []
    chosen = panel.finalists if len(panel.finalists) < len(panel.contenders) else []
    for contender in panel.contenders:
        runs = contender.runs.values()
        curves = [run.curve()[: panel.horizon] for run in runs]
        whole = panel.horizon and all(len(c) == panel.horizon for c in curves)
        stopped = any(run.config.get("stop_at_target") for run in runs)
        lasting = panel.rounds(contender, statistics.lasting_crossing).median
        rows.append(
            {
                "Algorithm": contender.label + " ✓" * (contender in chosen),
                "Seeds": len(runs),
                "Target": _percent(panel.target),
                "Rounds": _count_with_interval(panel.rounds(contender)),
                "Lasting": "" if stopped else _count(lasting),
                "Paper": paper.rounds(contender.first, panel.target),
                "Best": f"{np.median(np.max(curves, 1)):.2%}" if whole else _NONE,
                "Final": f"{np.median(curves, 0)[-1]:.2%}" if whole else _NONE,
                "By round": panel.horizon,
            }
        )
    return rows


def _savings(panel: Panel) -> list[dict[str, Any]]:
    return [
        {
            "Algorithm": duel.contender.label,
            "Against": duel.baseline.label,
            "Saving": _share_with_interval(duel.saving),
            "Paper": _paper_saving(duel, panel.target),
            "Verdict": statistics.verdict(duel.saving),
        }
        for duel in panel.duels
    ]


def _traffic(panel: Panel) -> list[dict[str, Any]]:
    rows = []
    for contender in panel.finalists:
        record, rounds = contender.first.record, panel.rounds(contender).median
        down, up = (
            record["client_bytes"][way] * record["cohort"] / 1e6
            for way in ("down", "up")
        )
        above = "" if rounds.low == rounds.high else "≥ "
        rows.append(
            {
                "Algorithm": contender.label,
                "Down a round": f"{down:,.3f}",
                "Up a round": f"{up:,.3f}",
                "Both, to target": f"{above}{rounds.low * (down + up):,.0f}",
            }
        )
    return rows


def _sites(panel: Panel) -> list[dict[str, Any]]:
    first = panel.finalists[0].first
    sites = first.table("sites")
    everyone = [*panel.finalists, *panel.unfederated.values()]
    lengths = {
        len(r.metrics) for c in everyone for r in c.runs.values() if not r.failure
    }
    if sites.empty or len(lengths) != 1:  # Unequal horizons don't compare.
        return []

    def scores(contender: Contender) -> pd.Series:
        tables = [r.table("sites") for r in contender.runs.values()]
        if any(
            run.failure or table.empty
            for run, table in zip(contender.runs.values(), tables)
        ):
            return pd.Series(math.nan, sites.index)
        return sum(table[first.config["metric"]] for table in tables) / len(tables)

    columns = pd.DataFrame({c.label: scores(c) for c in panel.finalists})
    for row, site in sites["site"].items():
        if alone := panel.unfederated.get(f"client-{site:.0f}"):
            columns.loc[row, "Alone"] = scores(alone)[row]
    if pooled := panel.unfederated.get("pooled"):
        columns["Pooled"] = scores(pooled)

    def cells(values: pd.Series) -> dict[str, str]:
        return {k: _NONE if math.isnan(v) else f"{v:.1%}" for k, v in values.items()}

    rows = [
        {"Site": first.site_names[int(site.site)], "Rows": int(site.examples)}
        | {"Classes": int(site.classes)}
        | cells(columns.loc[site.Index])
        for site in sites.itertuples()
    ]
    blank = {"Rows": "", "Classes": ""}
    return [
        *rows,
        {"Site": "Mean of sites"} | blank | cells(columns.mean()),
        {"Site": "Worst site"} | blank | cells(columns.min()),
    ]


def _listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _paper_saving(duel: Duel, target: float) -> str:
    own, other = (paper.rounds(c.first, target) for c in duel[:2])
    return (
        _signed(1 - int(own) / int(other)) if own.isdigit() and other.isdigit() else ""
    )


def _count_with_interval(rounds: Estimate) -> str:
    text = _count(rounds.median)
    if not rounds.interval or math.isinf(rounds.median.high):
        return text
    low, high = rounds.interval
    return f"{text} [{math.floor(low)}, {'∞' if math.isinf(high) else math.ceil(high)}]"


def _share_with_interval(saving: Estimate) -> str:
    text = _share(saving.median)
    if not saving.interval or text == _NONE:
        return text
    return f"{text} [{', '.join(map(_signed, saving.interval))}]"


def _count(rounds: Bounds) -> str:
    if rounds.low == rounds.high:
        return f"{rounds.low:g}"
    return f"> {math.ceil(rounds.low) - 1}"


def _share(saving: Bounds) -> str:
    if saving.low == saving.high:
        return _signed(saving.low)
    if math.isfinite(saving.low):
        return f"≥ {_signed(saving.low)}"
    return f"≤ {_signed(saving.high)}" if saving.high < 1 else _NONE


def _signed(share: float) -> str:
    return "−∞" if math.isinf(share) else f"{round(100 * share)}%".replace("-", "−")


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
