import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from fedimp_tff import learning, runtime
from tests import toys

BATCH, EPOCHS, RATE = 4, 2, 0.1


def make_elements(sizes):
    rng = np.random.default_rng(sizes)
    return [
        (rng.random((n, toys.FEATURES), "f"), rng.integers(3, size=n, dtype="i"))
        for n in sizes
    ]


def plain_sgd(elements):
    kernel, bias = map(np.float64, toys.first_weights())
    for inputs, labels in elements * EPOCHS:
        for first in range(0, len(labels), BATCH):
            x, y = inputs[first : first + BATCH], labels[first : first + BATCH]
            shares = np.exp(x @ kernel + bias)
            slopes = shares / shares.sum(1, keepdims=True) - np.eye(toys.CLASSES)[y]
            kernel -= RATE * x.T @ slopes / len(y)
            bias -= RATE * slopes.mean(0)
    return toys.flat([kernel, bias])


def spec_of(size):
    return tf.TensorSpec([size, toys.FEATURES]), tf.TensorSpec([size], tf.int32)


@functools.cache
def process_for(size):
    return learning.build_process(
        "fedavg",
        toys.linear_model,
        spec_of(size),
        learning_rate=RATE,
        batch_size=BATCH,
        epochs=EPOCHS,
        shuffle=False,
    )


def check_a_round(process, dataset, elements):
    output = process.next(process.initialize(), [dataset])
    weights = toys.flat(output.state.model)
    np.testing.assert_allclose(weights, plain_sgd(elements), atol=1e-6)
    assert output.metrics["train"]["examples"] == sum(len(y) for _, y in elements)


@given(st.lists(st.integers(0, 13), min_size=1, max_size=3).filter(any))
def test_elements_of_any_sizes_are_cut_into_steps(sizes):
    elements = make_elements(sizes)
    dataset = tf.data.Dataset.from_generator(
        lambda: iter(elements), output_signature=spec_of(None)
    ).apply(tf.data.experimental.assert_cardinality(len(sizes)))
    check_a_round(process_for(None), dataset, elements)


@pytest.mark.parametrize("size", [3, 8, 10])
def test_elements_of_a_fixed_size_are_cut_into_steps(size):
    elements = make_elements([size] * 2)
    dataset = tf.data.experimental.from_list(elements)
    check_a_round(process_for(size), dataset, elements)


def test_with_a_gpu_a_loop_may_span_devices(monkeypatch):
    """Its shuffles and keys have no GPU kernel, so TensorFlow has to split it."""
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [kind])
    monkeypatch.delattr(runtime.loops, "tune")
    elements = make_elements([6])
    check_a_round(process_for(None), toys.dataset(elements[0]), elements)
