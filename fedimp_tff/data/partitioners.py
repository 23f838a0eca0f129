"""Who holds which examples. A partition is an array of rows for each client."""

from collections.abc import Sequence

import numpy as np

from fedimp_tff.data import limits
from fedimp_tff.errors import InputError

Partition = list[np.ndarray]


def dirichlet_clients(
    labels: np.ndarray,
    concentrations: Sequence[float],
    rng: np.random.Generator,
    size: int | None = None,
) -> Partition:
    """The paper's Algorithm 2: equal clients that share no example.

    Each client in turn draws class shares q ~ Dir(θ), and then its examples by q,
    from the classes that still have some.

    Args:
      labels: The class of each training example.
      concentrations: θ for each client.
      rng: The source of randomness.
      size: M, the examples for each client. By default all are shared out.
    """
    size = _client_size(labels, len(concentrations), size)
    pools = _shuffled_by_class(labels, rng)
    left = np.array([len(pool) for pool in pools])
    partition = []
    for concentration in concentrations:
        log_shares = _log_dirichlet(concentration, len(pools), rng)
        counts = np.zeros_like(left)
        # Redrawing what an empty class can't supply is the paper's ReNormalize.
        while missing := size - counts.sum():
            shares = _softmax(np.where(counts < left, log_shares, -np.inf))
            counts = np.minimum(counts + rng.multinomial(missing, shares), left)
        held = np.flatnonzero(counts)
        partition.append(
            np.concatenate([pools[c][left[c] - counts[c] : left[c]] for c in held])
        )
        left -= counts
    return partition


def restricted_clients(
    labels: np.ndarray,
    classes: Sequence[Sequence[int] | None],
    rng: np.random.Generator,
    size: int | None = None,
) -> Partition:
    """Clients that draw from given classes, or all for `None`, and may overlap.

    This makes the paper's identical-skew scenario. A client holds an example twice only
    if its classes have too few.
    """
    size = _client_size(labels, len(classes), size)
    pools: dict[tuple[int, ...] | None, np.ndarray] = {None: np.arange(len(labels))}
    partition = []
    for allowed in (c if c is None else tuple(sorted(c)) for c in classes):
        if allowed is not None and allowed not in pools:
            pools[allowed] = np.flatnonzero(np.isin(labels, allowed))
        pool = pools[allowed]
        if not len(pool):
            raise InputError(f"No training example is of the classes {allowed}.")
        partition.append(rng.choice(pool, size, replace=len(pool) < size))
    return partition


def iid(labels: np.ndarray, clients: int, rng: np.random.Generator) -> Partition:
    """Equal random shares."""
    _client_size(labels, clients)
    return np.array_split(rng.permutation(len(labels)), clients)


def unequal(
    labels: np.ndarray, clients: int, spread: float, rng: np.random.Generator
) -> Partition:
    """Random shares of log-normal size with σ = `spread`, and at least one example."""
    _client_size(labels, clients)
    shares = _softmax(rng.normal(0, spread, clients))
    sizes = 1 + rng.multinomial(len(labels) - clients, shares)
    return np.split(rng.permutation(len(labels)), np.cumsum(sizes)[:-1])


def dirichlet_classes(
    labels: np.ndarray, clients: int, concentration: float, rng: np.random.Generator
) -> Partition:
    """Splits each class over the clients by Dir(α). A client may end up empty."""
    _client_size(labels, clients)
    owners = np.empty(len(labels), int)
    for pool in _shuffled_by_class(labels, rng):
        shares = _softmax(_log_dirichlet(concentration, clients, rng))
        owners[pool] = np.repeat(np.arange(clients), rng.multinomial(len(pool), shares))
    return by_owner(owners, clients)


def k_classes(
    labels: np.ndarray, clients: int, k: int, rng: np.random.Generator
) -> Partition:
    """Gives each client `k` classes, and splits each class evenly among its holders."""
    _client_size(labels, clients)
    pools = [pool for pool in _shuffled_by_class(labels, rng) if len(pool)]
    if not k <= len(pools) <= k * clients:
        raise InputError(
            f"{clients} clients with {k} classes each can't hold {len(pools)} classes."
        )
    holders: list[list[int]] = [[] for _ in pools]
    taken = np.zeros(len(pools))
    for client in range(clients):
        least_held = np.argsort(taken + rng.random(len(pools)))[:k]
        taken[least_held] += 1
        for label in least_held:
            holders[label].append(client)
    owners = np.empty(len(labels), int)
    for pool, its_holders in zip(pools, holders):
        owners[pool] = np.resize(its_holders, len(pool))
    return by_owner(owners, clients)


def by_owner(owners: np.ndarray, clients: int) -> Partition:
    """The partition in which row r belongs to client `owners[r]`."""
    sizes = np.bincount(owners, minlength=clients)
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(sizes)[:-1])


def histograms(
    labels: np.ndarray, partition: Partition, num_classes: int
) -> np.ndarray:
    """The count of each class at each client, as [clients, classes]."""
    return np.array(
        [np.bincount(labels[rows], minlength=num_classes) for rows in partition]
    )


def _client_size(labels: np.ndarray, clients: int, size: int | None = None) -> int:
    if not 1 <= clients <= limits.MAX_CLIENTS:
        raise InputError(
            f"There can be 1 to {limits.MAX_CLIENTS:,} clients, not {clients:,}."
        )
    if clients * (size or 1) > len(labels):
        raise InputError(
            f"{clients:,} clients need at least {clients * (size or 1):,} training "
            f"examples, and there are {len(labels):,}."
        )
    return size or len(labels) // clients


def _shuffled_by_class(labels: np.ndarray, rng: np.random.Generator) -> Partition:
    return [rng.permutation(rows) for rows in by_owner(labels, labels.max() + 1)]


def _log_dirichlet(
    concentration: float, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Unnormalised log shares. At θ = 0.01 the shares themselves underflow to zero."""
    # Gamma(θ) is distributed as Gamma(θ + 1)·U^(1/θ).
    gamma = rng.standard_gamma(concentration + 1, size)
    return np.log(gamma) - rng.standard_exponential(size) / concentration


def _softmax(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(logits - logits.max())
    return shares / shares.sum()
