"""Every setting of a run, declared once.

A declaration gives the flag, the YAML key, the check, the help and the reference entry.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fedimp_tff import names
from fedimp_tff.errors import InputError, unknown
from fedimp_tff.experiments import parsers as p

METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "auroc", "average_precision")
_positive = p.number(0, above=True)
_names = p.several(p.text)


def setting(default: Any, parse: p.Parser, help: str, *, free: bool = False) -> Any:
    """Declares a setting. A `free` one may change between a run and its resumption."""
    metadata = {"parse": parse, "help": help, "free": free}
    return dataclasses.field(default=default, metadata=metadata)


def _named(canonical: Any) -> p.Parser:
    return lambda value: canonical(p.text(value))


# fmt: off
@dataclasses.dataclass(frozen=True, kw_only=True)
class DataSettings:
    """Data"""

    dataset: str = setting("digits", p.text,
        "digits, emnist, cifar10, mnist, tfds:NAME, or the path of an .npz file, a "
        "table, an IDX folder or an image folder.", free=True)  # The data is checked.
    augment: bool | None = setting(None, p.boolean,
        "Crop and mirror training images. On if the dataset's name has cifar in it.")
    label_column: str | None = setting(None, p.text,
        "A table's column of classes. By default label, class, target or y.")
    client_column: str | None = setting(None, p.text,
        "A table's column that says which real client holds a row.")
    group_column: str | None = setting(None, p.text,
        "Rows that agree in this column stay on one side of the split.")
    split_column: str | None = setting(None, p.text,
        "A table's column that says train, test or validation.")
    ignore_columns: tuple[str, ...] = setting((), _names, "Columns to leave out.")
    category_columns: tuple[str, ...] = setting((), _names,
        "Columns to read as categories, whatever they look like.")
    decimal: str | None = setting(None, p.choice("decimal mark", "point", "comma"),
        "point or comma, for a table that doesn't make it plain.")
    encoding: str = setting("utf-8", p.encoding, "A table's text encoding.")
    letter_case: str | None = setting(None, p.choice("letter_case", "ignore", "keep"),
        "ignore or keep, for cells such as A and a. By default, words ignore case.")
    client_folders: bool = setting(False, p.boolean,
        "The image folder has a folder for each client, with class folders inside.")
    image_size: int | None = setting(None, p.count(1, 1024),
        "Stretch images to this side. By default, mixed or large ones become 64.")
    test_fraction: float = setting(0.2, p.number(0, 0.9, above=True),
        "The share held out for testing, if the data has no test set.")
    validation_fraction: float = setting(0.0, p.number(0, 0.9),
        "The share of the training data held out for choosing settings.")
    split_seed: int = setting(0, p.count(0), "Seeds those splits.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClientSettings:
    """Clients"""

    scenario: str | None = setting(None, p.scenario,
        "Balanced+imbalanced counts, such as 7+3, 3+7-identical or 5+5-two-class; or "
        "iid, dirichlet, k-classes, unequal or real. By default real if the data has "
        "clients, and otherwise 5+5.")
    examples_per_client: int | None = setting(None, p.count(),
        "M, in a scenario of counts. By default all the data is shared out.")
    balanced_concentration: float = setting(100.0, p.number(1e-12, 1e12),
        "The Dirichlet θ of balanced clients.")
    imbalanced_concentration: float = setting(0.01, p.number(1e-12, 1e12),
        "The Dirichlet θ of imbalanced clients.")
    skewed_classes: tuple[int, ...] = setting((), p.whole_numbers,
        "The class numbers of identical clients. By default 0-9 for EMNIST's 47 "
        "classes, and otherwise two at random.")
    clients: int = setting(10, p.count(1, 10**6),
        "How many, in iid, dirichlet, k-classes and unequal.")
    concentration: float = setting(0.5, p.number(1e-12, 1e12), "α, in dirichlet.")
    classes_per_client: int = setting(2, p.count(), "k, in k-classes.")
    size_spread: float = setting(1.0, p.number(0, 100),
        "The standard deviation of log sizes, in unequal.")
    train_on: str = setting("all", p.participants,
        "all; or, as a baseline with no federation, pooled or client-N.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AlgorithmSettings:
    """Algorithm"""

    algorithm: str = setting("fedimp", _named(names.canonical_algorithm),
        f"{', '.join(names.ALGORITHMS.names)}, or FILE.py:function. "
        "A + mixes their parts, as in fedimp+fedprox.")
    temperature: float | None = setting(None, p.number(0.02), "FedImp's τ, 0.7.")
    impurity: str | None = setting(None, _named(names.IMPURITIES.canonical),
        "FedImp's measure: entropy, or else gini, inverse_simpson or FILE.py:function.")
    proximal_strength: float | None = setting(None, p.number(0), "FedProx's μ, 0.1.")
    angle_steepness: float | None = setting(None, p.number(0, 50), "FedAdp's α, 5.")
    dynamic_strength: float | None = setting(None, _positive, "FedDyn's α, 0.01.")
    momentum: float | None = setting(None, p.number(0, 0.999),
        "The server's β in fedavgm and fedimp_plus.")
    server_learning_rate: float | None = setting(None, _positive,
        "The server's rate in fedavgm, fedadam, fedyogi and fedimp_plus.")
    parameters: tuple[tuple[str, Any], ...] = setting((), p.parameters,
        "Other arguments of the algorithm's function, as name=value.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Training"""

    model: str = setting("mlp", _named(names.MODELS.canonical),
        "mlp, cnn2, cnn4, MODULE:function or FILE.py:function.")
    rounds: int = setting(100, p.count(1, 10**6),
        "T. Raise it to extend a run.", free=True)
    clients_per_round: int | None = setting(None, p.count(), "K. By default all.")
    epochs: int = setting(1, p.count(1, 10**4), "E, local passes in a round.")
    batch_size: int = setting(100, p.count(), "B.")
    learning_rate: float = setting(0.1, _positive, "η, in round 1.")
    learning_rate_decay: float = setting(0.995, p.number(0, 1, above=True),
        "The factor on η after each round.")
    balance_loss: bool = setting(False, p.boolean,
        "Weigh the loss so that each class counts equally.")
    seed: int = setting(0, p.count(0),
        "Seeds the partition, first weights, cohorts, batches and dropout.")
    metric: str | None = setting(None, p.choice("metric", *METRICS),
        f"{', '.join(METRICS)}. By default accuracy, or balanced_accuracy if the "
        "largest class of the test set is over five times the smallest.")
    target_accuracy: float | None = setting(None, p.number(0, 1, above=True),
        "The metric's target, as 0.83 or 83%.", free=True)
    stop_at_target: bool = setting(False, p.boolean,
        "End a run when it first reaches the target.", free=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PrivacySettings:
    """Privacy"""

    secure_aggregation: bool = setting(False, p.boolean, "Use TFF's secure sums.")
    max_examples: int | None = setting(None, p.count(),
        "A public bound on a client's size. Differential privacy needs it; secure sums "
        "default to a power of two that covers the largest client.")
    max_update: float = setting(10.0, _positive,
        "Secure sums' public bound on each entry of an update.")
    noise_multiplier: float | None = setting(None, _positive,
        "Turns on client-level differential privacy, with this much noise.")
    clip_norm: float = setting(0.5, _positive,
        "Its L2 bound on a client's weighted update.")
    delta: float = setting(1e-5, p.number(0, 1, above=True), "The δ to report ε at.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MachineSettings:
    """Output and machine"""

    output_dir: str | None = setting(None, p.text,
        "Where to write. By default a folder under runs/, named for the settings.",
        free=True)
    reproduces: str | None = setting(None, p.text,
        "The paper's table or figure to set these runs beside.", free=True)
    device: str = setting("auto", p.choice("device", "auto", "cpu", "gpu"),
        "auto, cpu or gpu.", free=True)
    runtime: str = setting("in_process", p.choice("runtime", "in_process", "native"),
        "in_process, or native for TFF's own, which opens a port on all interfaces.",
        free=True)
    threads: int | None = setting(None, p.count(1, 4096),
        "Clients that train at once. By default one more than the cores.", free=True)
    op_threads: int = setting(1, p.count(1, 4096),
        "Threads inside each operation. More can help when cores outnumber clients, "
        "and changes rounding.", free=True)
# fmt: on


GROUPS = (
    DataSettings,
    ClientSettings,
    AlgorithmSettings,
    TrainingSettings,
    PrivacySettings,
    MachineSettings,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(
    MachineSettings,
    PrivacySettings,
    TrainingSettings,
    AlgorithmSettings,
    ClientSettings,
    DataSettings,
):
    """One run. `None` leaves a choice to the data or the algorithm."""

    def replace(self, **changes: Any) -> "Settings":
        return dataclasses.replace(self, **changes)

    def part(self, group: type) -> dict[str, Any]:
        """The values that `group`, a dataclass, has fields for."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(group)}

    def identity(self) -> dict[str, Any]:
        """The settings that shape the results, where they aren't the defaults."""
        return {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if not field.metadata["free"] and getattr(self, field.name) != field.default
        }

    @property
    def hides_clients(self) -> bool:
        return self.secure_aggregation or self.noise_multiplier is not None


FIELDS = {field.name: field for field in dataclasses.fields(Settings)}


def parse_setting(name: str, value: Any, fields: Mapping[str, Any] = FIELDS) -> Any:
    """`value` as the setting `name` takes it. `None` stands for its default."""
    if name not in fields:
        raise unknown("setting", name, fields)
    if value is None:
        return fields[name].default
    try:
        return fields[name].metadata["parse"](value)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} {error}") from None
