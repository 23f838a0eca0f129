"""Decides which rows train, which test and which validate."""

import numpy as np

from fedimp_tff.data.dataset import TEST, TRAIN, VALIDATION, Options, Source, listing
from fedimp_tff.errors import InputError


def assign_parts(
    source: Source, options: Options
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The part of each row, and notes on any split that had to be made."""
    labels = source.labels.codes
    parts = np.full(len(labels), TRAIN) if source.parts is None else source.parts.copy()
    if source.groups is not None:
        _check_groups(source.groups, parts)
    if not (parts == TEST).any():
        parts[parts == VALIDATION] = TEST

    notes = []
    rng = np.random.default_rng(options.split_seed)
    for part, name, fraction in (
        (TEST, "test", options.test_fraction),
        (VALIDATION, "validation", options.validation_fraction),
    ):
        if fraction and not (parts == part).any():
            rows = np.flatnonzero(parts == TRAIN)
            parts[rows[_hold_out(source, rows, fraction, rng)]] = part
            whole = "" if source.groups is None else ", keeping groups whole"
            notes.append(f"{name} set: a stratified {fraction:.0%} of the rows{whole}")
            if not (parts == part).any():
                raise InputError(f"There are too few examples to make a {name} set.")

    trained = np.bincount(labels[parts == TRAIN], minlength=len(source.labels.names))
    unseen = [source.labels.names[c] for c in np.unique(labels) if not trained[c]]
    if unseen:
        raise InputError(f"These classes have no training example: {listing(unseen)}.")
    return parts, tuple(notes)


def _hold_out(
    source: Source, rows: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """A mask over `rows` with `fraction` of each class, spread over the sites."""
    labels = source.labels.codes[rows]
    strata = labels.astype(np.int64)
    if source.sites:
        strata = strata * len(source.sites.names) + source.sites.codes[rows]
    if source.groups is None:
        return _evenly_spaced(strata, labels, fraction, rng)

    # A group counts as its row of the rarest class.
    by_rarity = np.argsort(np.bincount(labels)[labels], kind="stable")
    groups = source.groups[rows]
    names, first = np.unique(groups[by_rarity], return_index=True)
    leaders = by_rarity[first]
    held = _evenly_spaced(strata[leaders], labels[leaders], fraction, rng)
    return held[np.searchsorted(names, groups)]


def _evenly_spaced(
    strata: np.ndarray, labels: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    order = rng.permutation(len(strata))
    # NumPy sorts small integers in linear time.
    keys = strata.astype(np.min_scalar_type(strata.max()))
    order = order[np.argsort(keys[order], kind="stable")]
    counts = np.bincount(labels)
    # Each class keeps an example to train on, and gives one to test if it has two.
    quotas = np.minimum(np.maximum(np.round(counts * fraction), 1), counts - 1)
    held = np.zeros(len(strata), bool)
    for start, count, quota in zip(np.cumsum(counts) - counts, counts, quotas):
        if quota > 0:
            places = (np.arange(quota) + rng.random()) * (count / quota)
            held[order[start + places.astype(int)]] = True
    return held


def _check_groups(groups: np.ndarray, parts: np.ndarray) -> None:
    part_of_group = np.zeros(groups.max() + 1, parts.dtype)
    part_of_group[groups] = parts
    astray = np.flatnonzero(part_of_group[groups] != parts)
    if len(astray):
        raise InputError(
            f"The group of example {astray[0] + 1} is on both sides of the split, "
            "so testing would use what was trained on. Mend the split, or leave it out."
        )
