"""The figures of a report. They need no display, and leave pyplot alone."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fedimp_tff.reports import notes
from fedimp_tff.reports.markup import printable
from fedimp_tff.reports.panels import Contender, Panel

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLORS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444")
_DASHES = ("-", "--", ":", "-.")
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # A name with dollar signs is not a formula.
    "pdf.fonttype": 42,
}
MAX_PLOTS = 16
_MAX_LINES, _MAX_NAMES = 30, 24


class Picture(NamedTuple):
    name: str
    caption: str
    figure: Figure


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Make and save figures inside this."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        yield


def save(figure: Figure, stem: Path) -> None:
    figure.savefig(stem.with_suffix(".png"), dpi=160)
    figure.set_layout_engine("none")  # It is laid out now, and that is the slow part.
    figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})


def make_pictures(panels: Sequence[Panel]) -> list[Picture]:
    """Those that the runs have the data for."""
    labels = list(dict.fromkeys(c.label for p in panels for c in p.contenders))
    looks = {
        label: {"color": _COLORS[i % 7], "linestyle": _DASHES[i // 7 % 4]}
        for i, label in enumerate(reversed(labels))  # The leader is always red.
    }
    reweighted = [
        (panel, contender)
        for panel in panels[:MAX_PLOTS]
        for contender in panel.finalists
        if notes.weight_shift(contender.first) > 1e-4
    ]
    kinds: list[tuple[str, str, Callable, list[Any]]] = [
        (
            "curves",
            "Test results by round: the median and the range of the seeds, as far as "
            "all of them ran. The dotted line is the target.",
            _curves,
            [(panel, looks) for panel in panels],
        ),
        (
            "partition",
            "Who holds which labels, for the first seed.",
            _partition,
            [(p,) for p in panels if p.runs[0].histograms is not None],
        ),
        (
            "weights",
            "Each client's weight, for the first seed, where it is not FedAvg's. A "
            "darker line is a client with more mixed labels.",
            _weights,
            reweighted,
        ),
        (
            "classes",
            "The last model's accuracy on each class, for the first seed.",
            _classes,
            [(p, looks) for p in panels if len(p.finalists[-1].first.table("classes"))],
        ),
    ]
    return [
        Picture(name, caption + _cut(plots), _grid(draw, plots[:MAX_PLOTS]))
        for name, caption, draw, plots in kinds
        if plots
    ]


def partition_figure(
    histograms: np.ndarray,
    client_names: Sequence[str],
    class_names: Sequence[str],
    weights: dict[str, np.ndarray],
) -> Figure:
    """The heat map of labels, beside each rule's weights."""
    figure = Figure((8, 3.6), layout="constrained")
    labels, shares = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1))
    _heat_map(labels, histograms, client_names, class_names)
    size = 5 if len(histograms) <= _MAX_LINES else 1.5
    for (name, values), marker, color in zip(weights.items(), "so", _COLORS[1::-1]):
        shares.plot(values, range(len(values)), marker, c=color, ms=size, label=name)
    shares.set(xlabel="Weight", xlim=(0, None))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def _grid(draw: Callable, plots: Sequence[Any]) -> Figure:
    columns = min(len(plots), 2 if len(plots) <= 4 else 3)
    rows = math.ceil(len(plots) / columns)
    figure = Figure((max(6, 3.8 * columns), 0.6 + 2.8 * rows), layout="constrained")
    lines: dict[str, Any] = {}
    for number, arguments in enumerate(plots, 1):
        lines |= draw(figure.add_subplot(rows, columns, number), *arguments) or {}
    if lines:
        # As an argument, matplotlib would leave out a label that starts with _.
        across = max(1, min(6, 35 * max(columns, 2) // (8 + max(map(len, lines)))))
        legend = figure.legend(
            lines.values(), ["·"] * len(lines), loc="outside lower center", ncols=across
        )
        for text, label in zip(legend.get_texts(), lines):
            text.set_text(printable(label))
    return figure


def _curves(axes: Axes, panel: Panel, looks: dict[str, Any]) -> dict[str, Any]:
    lines, scores = {}, [np.array([panel.target])]
    for contender in panel.contenders:
        length = min(len(run.curve()) for run in contender.runs.values())
        curves = np.array([run.curve()[:length] for run in contender.runs.values()])
        rounds, look = np.arange(1, length + 1), looks[contender.label]
        band = curves.min(0), curves.max(0)
        axes.fill_between(rounds, *band, color=look["color"], alpha=0.18, lw=0)
        median = np.median(curves, 0)
        dot = "o" if length == 1 else ""
        lines[contender.label] = axes.plot(rounds, median, marker=dot, lw=1.3, **look)[
            0
        ]
        scores.append(median[length // 8 :])
    axes.axhline(panel.target, color="gray", linestyle=":", lw=1)
    # The first rounds would squeeze the part that matters into a sliver.
    low, high = np.nanmin(np.concatenate(scores)), np.nanmax(np.concatenate(scores))
    margin = 0.08 * (high - low) + 0.005
    axes.set(title=panel.title, xlabel="Round", ylabel=f"Test {panel.metric}")
    axes.set_ylim(max(low - margin, 0), high + margin)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0 if high - low > 0.05 else 1))
    return lines


def _partition(axes: Axes, panel: Panel) -> None:
    run = panel.runs[0]
    assert run.histograms is not None
    sites = run.site_names if run.config["scenario"] == "real" else ()
    _heat_map(axes, run.histograms, sites, run.class_names)
    axes.set_title(panel.title)


def _heat_map(
    axes: Axes, histograms: np.ndarray, clients: Sequence[str], classes: Sequence[str]
) -> None:
    image = axes.imshow(
        histograms, "Blues", aspect="auto", vmin=0, interpolation="nearest"
    )
    axes.figure.colorbar(image, ax=axes, label="Examples")
    axes.set(xlabel="Class", ylabel="Client")
    _name_ticks(axes.xaxis, classes)
    _name_ticks(axes.yaxis, clients)


def _weights(axes: Axes, panel: Panel, contender: Contender) -> None:
    clients = contender.first.table("clients").groupby("client")
    for _, (_, own) in zip(range(_MAX_LINES), clients):
        color = mpl.colormaps["viridis_r"](0.1 + 0.9 * own["impurity"].iloc[0])
        axes.plot(
            own["round"], own["weight"], ".-" if len(own) < 20 else "-", c=color, lw=1
        )
    title = f"{contender.label}, {panel.title}"
    axes.set(title=title, xlabel="Round", ylabel="Weight", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _classes(axes: Axes, panel: Panel, looks: dict[str, Any]) -> dict[str, Any]:
    lead, lines = panel.finalists[-1].first, {}
    for contender in panel.finalists:
        counts = contender.first.table("classes")
        if len(counts) and len(contender.first.metrics) == len(lead.metrics):
            shares, color = (
                counts["right"] / counts["examples"],
                looks[contender.label]["color"],
            )
            lines[contender.label] = axes.plot(shares, "o", c=color, ms=4, alpha=0.8)[0]
    title = f"{panel.title}, round {len(lead.metrics)}"
    axes.set(title=title, xlabel="Class", ylabel="Accuracy", ylim=(-0.03, 1.03))
    axes.set_xlim(-0.5, len(lead.class_names) - 0.5)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _name_ticks(axes.xaxis, lead.class_names)
    return lines


def _name_ticks(axis: Any, names: Sequence[str]) -> None:
    if not 0 < len(names) <= _MAX_NAMES:
        axis.set_major_locator(MaxNLocator(integer=True))
        return
    shown = [printable(name if len(name) < 20 else name[:18] + "…") for name in names]
    crowded = axis.axis_name == "x" and sum(map(len, shown)) > 30
    axis.set_ticks(range(len(names)), shown, rotation=90 * crowded)


def _cut(plots: Sequence[Any]) -> str:
    return f" The first {MAX_PLOTS} of {len(plots)}." if len(plots) > MAX_PLOTS else ""
