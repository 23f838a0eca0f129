"""From settings to data and clients, with no TensorFlow."""

import functools
import re
from pathlib import Path

import numpy as np

from fedimp_tff import data
from fedimp_tff.data import partitioners
from fedimp_tff.data.partitioners import Partition
from fedimp_tff.errors import InputError
from fedimp_tff.experiments.settings import Settings

# Each use of a seed has a stream of its own, so that algorithms share them all.
_PARTITION, _COHORTS = 0, 1
_EMNIST_CLASSES, _EMNIST_DIGITS = 47, range(10)


def load_dataset(settings: Settings) -> data.Dataset:
    """The dataset, read again only if the settings or the files have changed."""
    path = Path(settings.dataset).expanduser()
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    stamps = ((str(f.resolve()), f.stat()) for f in files if f.is_file())
    version = hash(tuple((name, s.st_mtime_ns, s.st_size) for name, s in stamps))
    return _load(settings.dataset, data.Options(**settings.part(data.Options)), version)


@functools.lru_cache(maxsize=1)
def _load(dataset: str, options: data.Options, version: int) -> data.Dataset:
    return data.load(dataset, options)


def fit_to_data(settings: Settings, dataset: data.Dataset) -> Settings:
    """`settings` with the choices that depend on the data made, and checked."""
    scenario = settings.scenario or ("real" if dataset.site_names else "5+5")
    if scenario == "real" and not dataset.site_names:
        raise InputError("The scenario real needs --client_column or --client_folders.")
    is_images = len(dataset.input_shape) == 3 and dataset.train.x.dtype == np.uint8
    augment = settings.augment
    if augment is None:
        augment = is_images and "cifar" in Path(settings.dataset).name.lower()
    if augment and not is_images:
        raise InputError(
            f"augment is for images of bytes; {settings.dataset} has none."
        )
    counts = np.unique(dataset.test.y, return_counts=True)[1]
    uneven = counts.max() > 5 * counts.min()
    metric = settings.metric or ("balanced_accuracy" if uneven else "accuracy")
    if len(counts) < 2 and metric in ("auroc", "average_precision"):
        raise InputError(f"{metric} needs two classes in the test set, which has one.")
    if settings.stop_at_target and settings.target_accuracy is None:
        raise InputError("stop_at_target needs a target_accuracy.")
    if settings.noise_multiplier is not None:
        _check_private(settings, dataset)
    settings = settings.replace(scenario=scenario, augment=augment, metric=metric)

    clients = num_clients(settings, dataset)
    if clients > len(dataset.train.y) or clients < 1:
        raise InputError(
            f"There must be from 1 to {len(dataset.train.y):,} clients, one for each "
            f"training example at most; got {clients:,}."
        )
    if (settings.clients_per_round or 0) > clients:
        raise InputError(
            f"clients_per_round is {settings.clients_per_round}, but there are only "
            f"{clients} clients."
        )
    return settings


def num_clients(settings: Settings, dataset: data.Dataset) -> int:
    if settings.train_on != "all":
        return 1
    if counts := re.match(r"(\d+)\+(\d+)", settings.scenario or ""):
        return int(counts[1]) + int(counts[2])
    return len(dataset.site_names) if settings.scenario == "real" else settings.clients


def make_partition(settings: Settings, dataset: data.Dataset) -> Partition:
    partition = _partition(settings, dataset)
    if settings.train_on == "pooled":
        return [np.unique(np.concatenate(partition))]
    if settings.train_on != "all":
        client = int(settings.train_on.removeprefix("client-"))
        if client >= len(partition):
            raise InputError(f"train_on: the clients are 0 to {len(partition) - 1}.")
        return [partition[client]]
    return partition


def choose_cohort(
    settings: Settings, sizes: np.ndarray, round_number: int
) -> np.ndarray:
    """Line 5 of Algorithm 1. Large clients go first, so that cores end together."""
    private = settings.noise_multiplier is not None
    # Sampling adds to privacy only if nobody can repeat it. No seed means the OS's.
    rng = np.random.default_rng(
        None if private else [settings.seed, _COHORTS, round_number]
    )
    cohort = rng.choice(
        len(sizes), settings.clients_per_round or len(sizes), replace=False
    )
    return cohort[np.lexsort((cohort, -sizes[cohort]))]


def _partition(settings: Settings, dataset: data.Dataset) -> Partition:
    labels, clients = dataset.train.y, settings.clients
    rng = np.random.default_rng([settings.seed, _PARTITION])
    match settings.scenario:
        case "real":
            assert dataset.train.site is not None
            return partitioners.by_owner(dataset.train.site, len(dataset.site_names))
        case "iid":
            return partitioners.iid(labels, clients, rng)
        case "dirichlet":
            return partitioners.dirichlet_classes(
                labels, clients, settings.concentration, rng
            )
        case "k-classes":
            return partitioners.k_classes(
                labels, clients, settings.classes_per_client, rng
            )
        case "unequal":
            return partitioners.unequal(labels, clients, settings.size_spread, rng)

    counts, _, kind = (settings.scenario or "").partition("-")
    balanced, imbalanced = map(int, counts.split("+"))
    size = settings.examples_per_client
    if not kind:
        concentrations = [settings.balanced_concentration] * balanced
        concentrations += [settings.imbalanced_concentration] * imbalanced
        return partitioners.dirichlet_clients(labels, concentrations, rng, size)

    present = np.unique(labels)
    if kind == "two-class":
        skewed = [rng.choice(present, 2, replace=False) for _ in range(imbalanced)]
    else:
        is_emnist = dataset.num_classes == _EMNIST_CLASSES
        usual = _EMNIST_DIGITS if is_emnist else rng.choice(present, 2, replace=False)
        skewed = [settings.skewed_classes or usual] * imbalanced
        if max(settings.skewed_classes, default=0) >= dataset.num_classes:
            raise InputError(f"skewed_classes must be below {dataset.num_classes}.")
    return partitioners.restricted_clients(
        labels, [None] * balanced + skewed, rng, size
    )


def _check_private(settings: Settings, dataset: data.Dataset) -> None:
    if settings.max_examples is None:
        raise InputError(
            "Differential privacy needs --max_examples, a bound on a client's size "
            "that is chosen without looking at the data."
        )
    if settings.balance_loss:
        raise InputError("balance_loss counts the training labels, with no noise.")
    if dataset.columns:
        raise InputError(
            "A table's encoding is fitted to training rows and saved, with no noise. "
            "For differential privacy, scale it by public constants and give an .npz."
        )
