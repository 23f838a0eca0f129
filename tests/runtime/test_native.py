"""The same computations on TFF's own runtime and on ours."""

import collections
import os
import signal

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff import data, learning, runtime
from tests import processes, toys
from tests.learning.test_fed_imp import SGD, model_fn


def assert_same_on_both(compute):
    ours = toys.flat(compute())
    with (
        runtime.native_context() as native,
        tff.framework.get_context_stack().install(native),
    ):
        np.testing.assert_allclose(toys.flat(compute()), ours, rtol=1e-5, atol=1e-6)


def test_our_processes_and_tffs_stock_ones(isolated):
    if not isolated:
        return
    cohorts = [[0, 1, 2], [3, 1], [0, 2, 3]]
    ours = [
        learning.build_process(n, toys.linear_model, batch_size=4)
        for n in ("fedimp", "fedadp", "fedimp_plus")
    ]
    fedavg = tff.learning.algorithms.build_weighted_fed_avg(
        model_fn, SGD, model_aggregator=tff.learning.robust_aggregator()
    )
    evaluation = tff.learning.algorithms.build_fed_eval(model_fn)

    def compute():
        state, metrics = toys.train(fedavg, cohorts)
        weights = state.global_model_weights
        scoring = evaluation.set_model_weights(evaluation.initialize(), weights)
        scores = toys.train(evaluation, cohorts, state=scoring)[1]
        return weights, metrics, scores, [toys.train(p, cohorts)[0].model for p in ours]

    assert_same_on_both(compute)


def test_fast_convolutions(isolated):
    if isolated:
        assert_same_on_both(toys.train_convolutions())


def test_a_program_in_the_style_of_tffs_image_classification_tutorial(isolated):
    if not isolated:
        return
    digits = data.load("digits").train

    def reshape(pixels, labels):
        return collections.OrderedDict(
            x=tf.reshape(pixels, [-1, 64]), y=tf.reshape(labels, [-1, 1])
        )

    datasets = [
        tf.data.Dataset.from_tensor_slices(
            (np.float32(digits.x[rows] / 255), digits.y[rows])
        )
        .repeat(2)
        .shuffle(100, seed=1)
        .batch(20)
        .map(reshape)
        .prefetch(10)
        for rows in np.array_split(np.argsort(digits.y)[::4], 4)
    ]

    def model():
        layers = tf.keras.layers
        stack = [
            layers.InputLayer([64]),
            layers.Dense(10, kernel_initializer="zeros"),
            layers.Softmax(),
        ]
        return tff.learning.models.from_keras_model(
            tf.keras.Sequential(stack),
            input_spec=datasets[0].element_spec,
            loss=tf.keras.losses.SparseCategoricalCrossentropy(),
            metrics=[tf.keras.metrics.SparseCategoricalAccuracy()],
        )

    process = learning.build_weighted_fed_imp(
        model, client_optimizer_fn=SGD, num_classes=10
    )

    def compute():
        state = process.initialize()
        for _ in range(3):
            state, metrics = process.next(state, datasets)
        assert metrics["client_work"]["train"]["sparse_categorical_accuracy"] > 0.5
        return state.global_model_weights

    assert_same_on_both(compute)


def test_the_worker_ends_with_the_run(isolated, workspace):
    if not isolated:
        return
    for number, (end, code) in enumerate(
        [(signal.SIGINT, 130), (signal.SIGKILL, -9), (None, 1)]
    ):
        run = processes.start(
            f"run --runtime=native --rounds=9999 --output_dir=r{number}"
        )
        processes.wait_until(
            lambda n=number: processes.lines_in(f"r{n}/metrics.csv") > 1
        )
        [worker] = processes.children_of(run.pid)
        os.kill(*((run.pid, end) if end else (worker, signal.SIGKILL)))
        _, errors = run.communicate(timeout=120)
        assert run.returncode == code, errors
        assert "Traceback" not in errors
        processes.wait_until(lambda w=worker: not processes.is_alive(w), seconds=5)

    with pytest.raises(ZeroDivisionError), runtime.native_context():
        _ = 1 / 0
    assert not processes.children_of(os.getpid())
