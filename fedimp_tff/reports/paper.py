"""What the paper reports (arXiv:2608.14654), to set beside new results."""

from typing import NamedTuple

from fedimp_tff.reports.runs import Run


class Data(NamedTuple):
    name: str
    classes: int
    train: int
    test: int


_EMNIST = Data("EMNIST", 47, 112_800, 18_800)
_CIFAR = Data("CIFAR-10", 10, 50_000, 10_000)
_DATA = {
    **dict.fromkeys(("table1", "table2", "figure8"), _EMNIST),
    **dict.fromkeys(("table3", "table4", "table5"), _CIFAR),
    "figures1-2": Data("MNIST", 10, 60_000, 10_000),
}
_ALGORITHMS = ("fedavg", "fedprox", "fedadp", "fedimp")
_NEVER, _REACHED = "never", "reached"
# For a dataset and a model, each scenario's target and the four algorithms' rounds.
_ROUNDS: dict[tuple[Data, str], dict[str, tuple[float | str, ...]]] = {
    (_EMNIST, "mlp"): {
        "7+3": (0.83, 79, 33, 71, 35),
        "5+5": (0.83, 132, 56, 94, 47),
        "3+7": (0.83, _NEVER, 108, 234, 78),
        "3+7-identical": (0.79, _NEVER, _NEVER, _NEVER, _REACHED),
    },
    (_EMNIST, "cnn2"): {
        "7+3": (0.87, 26, 17, 27, 18),
        "5+5": (0.87, 41, 21, 35, 19),
        "3+7": (0.87, 81, 50, _NEVER, 48),
        "3+7-identical": (0.83, _NEVER, _NEVER, 201, 115),
    },
    (_CIFAR, "cnn2"): {
        "7+3": (0.80, 247, 237, 231, 235),
        "5+5": (0.79, 452, 363, 255, 252),
        "3+7": (0.76, 270, 250, 220, 211),
        "3+7-identical": (0.72, _NEVER, _NEVER, _NEVER, 408),
    },
    (_CIFAR, "cnn4"): {
        "7+3": (0.83, 577, 677, 528, 533),
        "5+5": (0.80, 526, 529, 398, 296),
        "3+7": (0.80, _NEVER, _NEVER, 424, 599),
        "3+7-identical": (0.72, _NEVER, _NEVER, _NEVER, _REACHED),
    },
}
_ASSUMED = {
    "figure8": "Assumed, since the paper doesn't say: the temperatures.",
    "figures1-2": "Assumed, since the paper doesn't say: the CNN and client sizes.",
    "table5": "The paper's Table 5 counts one direction, for a model of 2.5 MB and a "
    "target of 80%. The savings that it quotes are those of this run, with 79%.",
}
_ALWAYS_ASSUMED = (
    "Assumed, since the paper doesn't say: unpadded convolutions, PyTorch's first "
    "weights, and pixels from −1 to 1. The paper's figures are single runs."
)


def rounds(run: Run, target: float) -> str:
    """The paper's rounds for a run like this one, or '' if it has no such run."""
    config = run.config
    data = _DATA.get(config.get("reproduces", ""))
    table = _ROUNDS.get((data, config["model"]), {}) if data else {}
    its_target, *counts = table.get(config["scenario"], (0,))
    if its_target != target or config.get("temperature") not in (None, 0.7):
        return ""
    return str(dict(zip(_ALGORITHMS, counts)).get(config["algorithm"], ""))


def notes(run: Run) -> list[str]:
    """Where a run that stands beside the paper's may differ from it."""
    what = run.config.get("reproduces", "")
    if what not in _DATA:
        return []
    result = [_ALWAYS_ASSUMED, *filter(None, [_ASSUMED.get(what)])]
    official, test = _DATA[what], run.record["test_examples"]
    train = run.record.get("train_examples", 0)
    if (len(run.class_names), train, test) != official[1:]:
        result.append(
            f"The data is a {len(run.class_names)}-class {official.name} stand-in, "
            f"with {train:,} training and {test:,} test examples. The paper's has "
            f"{official.train:,} and {official.test:,}."
        )
    return result
