import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fedimp_tff.data import partitioners
from fedimp_tff.errors import InputError

LABELS = np.repeat(np.arange(10), np.arange(50, 150, 10))
generators = st.integers(0, 2**32).map(np.random.default_rng)


@settings(max_examples=200)
@given(st.floats(-8, 4), st.integers(1, 40), generators)
def test_algorithm_2_fills_every_client_and_shares_nothing(exponent, clients, rng):
    with np.errstate(invalid="raise", divide="raise"):
        partition = partitioners.dirichlet_clients(
            LABELS, [10**exponent] * clients, rng
        )
    assert [len(rows) for rows in partition] == [len(LABELS) // clients] * clients
    rows = np.concatenate(partition)
    assert len(np.unique(rows)) == len(rows)


@pytest.mark.parametrize("theta", [0.01, 0.5, 100])
def test_shares_have_the_dirichlets_variance(theta):
    labels, size = np.arange(400_000) % 5, 200
    rng = np.random.default_rng(0)
    partition = partitioners.dirichlet_clients(labels, [theta] * 500, rng, size)
    shares = partitioners.histograms(labels, partition, 5) / size
    expected = 0.2 * 0.8 * (size + 5 * theta) / (1 + 5 * theta) / size
    assert shares.var() == pytest.approx(expected, rel=0.1)


def test_more_clients_than_examples_is_refused():
    with pytest.raises(InputError, match="at least 951"):
        partitioners.dirichlet_clients(LABELS, [1] * 951, np.random.default_rng(0))


def test_identical_skew_repeats_examples_only_where_it_must():
    rng = np.random.default_rng(0)
    anyone, wide, narrow = partitioners.restricted_clients(
        LABELS, [None, [8, 9], [0]], rng, 200
    )
    assert stats.entropy(np.bincount(LABELS[anyone]), base=10) > 0.9
    assert (set(LABELS[wide]), len(set(wide))) == ({8, 9}, 200)
    assert (set(LABELS[narrow]), len(narrow)) == ({0}, 200)


@given(st.integers(5, 30), generators)
def test_the_usual_partitioners_give_each_example_to_one_client(clients, rng):
    even = partitioners.iid(LABELS, clients, rng)
    uneven = partitioners.unequal(LABELS, clients, 3, rng)
    two = partitioners.k_classes(LABELS, clients, 2, rng)
    for partition in (
        even,
        uneven,
        two,
        partitioners.dirichlet_classes(LABELS, clients, 1e-3, rng),
    ):
        assert len(partition) == clients
        assert sorted(np.concatenate(partition)) == list(range(len(LABELS)))
    assert np.ptp([*map(len, even)]) <= 1 <= min(map(len, uneven))
    assert {len(set(LABELS[rows])) for rows in two} == {2}
