import asyncio
import collections
import inspect

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff import data, learning
from fedimp_tff.data import pipelines
from tests import toys
from tests.learning import oracle

SGD = tff.learning.optimizers.build_sgdm(0.1)
SPEC = toys.dataset(toys.make_clients()[0]).element_spec
SPARSE = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
START = toys.flat(toys.first_weights())


def keras_model():
    first = map(tf.constant_initializer, toys.first_weights())
    dense = tf.keras.layers.Dense(
        3, kernel_initializer=next(first), bias_initializer=next(first)
    )
    return tf.keras.Sequential([tf.keras.Input([toys.FEATURES]), dense])


def model_fn(spec=SPEC, loss=SPARSE):
    return tff.learning.models.from_keras_model(keras_model(), loss, spec)


def one_round(model=model_fn, clients=None, **options):
    process = learning.build_weighted_fed_imp(model, SGD, num_classes=3, **options)
    state, _ = toys.train(process, [[0, 1, 2, 3]], clients)
    return toys.flat(process.get_model_weights(state))


def expected(name="fedimp", cohort=(0, 1, 2, 3)):
    clients = toys.make_clients()
    return oracle.run(
        name, START, clients, [list(cohort)], epochs=1, batch_size=99, rate=0.1
    )


def test_it_takes_what_build_weighted_fed_avg_takes():
    ours = inspect.signature(learning.build_weighted_fed_imp).parameters
    theirs = inspect.signature(
        tff.learning.algorithms.build_weighted_fed_avg
    ).parameters
    assert list(ours)[:3] == list(theirs)[:3]
    assert ours.keys() - theirs.keys() == {"num_classes", "temperature", "impurity"}
    assert theirs.keys() <= ours.keys()


def test_one_hot_labels_in_dicts():
    clients = [
        collections.OrderedDict(x=x, y=np.eye(3, dtype="f")[y])
        for x, y in toys.make_clients()
    ]
    spec = toys.dataset(clients[0]).element_spec
    loss = tf.keras.losses.CategoricalCrossentropy(from_logits=True)
    result = one_round(lambda: model_fn(spec, loss), clients)
    np.testing.assert_allclose(result, expected(), atol=1e-6)


def test_a_functional_model():
    model = tff.learning.models.functional_model_from_keras(keras_model(), SPARSE, SPEC)
    np.testing.assert_allclose(one_round(model), expected(), atol=1e-6)


def test_a_client_with_no_inner_weight_has_no_histogram():
    clients = toys.make_clients()
    clients[1] = clients[1][0] * np.nan, clients[1][1]
    np.testing.assert_allclose(
        one_round(clients=clients), expected(cohort=[0, 2, 3]), atol=1e-6
    )


@pytest.mark.parametrize("aggregator", ["robust_aggregator", "compression_aggregator"])
def test_it_composes_with_tffs_zeroing_clipping_and_compression(aggregator):
    result = one_round(model_aggregator=getattr(tff.learning, aggregator)())
    np.testing.assert_allclose(result, expected(), atol=1e-5)


def test_clipping_bounds_the_step():
    clipping = tff.aggregators.clipping_factory(1e-3, tff.aggregators.MeanFactory())
    assert 1e-4 < np.linalg.norm(one_round(model_aggregator=clipping) - START) <= 1e-3


def test_any_server_optimizer():
    result = one_round(server_optimizer_fn=learning.Nesterov(momentum=0.5))
    np.testing.assert_allclose(result - START, 1.5 * (expected() - START), atol=1e-6)


def test_client_data_tffs_loop_and_its_state_manager(tmp_path):
    x, y = map(np.concatenate, zip(*toys.make_clients()))
    partition = np.split(np.arange(len(y)), [12, 20, 25])
    client_data = pipelines.to_client_data(data.Examples(x, y), partition)
    datasets = list(
        map(client_data.create_tf_dataset_for_client, client_data.client_ids)
    )
    process = learning.build_weighted_fed_imp(model_fn, SGD, num_classes=3)
    tff.backends.mapreduce.get_distribute_aggregate_form_for_computation(process.next)

    def train(rounds, manager=None):
        return tff.simulation.run_training_process(
            process, lambda _: datasets, rounds, program_state_manager=manager
        ).global_model_weights

    manager = tff.program.FileProgramStateManager(tmp_path)
    np.testing.assert_allclose(toys.flat(train(1, manager)), expected(), atol=1e-6)
    np.testing.assert_array_equal(toys.flat(train(3, manager)), toys.flat(train(3)))
    assert asyncio.run(manager.get_versions())[-1] == 3
