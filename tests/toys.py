"""A softmax regression and a few small clients, for tests that need exact numbers."""

import numpy as np
import tensorflow as tf

from fedimp_tff import learning

FEATURES, CLASSES = 4, 3
_LABELS = ([0, 1, 2] * 4, [0] * 7 + [1], [2] * 5, [1, 1, 2, 0, 1, 1])


def make_clients():
    rng = np.random.default_rng(0)
    centres = 1.5 * np.eye(CLASSES, FEATURES)
    return [
        (np.float32(centres[y] + rng.normal(0, 0.6, (len(y), FEATURES))), np.int32(y))
        for y in _LABELS
    ]


def first_weights():
    rng = np.random.default_rng(1)
    return [
        np.float32(rng.normal(0, 0.3, s)) for s in ((FEATURES, CLASSES), (CLASSES,))
    ]


def linear_model():
    model = tf.keras.Sequential(
        [tf.keras.layers.Dense(CLASSES, input_shape=[FEATURES])]
    )
    model.set_weights(first_weights())
    return model


def train_convolutions():
    """Gives a function that does one round, through every kind of fast convolution."""
    tf.keras.utils.set_random_seed(0)
    layers, rng = tf.keras.layers, np.random.default_rng(0)
    model = tf.keras.Sequential(
        [
            layers.Conv2D(48, 3, activation="relu", input_shape=[28, 28, 1]),
            layers.Conv2D(48, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 5),
            layers.Flatten(),
            layers.Dense(CLASSES),
        ]
    )
    clients = [
        (rng.random((n, 28, 28, 1), "f"), rng.integers(CLASSES, size=n, dtype="i"))
        for n in (3, 20, 130)
    ]
    process = learning.build_process("fedavg", lambda: model, batch_size=100)
    return lambda: train(process, [[0, 1, 2]], clients)[0].model


def dataset(client, batch_size=100):
    return tf.data.Dataset.from_tensor_slices(client).batch(batch_size)


def flat(weights):
    return np.concatenate([np.ravel(w) for w in tf.nest.flatten(weights)])


def train(process, cohorts, clients=None, state=None, memories=None):
    """The state after a round on each cohort, and each round's metrics."""
    datasets = [dataset(client) for client in clients or make_clients()]
    state = process.initialize() if state is None else state
    memories, metrics = {} if memories is None else memories, []
    for cohort in cohorts:
        arguments = [[datasets[client] for client in cohort]]
        if remembers := isinstance(process, learning.ProcessWithMemory):
            arguments.append([memories.get(c, process.initial_memory) for c in cohort])
        output = process.next(state, *arguments)
        if remembers:
            memories.update(zip(cohort, output.memories))
        state = output.state
        metrics.append(output.metrics)
    return state, metrics
