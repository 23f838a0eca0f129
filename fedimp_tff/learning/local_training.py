"""LocalUpdate of Algorithm 1: the one training loop, which every algorithm uses."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from fedimp_tff.learning import batches
from fedimp_tff.learning.client_rules import ClientRule
from fedimp_tff.models import Replica

# From a batch's inputs and a seed for any augmentation, to the model's inputs.
Preprocess = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

# Random streams within a step. Dropout layers count up from 1.
_AUGMENTATION, _SHUFFLING = (-1, 0), (-2, 0)


class Broadcast(NamedTuple):
    """What the server sends to each client."""

    model: Any
    round_number: Any
    learning_rate: Any
    seed: Any


class Trained(NamedTuple):
    """A client's result. `update` and `statistics` are global minus local values."""

    client: Any
    update: Any
    statistics: Any
    histogram: Any
    loss: Any
    non_finite: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class LocalTraining:
    """E epochs of SGD at batch size B. `build_process` explains the attributes."""

    model: tf.keras.Model
    input_spec: tf.TensorSpec
    num_classes: int
    statistics: Sequence[int]
    rule: ClientRule
    epochs: int
    batch_size: int | None
    shuffle: bool
    preprocess: Preprocess
    class_weights: Sequence[float] | None
    jit_compile: bool

    def __call__(self, broadcast: Broadcast, dataset: tf.data.Dataset) -> Trained:
        typical_batch = self.batch_size or self.input_spec.shape[0]
        replica = Replica(self.model, typical_batch, self.input_spec)
        return tf.function(self._train)(replica, broadcast, dataset)

    def _train(
        self, replica: Replica, broadcast: Broadcast, dataset: tf.data.Dataset
    ) -> Trained:
        start = broadcast.model
        replica.assign(start.trainable, start.non_trainable)
        replica.refresh()

        @tf.function(jit_compile=self.jit_compile, autograph=False)
        def step(inputs: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
            return self._step(replica, broadcast, inputs, labels, seed)

        client = tf.constant(-1, tf.int64)
        steps, loss = tf.constant(0, tf.int64), tf.constant(0.0)
        histogram = tf.zeros([self.num_classes])
        for epoch in tf.range(self.epochs):
            for element in iter(dataset):
                inputs, labels = batches.inputs_and_labels(element)
                if tf.equal(epoch, 0):  # In a TFF graph, == compares identity.
                    histogram += batches.count_labels(labels, self.num_classes)
                if batches.client_id(element) is not None:
                    client = batches.client_id(element)
                key = _key(broadcast, element)

                size = tf.shape(labels)[0]
                order = tf.range(size)
                if self.shuffle and self.batch_size:
                    order = tf.random.experimental.stateless_shuffle(
                        order, tf.stack([key, steps]) + _SHUFFLING
                    )
                stride = self.batch_size or tf.maximum(size, 1)
                for first in tf.range(0, size, stride):
                    tf.autograph.experimental.set_loop_options(parallel_iterations=1)
                    rows = order[first : first + stride]
                    seed = tf.stack([key, steps])
                    loss += step(tf.gather(inputs, rows), tf.gather(labels, rows), seed)
                    steps += 1

        trained = Trained(
            client=client,
            update=[w - x for w, x in zip(start.trainable, replica.trainable)],
            statistics=[
                start.non_trainable[i] - replica.non_trainable[i]
                for i in self.statistics
            ],
            histogram=histogram,
            loss=tf.math.divide_no_nan(loss, self.epochs * tf.reduce_sum(histogram)),
            non_finite=tf.constant(False),
        )
        return _zero_unless_finite(trained)

    def _step(
        self,
        replica: Replica,
        broadcast: Broadcast,
        inputs: tf.Tensor,
        labels: tf.Tensor,
        seed: tf.Tensor,
    ) -> tf.Tensor:
        """Updates the replica from one batch, and returns the sum of its losses."""
        inputs = self.preprocess(inputs, seed + _AUGMENTATION)
        targets = batches.one_hot(labels, self.num_classes)
        with tf.GradientTape() as tape:
            logits = tf.reshape(replica.logits(inputs, seed), [-1, self.num_classes])
            losses, slopes = tf.raw_ops.SoftmaxCrossEntropyWithLogits(
                features=logits, labels=targets
            )
            penalty = replica.penalty()
        if self.class_weights is not None:
            weights = tf.linalg.matvec(
                targets, tf.constant(self.class_weights, "float32")
            )
            losses, slopes = losses * weights, slopes * weights[:, None]
        gradients = tape.gradient(
            [logits, penalty],
            replica.trainable,
            # The op above has the loss's gradient at the logits ready.
            output_gradients=[slopes / tf.cast(tf.size(losses), tf.float32), None],
            unconnected_gradients=tf.UnconnectedGradients.ZERO,
        )

        pull = self.rule.pull()
        # Updating a variable that is still being read would copy it.
        with tf.control_dependencies(
            tf.nest.flatten(gradients, expand_composites=True)
        ):
            for x, w, gradient in zip(
                replica.trainable, broadcast.model.trainable, gradients
            ):
                if pull is not None:
                    _descend(x, broadcast.learning_rate * pull, x - w)
                _descend(x, broadcast.learning_rate, gradient)
                if x.constraint:
                    x.assign(x.constraint(x))
        return tf.reduce_sum(losses)


def _descend(variable: tf.Variable, rate: tf.Tensor, direction: tf.Tensor) -> None:
    """`variable -= rate * direction`, in place and in one pass."""
    tf.raw_ops.ResourceApplyGradientDescent(
        var=variable.handle,
        alpha=tf.cast(rate, variable.dtype),
        delta=tf.convert_to_tensor(direction),
    )


def _key(broadcast: Broadcast, element: Any) -> tf.Tensor:
    """A random number for this seed, round and client; or batch, if it has no id."""
    identity = batches.client_id(element)
    if identity is None:
        inputs, _ = batches.inputs_and_labels(element)
        identity = tf.bitcast(tf.fingerprint(tf.reshape(inputs, [1, -1]))[0], tf.int64)
    parts = [broadcast.seed, tf.cast(broadcast.round_number, tf.int64), identity]
    return tf.bitcast(tf.fingerprint(tf.stack(parts)[None])[0], tf.int64)


def _zero_unless_finite(trained: Trained) -> Trained:
    """A client that diverged loses its update and, with its histogram, its weight."""
    numbers = [*trained.update, *trained.statistics, trained.loss]
    total = tf.add_n([tf.cast(tf.reduce_sum(x), tf.float32) for x in numbers])
    return tf.cond(
        tf.math.is_finite(total),
        lambda: trained,
        lambda: tf.nest.map_structure(tf.zeros_like, trained)._replace(
            client=trained.client, non_finite=tf.constant(True)
        ),
    )
