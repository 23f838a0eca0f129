import collections

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from fedimp_tff.aggregators import EntropySoftmaxFactory, impurity
from tests import processes

histograms = st.lists(st.integers(0, 5000), min_size=4, max_size=4).filter(any)


def equation_7(counts, temperature):
    entropies = stats.entropy(counts, base=np.shape(counts)[1], axis=1)
    return special.softmax(np.log(np.sum(counts, 1)) + entropies / temperature)


def weights(factory, counts):
    """The mean of the unit vectors is the weights."""
    clients, classes = np.shape(counts)
    process = factory.create(
        *(tff.TensorType(np.float32, [n]) for n in (clients, classes))
    )
    values = list(np.eye(clients, dtype=np.float32))
    return process.next(process.initialize(), values, list(np.float32(counts))).result


def test_type_signature():
    process = EntropySoftmaxFactory().create(
        tff.TensorType(np.float32, [2]), tff.TensorType(np.float32, [10])
    )
    state = "<value_sum_process=<>,weight_sum_process=<>>@SERVER"
    assert process.is_weighted
    assert str(process.next.type_signature) == (
        f"(<state={state},value={{float32[2]}}@CLIENTS,"
        "weight={float32[10]}@CLIENTS> -> "
        f"<state={state},result=float32[2]@SERVER,"
        "measurements=<mean_value=<>,mean_weight=<>>@SERVER>)"
    )


@pytest.mark.parametrize(
    ("temperature", "counts", "expected"),
    [
        (0.7, [[50, 50], [100, 0]], [0.80668, 0.19332]),  # 1/(1 + exp(−1/0.7))
        (1e6, [[50, 50], [300, 0]], [0.25, 0.75]),
        (0.02, [[50, 50], [100, 0]], [1, np.exp(-50)]),
        (0.02, [[0, 1], [3, 0]], [0.25, 0.75]),
        (1, [[0, 0], [3, 0]], [0, 1]),
    ],
)
def test_weights_worked_by_hand(temperature, counts, expected):
    result = weights(EntropySoftmaxFactory(temperature), counts)
    np.testing.assert_allclose(result, expected, rtol=3e-5)


@given(st.lists(histograms, min_size=1, max_size=6), st.floats(0.02, 100))
def test_weights_follow_equation_7(counts, temperature):
    factory = EntropySoftmaxFactory(temperature)
    own = np.array([factory.weight_of(np.float32(row)) for row in counts])
    assert (own <= np.sum(counts, 1)).all()
    np.testing.assert_allclose(
        own / own.sum(), equation_7(counts, temperature), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)]
)
def test_nested_values_match_numpy(dtype, tolerance):
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 30, (4, 5)).astype(dtype)
    matrices, scalars = rng.random((4, 2, 3), dtype), rng.random(4, dtype)
    value_type = collections.OrderedDict(a=tff.TensorType(dtype, [2, 3]), b=(dtype,))
    process = EntropySoftmaxFactory().create(
        tff.to_type(value_type), tff.TensorType(dtype, [5])
    )
    values = [{"a": m, "b": (s,)} for m, s in zip(matrices, scalars)]
    result = process.next(process.initialize(), values, list(counts)).result

    psi = equation_7(counts, 0.7)
    assert result["a"].dtype == dtype
    np.testing.assert_allclose(
        result["a"], np.tensordot(psi, matrices, 1), rtol=tolerance
    )
    np.testing.assert_allclose(result["b"][0], psi @ scalars, rtol=tolerance)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        (impurity.entropy, 1.5 * np.log(2) / np.log(4)),
        (impurity.gini, (1 - 0.375) / 0.75),
        (impurity.inverse_simpson, (1 / 0.375 - 1) / 3),
    ],
)
def test_impurities(measure, expected):
    rows = np.float32([[2, 1, 1, 0], [0, 0, 7, 0], [3, 3, 3, 3], [0, 0, 0, 0]])
    values = [impurity.of_histogram(tf.constant(row), measure) for row in rows]
    np.testing.assert_allclose(values, [expected, 0, 1, 0], atol=1e-6)


def test_a_users_impurity():
    factory = EntropySoftmaxFactory(1, impurity=lambda q: 1 - tf.reduce_max(q))
    result = weights(factory, [[5, 5], [10, 0]])
    np.testing.assert_allclose(result, special.softmax([0.5, 0]), rtol=1e-6)


@pytest.mark.parametrize("temperature", [0.019, 0, -1, float("nan")])
def test_refuses_a_temperature_that_underflows(temperature):
    with pytest.raises(ValueError, match=r"at least 0\.02"):
        EntropySoftmaxFactory(temperature)


def test_a_scalar_weight_is_refused_with_the_routes():
    with pytest.raises(
        TypeError, match=r"build_weighted_fed_imp.*with_label_histogram"
    ):
        EntropySoftmaxFactory().create(*[tff.TensorType(np.float32)] * 2)


def test_importing_it_loads_nothing_else_of_ours():
    modules = processes.python(
        "import sys, fedimp_tff; assert 'tensorflow' not in sys.modules;"
        "import fedimp_tff.aggregators; print(*sys.modules)"
    ).split()
    ours = {name.split(".")[1] for name in modules if name.startswith("fedimp_tff.")}
    assert ours == {"aggregators", "environment"}
    assert not {"matplotlib", "distributed", "dask"} & {*modules}
