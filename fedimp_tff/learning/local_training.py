"""LocalUpdate of Algorithm 1: the one training loop, which every algorithm uses."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from fedimp_tff.learning import batches
from fedimp_tff.learning.client_rules import Adjustment, ClientRule, Situation
from fedimp_tff.models import Replica

# From a batch's inputs and a seed for any augmentation, to the model's inputs.
Preprocess = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

# Random streams within a step. Dropout layers count up from 1.
_AUGMENTATION, _SHUFFLING = (-1, 0), (-2, 0)
# What fast layers plan for when neither the options nor the data's type give a size.
_USUAL_BATCH = 64


class Broadcast(NamedTuple):
    """What the server sends to each client."""

    model: Any
    round_number: Any
    learning_rate: Any
    seed: Any
    tally: Any


class Trained(NamedTuple):
    """A client's result. `update` and `statistics` are global minus local values."""

    client: Any
    update: Any
    statistics: Any
    histogram: Any
    loss: Any
    non_finite: Any
    memory: Any


class _Progress(NamedTuple):
    """A client's id, and its sums over the steps so far."""

    client: tf.Tensor
    steps: tf.Tensor
    loss: tf.Tensor
    histogram: tf.Tensor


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

    def __call__(
        self, broadcast: Broadcast, dataset: tf.data.Dataset, memory: Any
    ) -> Trained:
        usual_batch = self.batch_size or self.input_spec.shape[0] or _USUAL_BATCH
        replica = Replica(self.model, usual_batch, self.input_spec)
        return tf.function(self._train)(replica, broadcast, dataset, memory)

    def _train(
        self,
        replica: Replica,
        broadcast: Broadcast,
        dataset: tf.data.Dataset,
        memory: Any,
    ) -> Trained:
        start = broadcast.model
        replica.assign(start.trainable, start.non_trainable)
        replica.refresh()
        count_labels = functools.partial(batches.histogram, dataset, self.num_classes)
        situation = Situation(count_labels, memory, broadcast.tally)
        adjustment = self.rule.adjust(situation)

        @tf.function(jit_compile=self.jit_compile, autograph=False)
        def planned_step(*arguments: Any) -> tf.Tensor:
            return self._step(replica, broadcast, adjustment, *arguments)

        def step(inputs: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
            # With a batch size, only what is left over has an unknown size.
            likely = (self.batch_size + 1) // 2 if self.batch_size else _USUAL_BATCH
            work = functools.partial(planned_step, inputs, labels, seed)
            return replica.by_batch_size(labels, likely, work)

        def train_on(progress: _Progress, element: Any) -> _Progress:
            inputs, labels = batches.inputs_and_labels(element)
            counts = batches.count_labels(labels, self.num_classes)
            client = batches.client_id(element)
            key = _key(broadcast, element)
            return self._take_steps(step, inputs, labels, key, progress)._replace(
                client=progress.client if client is None else client,
                histogram=progress.histogram + counts,
            )

        progress = _Progress(
            client=tf.constant(-1, tf.int64),
            steps=tf.constant(0, tf.int64),
            loss=tf.constant(0.0),
            histogram=tf.zeros([self.num_classes]),
        )
        progress = batches.reduce(dataset, progress, train_on)
        histogram = progress.histogram
        if self.epochs > 1:
            for _ in tf.range(self.epochs - 1):
                progress = batches.reduce(dataset, progress, train_on)
        client, steps, loss, _ = progress

        update = [w - x for w, x in zip(start.trainable, replica.trainable)]
        span = tf.cast(steps, tf.float32) * broadcast.learning_rate
        trained = Trained(
            client=client,
            update=update,
            statistics=[
                start.non_trainable[i] - replica.non_trainable[i]
                for i in self.statistics
            ],
            histogram=histogram,
            loss=tf.math.divide_no_nan(loss, self.epochs * tf.reduce_sum(histogram)),
            non_finite=tf.constant(False),
            memory=self.rule.remember(situation, update, span),
        )
        return _zero_unless_usable(trained, memory)

    def _take_steps(
        self,
        step: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor],
        inputs: tf.Tensor,
        labels: tf.Tensor,
        key: tf.Tensor,
        progress: _Progress,
    ) -> _Progress:
        """Cuts one dataset element into whole batches and what is left."""
        steps, loss = progress.steps, progress.loss
        left = labels.shape[0] or tf.shape(labels)[0]
        if self.batch_size:
            order = tf.range(left)
            if self.shuffle:
                order = tf.random.experimental.stateless_shuffle(
                    order, tf.stack([key, steps]) + _SHUFFLING
                )
            # Whole batches have a static shape, so less is left to do in each step.
            stride = min(self.batch_size, labels.shape[0] or self.batch_size)
            left %= stride
            whole, rest = tf.split(order, [-1, left])
            for rows in tf.reshape(whole, [-1, stride]):
                tf.autograph.experimental.set_loop_options(parallel_iterations=1)
                seed = tf.stack([key, steps])
                loss += step(tf.gather(inputs, rows), tf.gather(labels, rows), seed)
                steps += 1
            inputs, labels = tf.gather(inputs, rest), tf.gather(labels, rest)
        if left > 0:
            loss += step(inputs, labels, tf.stack([key, steps]))
            steps += 1
        return progress._replace(steps=steps, loss=loss)

    def _step(
        self,
        replica: Replica,
        broadcast: Broadcast,
        adjustment: Adjustment,
        inputs: tf.Tensor,
        labels: tf.Tensor,
        seed: tf.Tensor,
        planned_size: int,
    ) -> tf.Tensor:
        """Updates the replica from one batch, and returns the sum of its losses."""
        inputs = self.preprocess(inputs, seed + _AUGMENTATION)
        targets = batches.one_hot(labels, self.num_classes)
        with tf.GradientTape() as tape:
            logits = replica.logits(inputs, seed, planned_size)
            logits = tf.reshape(logits, [-1, self.num_classes])
            if adjustment.logit_offset is not None:
                logits += adjustment.logit_offset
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
            output_gradients=[
                slopes / tf.cast(tf.size(losses), tf.float32),
                tf.constant(1.0),
            ],
            unconnected_gradients=tf.UnconnectedGradients.ZERO,
        )

        _apply(gradients, adjustment, replica.trainable, broadcast)
        return tf.reduce_sum(losses)


def _apply(
    gradients: Sequence[tf.Tensor],
    adjustment: Adjustment,
    variables: Sequence[tf.Variable],
    broadcast: Broadcast,
) -> None:
    """One step of SGD. Each term of the gradient is a factor and a list of tensors."""
    terms = [(1.0, gradients)]
    if adjustment.pull is not None:
        distances = list(map(tf.subtract, variables, broadcast.model.trainable))
        terms.insert(0, (adjustment.pull, distances))
    if adjustment.correction is not None:
        terms.append((1.0, adjustment.correction))
    if adjustment.max_norm is not None:
        scaled = ([a * tf.convert_to_tensor(x) for x in term] for a, term in terms)
        total = list(map(tf.add_n, zip(*scaled)))
        norm = tf.linalg.global_norm(total)
        terms = [(tf.minimum(1.0, adjustment.max_norm / norm), total)]

    for position, variable in enumerate(variables):
        # Updating a variable that is still being read would copy it, and waiting for
        # all gradients would let its own leave the cache. So wait for the one before.
        before = gradients[max(position - 1, 0)]
        with tf.control_dependencies(tf.nest.flatten(before, expand_composites=True)):
            for factor, term in terms:
                _descend(variable, broadcast.learning_rate * factor, term[position])
            if variable.constraint:
                variable.assign(variable.constraint(variable))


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


def _zero_unless_usable(trained: Trained, old_memory: Any) -> Trained:
    """A client that diverged loses its update and, with its histogram, its weight."""
    numbers = [*trained.update, *trained.statistics, trained.loss]
    total = tf.add_n([tf.cast(tf.reduce_sum(x), tf.float32) for x in numbers])
    finite = tf.math.is_finite(total)
    return tf.cond(
        finite & (tf.reduce_sum(trained.histogram) > 0),
        lambda: trained,
        lambda: tf.nest.map_structure(tf.zeros_like, trained)._replace(
            client=trained.client, non_finite=~finite, memory=old_memory
        ),
    )
