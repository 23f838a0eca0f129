"""What a reader must know before trusting a run's or a panel's figures."""

from fedimp_tff.reports import paper, statistics
from fedimp_tff.reports.panels import Panel
from fedimp_tff.reports.runs import Run

# The share of all weight that FedImp must move to be more than FedAvg.
LEAST_SHIFT = 0.05
NEARLY_FEDAVG = (
    "FedImp's weights are nearly FedAvg's: at this temperature, these clients differ "
    "too little in entropy for the two to differ much."
)
_COUNTED = {
    "train_empty_clients": "A client had no examples and was left out",
    "train_non_finite_clients": "A client's update was not finite and was left out",
    "weights_above_bound": "Secure sums clipped a client's weight to max_examples",
    "values_above_bound": "Secure sums clipped a client's update to max_update",
    "values_below_bound": "Secure sums clipped a client's update to −max_update",
}


def about_run(run: Run) -> list[str]:
    notes = [run.failure] if run.failure else []
    classes = run.table("classes")
    if len(classes) and (classes["predicted"] > 0).sum() == 1:
        name = run.class_names[classes["predicted"].argmax()]
        notes.append(f"The model predicts a single class, {name}, for every example.")
    if "epsilon" in run.metrics:
        notes.append(
            f"Privacy spent after {len(run.metrics)} rounds: ε = "
            f"{run.metrics['epsilon'].iloc[-1]:.3g} at δ = {run.config['delta']:g}."
        )
    notes += [
        f"{event}: {count:,.0f} times."
        for column, event in _COUNTED.items()
        if column in run.metrics and (count := run.metrics[column].sum())
    ]
    if run.config["algorithm"] == "fedimp" and weight_shift(run) < LEAST_SHIFT:
        notes.append(NEARLY_FEDAVG)
    return notes


def weight_shift(run: Run) -> float:
    """The mean share of all weight that is not where FedAvg has it; NaN if hidden."""
    clients = run.table("clients")
    if clients.empty:
        return float("nan")
    sizes = clients["examples"] / clients.groupby("round")["examples"].transform("sum")
    return (clients["weight"] - sizes).abs().sum() / 2 / clients["round"].nunique()


def about_panels(panels: list[Panel]) -> list[str]:
    notes = []
    for panel in panels:
        notes += paper.notes(panel.runs[0]) + _about_method(panel)
        where = f" in {panel.title}" if len(panels) > 1 else ""
        for contender in panel.contenders:
            seeds_of: dict[str, list[str]] = {}
            for seed, run in contender.runs.items():
                for note in about_run(run):
                    seeds_of.setdefault(note, []).append(str(seed))
            notes += [
                f"{contender.label}{where}, seed {', '.join(seeds)}: {note}"
                for note, seeds in seeds_of.items()
            ]
    return list(dict.fromkeys(notes))


def _about_method(panel: Panel) -> list[str]:
    notes = []
    for contender in panel.contenders:
        rounds = panel.rounds(contender)
        if not rounds.interval:
            notes.append("One seed gives no interval.")
        else:
            notes.append(
                f"With {rounds.seeds} seeds, brackets hold a {rounds.level:.0%} "
                "interval for the median."
            )
        if rounds.seeds < statistics.SEEDS_FOR_A_VERDICT:
            notes.append("A verdict needs five seeds: add --seeds=0-4.")
    if not panel.given_target:
        notes.append(
            "No target was set, so it is just under the best result. Choose one with "
            "--target_accuracy; that needs no new training."
        )
    if len(panel.finalists) < len(panel.contenders):
        notes.append(
            "✓ marks each algorithm's best settings on the validation set. Only those "
            "are compared, and the figures are from the test set."
        )
    return notes
