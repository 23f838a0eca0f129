import collections
import dataclasses

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff import aggregators, learning
from fedimp_tff.errors import InputError
from fedimp_tff.learning import algorithms
from fedimp_tff.learning.traffic import count_traffic
from tests import toys
from tests.aggregators.test_entropy_softmax import equation_7
from tests.learning import oracle

layers = tf.keras.layers
EVERYONE = [0, 1, 2, 3]


class Scalar(layers.Layer):
    """One weight x from 0, whose loss is `loss_of(x)` whatever the data."""

    def __init__(self, loss_of, **options):
        super().__init__(**options)
        self.loss_of, self.x = loss_of, self.add_weight("x", (), initializer="zeros")

    def get_config(self):
        return super().get_config() | {"loss_of": self.loss_of}

    def call(self, inputs):
        self.add_loss(self.loss_of(self.x))
        return 0 * inputs[:, : toys.CLASSES]


def scalar_model(loss_of):
    return lambda: tf.keras.Sequential(
        [tf.keras.Input([toys.FEATURES]), Scalar(loss_of)]
    )


@pytest.mark.parametrize(("strength", "expected"), [(1, 0.18), (0, 0.19)])
def test_fedprox_pulls_towards_the_global_model(strength, expected):
    # Step 1 gives 0.1. Step 2 gives 0.1 − 0.1·((0.1 − 1) + μ·0.1).
    algorithm = algorithms.fedprox(proximal_strength=strength)
    model = scalar_model(lambda x: (x - 1) ** 2 / 2)
    state, _ = toys.train(learning.build_process(algorithm, model, epochs=2), [[0]])
    assert state.model.trainable[0] == pytest.approx(expected)


def test_the_rate_decays_from_the_second_round():
    process = learning.build_process("fedavg", scalar_model(lambda x: -x))
    places = [toys.train(process, [[0]] * n)[0].model.trainable[0] for n in range(4)]
    np.testing.assert_allclose(np.diff(places), [0.1, 0.0995, 0.0990025], rtol=1e-6)


def test_feddyn_clips_its_gradient():
    algorithm = algorithms.feddyn(num_clients=1, mean_examples=12)
    process = learning.build_process(algorithm, scalar_model(lambda x: -500 * x))
    state, _ = toys.train(process, [[0]])
    assert state.model.trainable[0] == pytest.approx(2 * 0.1 * 10)  # The step, and h.


@pytest.mark.parametrize("name", ["fedimp", "fedadp", "ida", "scaffold", "fedimp_plus"])
def test_empty_and_non_finite_clients_are_counted_and_change_nothing(name):
    function = getattr(algorithms, name)
    algorithm = function(num_clients=4) if name == "scaffold" else function()
    process = learning.build_process(algorithm, toys.linear_model, report_clients=True)
    clients = toys.make_clients()
    clients[2] = clients[2][0] * np.nan, clients[2][1]
    clients[3] = clients[3][0][:0], clients[3][1][:0]

    state, [_, metrics] = toys.train(process, [EVERYONE] * 2, clients)
    expected, _ = toys.train(process, [[0, 1]] * 2, clients)
    np.testing.assert_allclose(
        toys.flat(state.model), toys.flat(expected.model), atol=1e-6
    )
    assert (
        metrics["train"]["empty_clients"] == metrics["train"]["non_finite_clients"] == 1
    )
    assert metrics["clients"]["weight"][2:].tolist() == [0, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="No client had both"):
        toys.train(process, [[2, 3]], clients)


@pytest.mark.parametrize(
    ("weight", "cause"), [(0.0, "every client"), (-1.0, "0 or more")]
)
def test_a_rule_with_unusable_weights_stops(weight, cause):
    class Constant(aggregators.Weighting):
        def weight(self, client):
            return tf.constant(weight)

    process = learning.build_process(
        learning.Algorithm(weighting=Constant()), toys.linear_model
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        toys.train(process, [EVERYONE])


def test_batch_norm_ends_with_the_weighted_mean_and_frozen_layers_stay():
    def model():
        return tf.keras.Sequential(
            [
                layers.BatchNormalization(momentum=0.5, input_shape=[toys.FEATURES]),
                layers.Dense(5, trainable=False),
                layers.Dense(toys.CLASSES),
            ]
        )

    algorithm = algorithms.fedimp() + algorithms.fedavgm()
    process = learning.build_process(algorithm, model)
    before, after = process.initialize().model, toys.train(process, [EVERYONE])[0].model
    clients = toys.make_clients()
    psi = equation_7([np.bincount(y, minlength=3) for _, y in clients], 0.7)
    means = 0.5 * psi @ [x.mean(0) for x, _ in clients]
    variances = 0.5 + 0.5 * psi @ [x.var(0) for x, _ in clients]
    np.testing.assert_allclose(after.non_trainable[:2], [means, variances], atol=1e-6)
    np.testing.assert_array_equal(after.non_trainable[2], before.non_trainable[2])


def test_a_final_softmax_and_one_hot_dict_batches_train_like_logits():
    def model():
        return tf.keras.Sequential([toys.linear_model(), layers.Softmax()])

    clients = [{"x": x, "y": np.eye(3, dtype="f")[y]} for x, y in toys.make_clients()]
    spec = toys.dataset(clients[0]).element_spec
    state, _ = toys.train(
        learning.build_process("fedimp", model, spec), [EVERYONE], clients
    )
    plain, _ = toys.train(
        learning.build_process("fedimp", toys.linear_model), [EVERYONE]
    )
    np.testing.assert_allclose(
        toys.flat(state.model), toys.flat(plain.model), atol=1e-6
    )


def test_class_weights_scale_each_examples_gradient():
    process = learning.build_process(
        "fedavg", toys.linear_model, class_weights=[1, 1, 3]
    )
    state, _ = toys.train(process, [[2]])  # It holds only class 2.
    start = toys.flat(toys.first_weights())
    expected = start - 0.1 * 3 * oracle.gradient(start, *toys.make_clients()[2], 0)
    np.testing.assert_allclose(toys.flat(state.model), expected, atol=1e-6)


def test_a_label_that_is_no_class_is_refused():
    process = learning.build_process("fedavg", toys.linear_model)
    with pytest.raises(tf.errors.InvalidArgumentError, match="from 0 to 2"):
        toys.train(process, [[0]], [(np.zeros((1, 4), "f"), np.int32([3]))])


SEEN = []


class Spy(layers.Layer):
    def call(self, inputs, training=None):
        if training:
            tf.numpy_function(lambda x: SEEN.append(x.copy()), [inputs], [])
        return inputs


def test_shuffles_seeds_and_dropout_differ_between_steps_epochs_clients_and_rounds():
    def model():
        stack = [Spy(input_shape=[64]), layers.Dropout(0.5), Spy(), layers.Dense(2)]
        return tf.keras.Sequential(stack)

    def stamp(x, seed):
        return tf.concat([x[:, :1], 1 + tf.random.stateless_uniform([10, 63], seed)], 1)

    def client(number):
        x, y = np.arange(20, dtype="f")[:, None], np.arange(20, dtype="i") % 2
        element = collections.OrderedDict(x=x, y=y, client=np.int64(number))
        return tf.data.Dataset.from_tensors(element)

    spec = {**client(0).element_spec, "x": tf.TensorSpec([None, 1])}
    process = learning.build_process(
        "fedavg",
        model,
        collections.OrderedDict(spec),
        epochs=2,
        batch_size=10,
        preprocess=lambda x, seed: stamp(tf.ensure_shape(x, [10, 1]), seed),
    )
    state = process.initialize()
    SEEN.clear()
    for _ in range(2):
        state = process.next(state, [client(0), client(1)]).state
    inputs = [x for x in SEEN if x[:, 1:].all()]
    masks = [x[:, 1:] == 0 for x in SEEN if not x[:, 1:].all()]
    for draws in ([x[:, 0] for x in inputs], [x[:, 1:] for x in inputs], masks):
        assert len({draw.tobytes() for draw in draws}) == 2 * 2 * 2 * 2
    assert np.bincount(np.int32([x[:, 0] for x in inputs]).ravel()).tolist() == [8] * 20


def test_fedimp_is_a_learning_process_with_one_exchange():
    process = learning.build_process("fedimp", toys.linear_model)
    assert isinstance(process, tff.learning.templates.LearningProcess)
    form = tff.backends.mapreduce.get_map_reduce_form_for_computation(process.next)
    assert "float32[4,3]" in str(form.accumulate.type_signature.result)
    _, [metrics] = toys.train(process, [[0]])
    assert "clients" not in metrics


def test_traffic_is_the_model_and_a_few_numbers():
    def traffic(algorithm):
        process = learning.build_process(algorithm, toys.linear_model)
        return np.array(count_traffic(process.next)) / 4

    model, fedavg = 15, traffic("fedavg")
    assert ((model < fedavg) & (fedavg < model + 8)).all()
    assert (traffic("fedimp") == fedavg).all()
    assert (traffic("fedimp_plus") - fedavg).tolist() == [
        toys.CLASSES + 1,
        toys.CLASSES + 3,
    ]
    assert (traffic(algorithms.scaffold(num_clients=4)) - fedavg == model).all()


def with_mean(algorithm, mean):
    weighting = dataclasses.replace(algorithm.weighting, inner_factory=mean)
    return dataclasses.replace(algorithm, weighting=weighting)


def test_fedimp_plus_needs_only_secure_sums():
    secure = with_mean(
        algorithms.fedimp_plus(), aggregators.SecureMeanFactory(max_weight=16)
    )
    process = learning.build_process(secure, toys.linear_model)
    tff.backends.mapreduce.check_computation_compatible_with_map_reduce_form(
        process.next
    )
    state, _ = toys.train(process, [EVERYONE] * 3)
    start, clients = toys.flat(toys.first_weights()), toys.make_clients()
    expected = oracle.run(
        "fedimp_plus", start, clients, [EVERYONE] * 3, epochs=1, batch_size=99, rate=0.1
    )
    np.testing.assert_allclose(toys.flat(state.model), expected, atol=1e-5)


SECURE = aggregators.SecureMeanFactory(max_weight=16)
NOISED = aggregators.PrivateMeanFactory(noise_multiplier=1, clip_norm=1, max_weight=16)


@pytest.mark.parametrize(
    ("algorithm", "options", "cause"),
    [
        (with_mean(algorithms.fedadp(), SECURE), {}, "compares individual"),
        (with_mean(algorithms.feddisco(), NOISED), {}, "compares individual"),
        (with_mean(algorithms.scaffold(num_clients=2), SECURE), {}, "for each client"),
        (with_mean(algorithms.fedimp_plus(), NOISED), {}, "with no noise"),
        (
            with_mean(algorithms.fedimp(), SECURE),
            {"report_clients": True},
            "report_clients",
        ),
    ],
)
def test_what_would_get_around_privacy_is_refused(algorithm, options, cause):
    with pytest.raises(InputError, match=cause):
        learning.build_process(algorithm, toys.linear_model, **options)


def test_two_algorithms_with_the_same_part_do_not_mix():
    with pytest.raises(InputError, match="own weighting part"):
        algorithms.fedimp() + algorithms.fedadp()
