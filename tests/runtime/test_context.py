import collections
import os
import threading

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff import runtime
from tests import processes

AT_CLIENTS = tff.FederatedType(np.float32, tff.CLIENTS)
SEQUENCE = tff.SequenceType(np.int64)


def test_broadcast_map_and_mean():
    @tff.federated_computation(tff.FederatedType(np.float32, tff.SERVER), AT_CLIENTS)
    def scaled(factor, values):
        multiply = tff.tensorflow.computation(lambda a, b: a * b)
        products = tff.federated_map(
            multiply, (tff.federated_broadcast(factor), values)
        )
        return products, tff.federated_mean(products, values)

    assert scaled(2, [1, 3]) == ([2, 6], 5)


def test_struct_arguments_bind_by_name():
    pair = collections.OrderedDict(a=np.int32, b=np.int32)
    subtract = tff.tensorflow.computation(lambda p, _: p["a"] - p["b"], pair, np.int32)
    assert subtract({"b": 1, "a": 5}, 0) == 4
    with pytest.raises(TypeError, match="Expected a value"):
        subtract({"b": 1, "c": 5}, 0)


def test_client_lists_must_agree_in_length():
    mean = tff.federated_computation(
        lambda a, b: tff.federated_mean(a, b), AT_CLIENTS, AT_CLIENTS
    )
    with pytest.raises(ValueError, match=r"\[1, 2\]"):
        mean([1, 2], [1])


def test_default_num_clients_and_secure_sums():
    runtime.set_in_process_execution_context(default_num_clients=7)

    @tff.federated_computation
    def count():
        return tff.federated_secure_sum_bitwidth(tff.federated_value(1, tff.CLIENTS), 8)

    assert count() == 7


def test_sequence_operators():
    @tff.federated_computation(SEQUENCE)
    def sums(numbers):
        squares = tff.sequence_map(
            tff.tensorflow.computation(lambda x: x * x, np.int64), numbers
        )
        add = tff.tensorflow.computation(lambda a, b: a + b, np.int64, np.int64)
        return tff.sequence_sum(squares), tff.sequence_reduce(
            numbers, np.int64(10), add
        )

    assert sums(tf.data.Dataset.range(4)) == (14, 16)
    assert sums([]) == (0, 10)


def test_select():
    table = tff.TensorType(np.float32, [3])

    @tff.federated_computation(
        tff.FederatedType(table, tff.SERVER),
        tff.FederatedType(tff.TensorType(np.int32, [2]), tff.CLIENTS),
    )
    def select(values, keys):
        pick = tff.tensorflow.computation(lambda v, key: v[key], table, np.int32)
        return tff.federated_select(
            keys, tff.federated_value(2, tff.SERVER), values, pick
        )

    assert select([5, 6, 7], [[2, 0], [1, 1]]) == [[7, 5], [6, 6]]


def test_many_clients_at_once_have_their_own_variables_and_tables():
    @tff.tensorflow.computation(SEQUENCE)
    def count(numbers):
        total = tf.Variable(np.int64(0))
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)

        @tf.function
        def add_up():
            for number in numbers:
                table.insert(number, number)
                if tf.equal(number % 2, 0) or number > 2:
                    for _ in tf.range(2):
                        total.assign_add(number)
            return total + table.size()

        return add_up()

    @tff.federated_computation(tff.FederatedType(SEQUENCE, tff.CLIENTS))
    def each(datasets):
        return tff.federated_map(count, datasets)

    runtime.set_in_process_execution_context(threads=4 * os.cpu_count())
    sizes = range(3, 60)
    assert each([tf.data.Dataset.range(n) for n in sizes]) == [n * n - 2 for n in sizes]


def test_a_large_constant_is_whole_in_every_call():
    numbers = np.arange(400_000, dtype=np.float32)

    @tff.tensorflow.computation(np.float32)
    def as_it_is_and_added_to(x):
        constant = tf.constant(numbers)
        return constant, tf.Variable(constant).assign_add(tf.fill(numbers.shape, x))

    for x in (1.0, 2.0):
        np.testing.assert_array_equal(as_it_is_and_added_to(x), [numbers, numbers + x])


def test_a_reduce_inside_a_reduce():
    @tff.tensorflow.computation(SEQUENCE)
    def total(numbers):
        def add(sum_, n):
            return tf.data.Dataset.range(n).reduce(sum_, tf.add)

        return numbers.reduce(np.int64(0), add)

    assert total(tf.data.Dataset.range(5)) == 0 + 0 + 1 + 3 + 6


@pytest.mark.parametrize("count", [0, 1, 4])
def test_a_reduce_over_structures_with_variables_and_a_growing_state(count):
    batches = (
        tf.data.Dataset.range(count)
        .map(lambda n: collections.OrderedDict(word=tf.as_string(n), number=n))
        .batch(3)
    )
    element = tff.types.tensorflow_to_type(batches.element_spec)

    @tff.tensorflow.computation(tff.SequenceType(element), np.int64)
    def gather(batches, factor):
        seen = tf.Variable(np.int64(0))

        def add(state, batch):
            seen.assign_add(factor * tf.reduce_sum(batch["number"]))
            return tf.concat([state[0], batch["word"]], 0), state[1] + 1

        @tf.function
        def words_and_counts():
            return *batches.reduce((tf.constant([""]), 0), add), seen.read_value()

        return words_and_counts()

    words, steps, seen = gather(batches, 10)
    assert list(words[1:]) == [b"%d" % n for n in range(count)]
    assert (steps, seen) == (-(-count // 3), 10 * sum(range(count)))


def test_clients_read_their_datasets_at_the_same_time():
    both = threading.Barrier(2, timeout=60)
    places = tf.data.Dataset.from_generator(
        lambda: [both.wait()], output_signature=tf.TensorSpec([], tf.int64)
    )
    total = tff.tensorflow.computation(
        lambda d: d.reduce(np.int64(0), tf.add), SEQUENCE
    )
    each = tff.federated_computation(
        lambda d: tff.federated_map(total, d), tff.FederatedType(SEQUENCE, tff.CLIENTS)
    )
    runtime.set_in_process_execution_context(threads=2)
    for _ in range(2):  # In the first call, each may compile a copy by chance.
        assert sorted(each([places, places])) == [0, 1]


def test_a_dataset_from_a_generator():
    total = tff.tensorflow.computation(
        lambda d: d.reduce(np.int64(0), tf.add), SEQUENCE
    )
    numbers = tf.data.Dataset.from_generator(
        lambda: range(5), output_signature=tf.TensorSpec([], tf.int64)
    )
    assert [total(numbers), total(numbers)] == [10, 10]


def test_only_a_seeded_shuffle_repeats():
    first = tff.tensorflow.computation(
        lambda d: d.batch(50).take(1).get_single_element(), SEQUENCE
    )
    tf.random.set_seed(None)
    seeded, unseeded = (
        tf.data.Dataset.range(50).shuffle(50, seed) for seed in (1, None)
    )
    assert (first(seeded) == first(seeded)).all()
    assert (first(unseeded) != first(unseeded)).any()


def test_a_round_spreads_over_devices_and_opens_no_port_or_process():
    script = """
import fedimp_tff, psutil, tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
three = [tf.config.LogicalDeviceConfiguration()] * 3
tf.config.set_logical_device_configuration(cpu, three)
from tests import toys
process = fedimp_tff.learning.build_process("fedadp", toys.linear_model)
for devices in (["/CPU:0"], ["/CPU:1", "/CPU:2"]):
    fedimp_tff.runtime.set_in_process_execution_context(devices=devices)
    print(toys.flat(toys.train(process, [[0, 1, 2, 3]] * 2)[0].model).tolist())
print(psutil.Process().children(), psutil.Process().net_connections())
"""
    one, several, opened = processes.python(script).splitlines()
    assert one == several
    assert opened == "[] []"
