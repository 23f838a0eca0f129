import dp_accounting
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from hypothesis import given, settings
from hypothesis import strategies as st

from fedimp_tff.aggregators import (
    EntropySoftmaxFactory,
    PrivateMeanFactory,
    SecureMeanFactory,
)
from tests.aggregators.test_entropy_softmax import equation_7, histograms


def aggregate(factory, values, weights, repeats=1):
    values, weights = np.float32(values), np.float32(weights)
    process = factory.create(
        *(tff.TensorType(np.float32, a.shape[1:]) for a in (values, weights))
    )
    state = process.initialize()
    return [process.next(state, list(values), list(weights)) for _ in range(repeats)]


def test_secure_fedimp_matches_the_plain_mean_at_the_papers_size():
    counts = [np.full(47, 240), np.eye(47)[0] * 11280, np.repeat([1128, 0], [10, 37])]
    values = np.random.default_rng(0).normal(0, 0.1, (3, 500))
    secure = SecureMeanFactory(max_weight=11280)
    [output] = aggregate(
        EntropySoftmaxFactory(0.1, inner_factory=secure), values, counts
    )
    np.testing.assert_allclose(
        output.result, equation_7(counts, 0.1) @ values, atol=1e-4
    )
    assert not any(output.measurements.values())


def test_secure_sums_count_what_they_clip():
    factory = SecureMeanFactory(max_weight=10, max_value=1)
    [output] = aggregate(factory, [[0.5], [3], [-3]], [20, 10, 10])
    assert list(output.measurements.values()) == [1, 1, 1]
    np.testing.assert_allclose(output.result, [(5 + 10 - 10) / 30], atol=1e-6)


def test_secure_sums_refuse_a_temperature_that_loses_the_weights():
    with pytest.raises(ValueError, match="quantising"):
        EntropySoftmaxFactory(0.05, inner_factory=SecureMeanFactory(max_weight=100))


@pytest.mark.parametrize("secure", [False, True])
def test_private_fedimp_still_favours_high_entropy(secure):
    private = PrivateMeanFactory(
        noise_multiplier=0.01, clip_norm=1, max_weight=100, secure=secure
    )
    factory = EntropySoftmaxFactory(inner_factory=private)
    [output] = aggregate(factory, [[1, 0], [0, 1]] * 20, [[50, 50], [100, 0]] * 20)
    np.testing.assert_allclose(output.result, [0.8067, 0.1933], atol=0.01)
    assert output.measurements == ()


vectors = st.lists(st.floats(width=32), min_size=3, max_size=3)


@settings(max_examples=100)
@given(vectors, vectors, histograms, histograms, st.floats(0.01, 10))
def test_replacing_a_client_moves_the_sums_by_at_most_the_sensitivity(
    first, second, first_labels, second_labels, clip_norm
):
    private = PrivateMeanFactory(
        noise_multiplier=1, clip_norm=clip_norm, max_weight=900
    )

    def contribution(vector, labels):
        weight = EntropySoftmaxFactory().weight_of(np.float32(labels))
        parts, share = private.contribution(
            [tf.constant(vector[:2]), tf.constant(vector[2:])], weight
        )
        return np.concatenate(parts), share

    (a, u), (b, v) = (
        contribution(first, first_labels),
        contribution(second, second_labels),
    )
    assert np.linalg.norm(a - b) <= 2 * clip_norm * (1 + 1e-6)
    assert abs(u - v) <= 1
    # Together, the two noised sums are one Gaussian mechanism with this multiplier.
    ratios = 2 * clip_norm / private.value_stddev, 1 / private.weight_stddev
    assert np.hypot(*ratios) == pytest.approx(1)


def test_noise_has_its_size_and_never_repeats():
    tf.keras.utils.set_random_seed(0)
    private = PrivateMeanFactory(noise_multiplier=0.1, clip_norm=1, max_weight=1)
    first, second = aggregate(private, np.zeros((50, 5000)), np.ones(50), repeats=2)
    assert first.result.std() == pytest.approx(0.2 / np.sqrt(0.9) / 50, rel=0.1)
    assert abs(np.corrcoef(first.result, second.result)[0, 1]) < 0.1


def test_the_noised_denominator_has_a_floor():
    private = PrivateMeanFactory(noise_multiplier=1, clip_norm=1, max_weight=1)
    outputs = aggregate(private, np.zeros((1, 2000)), [0], repeats=20)
    largest = max(output.result.std() for output in outputs)
    assert largest == pytest.approx(
        private.value_stddev / private.weight_stddev, rel=0.15
    )


def test_epsilon_is_the_accountants_for_fixed_cohorts():
    accountant = dp_accounting.rdp.RdpAccountant(
        range(2, 20), dp_accounting.NeighboringRelation.REPLACE_ONE
    )
    noise = dp_accounting.GaussianDpEvent(1.5)
    accountant.compose(
        dp_accounting.SampledWithoutReplacementDpEvent(1000, 50, noise), 40
    )
    private = PrivateMeanFactory(noise_multiplier=1.5, clip_norm=1, max_weight=1)
    epsilon = private.epsilon(rounds=40, cohort=50, population=1000, delta=1e-5)
    assert epsilon == pytest.approx(accountant.get_epsilon(1e-5))
