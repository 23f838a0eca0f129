import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from fedimp_tff import learning, models, runtime
from fedimp_tff.models import direct, fourier, winograd
from fedimp_tff.models.convolution import Axis, Convolution
from fedimp_tff.models.layers import FastConv2D
from tests import toys

layers = tf.keras.layers


def assert_same_with_gradients(ours, theirs, *arguments):
    def results(function):
        with tf.GradientTape() as tape:
            tape.watch(arguments)
            outputs = function(*arguments)
        slopes = tf.random.stateless_normal(outputs.shape, [1, 2])
        return [outputs, *tape.gradient(outputs, arguments, slopes)]

    for own, expected in zip(results(ours), results(theirs), strict=True):
        assert own.shape == expected.shape
        assert tf.norm(tf.convert_to_tensor(own) - expected) <= 1e-5 * tf.norm(expected)


@pytest.mark.parametrize("method", [direct, fourier, winograd])
@given(data=st.data())
def test_outputs_and_gradients_match_tensorflows(method, data):
    sides = st.just(3) if method is winograd else st.integers(1, 7)
    kernel = data.draw(st.tuples(sides, sides))
    size = [data.draw(st.integers(k, 34)) for k in kernel]
    batch, channels, filters = (data.draw(st.integers(1, n)) for n in (12, 20, 20))
    same, usual_batch = data.draw(st.booleans()), data.draw(st.integers(1, 300))
    shape = Convolution(
        *(Axis(*a, same) for a in zip(size, kernel)), channels, filters, usual_batch
    )
    known_batch = data.draw(st.sampled_from([batch, None]))
    specs = ([known_batch, *size, channels], [*kernel, channels, filters])
    assert_same_with_gradients(
        tf.function(
            lambda x, w: method.plan(w, shape, lambda y: y).run(x),
            input_signature=list(map(tf.TensorSpec, specs)),
            autograph=False,
        ),
        lambda x, w: tf.nn.conv2d(x, w, 1, "SAME" if same else "VALID"),
        tf.random.stateless_normal([batch, *size, channels], [3, 4]),
        tf.random.stateless_normal([*kernel, channels, filters], [5, 6]),
    )


@pytest.mark.parametrize(
    ("batch", "side", "channels"), [(100, 30, 32), (8, 128, 16), (20, 16, 384)]
)
def test_winograds_rounding_stays_small_over_long_sums(batch, side, channels):
    axis = Axis(side, 3, False)
    shape = Convolution(axis, axis, channels, channels, batch)
    assert_same_with_gradients(
        lambda x, w: winograd.plan(w, shape, None).run(x),
        lambda x, w: tf.nn.conv2d(x, w, 1, "VALID"),
        tf.nn.relu(tf.random.stateless_normal([batch, side, side, channels], [3, 4])),
        tf.random.stateless_normal([3, 3, channels, channels], [5, 6]),
    )


@pytest.mark.parametrize(
    ("shape", "size", "method"),
    [((14, 14, 32), 5, fourier), ((12, 12, 64), 3, winograd), ((9, 9, 1), 3, direct)],
)
@pytest.mark.parametrize("window", [(2, 2, "valid"), (3, 2, "same"), (4, 3, "same")])
def test_the_layer_with_its_pooling_matches_keras(shape, size, method, window):
    tf.keras.utils.set_random_seed(0)
    plain = layers.Conv2D(64, size, activation="relu", bias_initializer="normal")
    pooling, x = layers.MaxPooling2D(*window), tf.random.normal([3, *shape])
    fast = FastConv2D(100, pooling, **plain.get_config())
    plain(x), fast(x)
    fast.set_weights(plain.get_weights())
    assert fast.method(x.shape) is method
    assert_same_with_gradients(fast, lambda x: pooling(plain(x)), x)


@pytest.mark.parametrize(
    ("activation", "replaced", "pooled_first"),
    [
        ("relu", True, True),
        (tf.nn.relu, True, True),
        (tf.nn.gelu, True, False),  # It doesn't keep the order of its inputs.
        (tf.nn.l2_normalize, False, False),  # It mixes the examples of a batch.
    ],
)
def test_which_activations_suit_the_layer(activation, replaced, pooled_first):
    layer = layers.Conv2D(8, 3, activation=activation)
    pooling = layers.MaxPooling2D(padding="same")
    assert FastConv2D.can_replace(layer) == replaced
    assert FastConv2D.can_take_over(layer, pooling) == pooled_first


def as_in_tff(shape, classes):
    """Activations from `tf.nn` and padded pooling, as TFF's own CNN has them."""
    return tf.keras.Sequential(
        [
            layers.InputLayer(shape),
            layers.Conv2D(32, 5, padding="same", activation=tf.nn.leaky_relu),
            layers.MaxPooling2D(padding="same"),
            layers.Conv2D(64, 5, padding="same", activation=tf.nn.relu),
            layers.MaxPooling2D(padding="same"),
            layers.Flatten(),
            layers.Dense(classes),
        ]
    )


def branching(shape, classes):
    """Its first convolution feeds a pooling layer, which mustn't be taken over."""
    inputs = tf.keras.Input(shape)
    x = layers.Conv2D(32, 3, padding="same", activation="relu")(inputs)
    y = layers.Conv2D(32, 5, padding="same", activation="tanh")(x)
    x = layers.MaxPooling2D()(x) + layers.MaxPooling2D()(y)
    x = layers.Conv2D(8, 3, strides=2)(x)
    return tf.keras.Model(inputs, layers.Dense(classes)(layers.Flatten()(x)))


def stacked(shape, classes):
    """Convolutions in a row, of which each frozen one keeps its place and weights."""
    return tf.keras.Sequential(
        [
            layers.Conv2D(4, 3, activation="tanh", input_shape=shape),
            layers.Conv2D(6, 1, use_bias=False, trainable=False),
            layers.Conv2D(32, 3, padding="same", activation="relu", trainable=False),
            layers.Conv2D(32, 3, bias_initializer="normal"),
            layers.GlobalMaxPooling2D(),
            layers.Dense(classes),
        ]
    )


def overlapping(shape, classes):
    """Nested models that end at different layers of one chain."""
    chain = [tf.keras.Input(shape)]
    for layer in (*(layers.Conv2D(2, 1) for _ in range(2)), layers.MaxPooling2D(2, 1)):
        chain.append(layer(chain[-1]))
    inputs = tf.keras.Input(shape)
    ends = [tf.keras.Model(chain[0], end)(inputs) for end in chain[:0:-1]]
    x = layers.concatenate([layers.Flatten()(end) for end in ends])
    return tf.keras.Model(inputs, layers.Dense(classes)(x))


class Residual(tf.keras.Model):
    def __init__(self, classes):
        super().__init__()
        self.first = layers.Conv2D(48, 3, activation="relu")
        self.block = tf.keras.Sequential([layers.Conv2D(48, 5, padding="same")])
        self.last = layers.Dense(classes)

    def call(self, images):
        x = self.first(images)
        return self.last(tf.reduce_mean(x + self.block(x), [1, 2]))

    def get_config(self):
        return {"classes": self.last.units}


def subclassed(shape, classes):
    model = Residual(classes)
    model(tf.zeros([1, *shape]))
    return model


def any_size(shape, classes):
    return stacked((None, None, shape[-1]), classes)


@pytest.mark.parametrize(
    "build",
    [
        models.cnn2,
        models.cnn4,
        as_in_tff,
        branching,
        stacked,
        overlapping,
        subclassed,
        any_size,
    ],
)
def test_a_replica_gives_its_models_logits_and_gradients(build):
    tf.keras.utils.set_random_seed(0)
    model, x = build((24, 30, 2), 5), tf.random.normal([7, 24, 30, 2])
    replica = models.Replica(model, 100, tf.TensorSpec([None, 24, 30, 2]))
    replica.assign(model.trainable_weights, model.non_trainable_weights)

    @tf.function
    def results(logits_of, weights):
        logits = logits_of(x)
        return [logits, *tf.gradients(logits**2, weights)]

    ours = results(replica.logits, replica.trainable)
    for own, expected in zip(
        ours, results(model, model.trainable_weights), strict=True
    ):
        assert tf.norm(own - expected) <= 1e-5 * tf.norm(expected)


@pytest.mark.parametrize("build", [as_in_tff, subclassed])
@pytest.mark.parametrize(("planned", "left_to_keras"), [(1, 2), (100, 1)])
def test_a_users_wide_convolution_is_transformed_for_a_large_batch(
    build, planned, left_to_keras
):
    spec = tf.TensorSpec([1, 24, 30, 2])
    replica = models.Replica(build(spec.shape[1:], 5), 100, spec)
    logits = tf.function(lambda x: replica.logits(x, batch_size=planned))
    operations = logits.get_concrete_function(spec).graph.get_operations()
    assert [op.type for op in operations].count("Conv2D") == left_to_keras


@pytest.mark.parametrize(
    ("build", "known", "size", "planned"),
    [
        (models.cnn2, 7, 7, 7),
        (models.cnn2, None, 15, 1),
        (models.cnn2, None, 16, 50),
        (models.mlp, None, 15, 50),
    ],
)
def test_the_plan_follows_the_batch(build, known, size, planned):
    replica = models.Replica(build((16, 16, 1), 2), 100, tf.TensorSpec(None))

    @tf.function(input_signature=[tf.TensorSpec([known])])
    def plan_for(batch):
        return replica.by_batch_size(batch, 50, tf.constant)

    assert plan_for(tf.zeros(size)) == planned


def test_ordinary_batches_get_fast_layers_and_keras_steps(monkeypatch):
    tf.keras.utils.set_random_seed(0)
    model, rng = models.cnn2((28, 28, 1), 3), np.random.default_rng(0)
    batches = [
        (rng.random((n, 28, 28, 1), "f"), rng.integers(3, size=n, dtype="i"))
        for n in (33, 16, 15, 1)
    ]
    planned, plan = set(), fourier.plan

    def noting_plan(kernel, shape, pool):
        planned.add(shape.batch)
        return plan(kernel, shape, pool)

    monkeypatch.setattr(fourier, "plan", noting_plan)
    process = learning.build_process("fedavg", lambda: model, learning_rate=0.1)
    assert planned == {64}

    dataset = functools.reduce(tf.data.Dataset.concatenate, map(toys.dataset, batches))
    state = process.next(process.initialize(), [dataset]).state
    loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(tf.keras.optimizers.legacy.SGD(0.1), loss)
    for batch in batches:
        model.train_on_batch(*batch)
    np.testing.assert_allclose(
        toys.flat(state.model), toys.flat(model.get_weights()), atol=1e-5
    )


def test_a_round_of_convolutions_repeats_on_any_threads():
    train, results = toys.train_convolutions(), set()
    for threads in (1, 2, 5):
        runtime.set_in_process_execution_context(threads=threads)
        results |= {toys.flat(train()).tobytes() for _ in range(3)}
    assert len(results) == 1
