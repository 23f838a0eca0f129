"""Lines 5 to 10 of Algorithm 1: the one round, which every algorithm uses."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff import aggregators
from fedimp_tff.errors import InputError
from fedimp_tff.learning import measurements
from fedimp_tff.learning.algorithms import Algorithm
from fedimp_tff.learning.local_training import Broadcast, LocalTraining, Trained

_in_tensorflow = tff.tensorflow.computation


class ServerState(NamedTuple):
    """All that the server keeps between rounds.

    Attributes:
      model: The global `tff.learning.models.ModelWeights`.
      round_number: How many rounds are done.
      seed: Keys the clients' shuffling, augmentation and dropout.
      aggregator: The state of the weighted mean.
      optimizer: The state of the server's optimizer.
    """

    model: Any
    round_number: Any
    seed: Any
    aggregator: Any
    optimizer: Any


@dataclasses.dataclass(kw_only=True)
class Round:
    """The bodies of `init_fn` and `next_fn`. `build_process` explains the attributes."""

    algorithm: Algorithm
    training: LocalTraining
    learning_rate: Callable[[tf.Tensor], tf.Tensor]
    seed: int
    report_clients: bool

    def __post_init__(self) -> None:
        model = self.training.model
        self._weights = tff.learning.models.ModelWeights(
            [weight.numpy() for weight in model.trainable_weights],
            [weight.numpy() for weight in model.non_trainable_weights],
        )
        statistics = [self._weights.non_trainable[i] for i in self.training.statistics]
        self._mean = self.algorithm.weighting.inner_factory.create(
            type_of((self._weights.trainable, statistics)), tff.TensorType(np.float32)
        )
        self._optimizer = self.algorithm.server or tff.learning.optimizers.build_sgdm(
            1.0
        )
        self._check_privacy()

    @property
    def _is_private(self) -> bool:
        inner = self.algorithm.weighting.inner_factory
        return isinstance(inner, aggregators.PrivateMeanFactory)

    def _check_privacy(self) -> None:
        inner = self.algorithm.weighting.inner_factory
        if not (self._is_private or isinstance(inner, aggregators.SecureMeanFactory)):
            return
        if self.report_clients:
            raise InputError("report_clients would show what privacy is to hide.")
        self.algorithm.check_fit_for_privacy()
        if self._is_private and self.training.statistics:
            raise InputError(
                "Noise would break the model's running statistics, such as BatchNorm's "
                "variances. Use GroupNormalization or LayerNormalization instead."
            )

    def initialize(self) -> tff.Value:
        @_in_tensorflow
        def first_state() -> ServerState:
            model = tf.nest.map_structure(tf.constant, self._weights)
            specs = [tf.TensorSpec.from_tensor(weight) for weight in model.trainable]
            optimizer = self._optimizer.initialize(specs)
            return ServerState(model, 0, np.int64(self.seed), (), optimizer)

        state = tff.federated_eval(first_state, tff.SERVER)
        return _with_aggregator(state, self._mean.initialize())

    def next(
        self, state: tff.Value, data: tff.Value, memory: tff.Value
    ) -> tuple[tff.Value, tff.Value, tff.Value]:
        """The new state and the metrics at `SERVER`, and the memories at `CLIENTS`."""
        message = tff.federated_map(_in_tensorflow(self._message), state)
        received = tff.federated_broadcast(message)
        trained = tff.federated_map(_in_tensorflow(self._train), (received, data))

        clients = aggregators.Client(
            trained.histogram,
            trained.update,
            trained.loss,
            received.round_number,
            memory,
        )
        weights, memory = self.algorithm.weighting.weigh(tff.federated_zip(clients))
        weights = tff.federated_map(
            _in_tensorflow(_usable), (weights, trained.histogram)
        )
        updates = tff.federated_zip((trained.update, trained.statistics))
        mean = self._mean.next(state.aggregator, updates, weights)
        state = tff.federated_map(_in_tensorflow(self._apply), (state, mean.result))

        metrics = collections.OrderedDict(
            learning_rate=message.learning_rate, aggregator=mean.measurements
        )
        if not self._is_private:
            metrics["train"] = measurements.summarize(trained)
        if self.report_clients:
            default = aggregators.impurity.entropy
            measure = getattr(self.algorithm.weighting, "impurity", default)
            metrics["clients"] = measurements.list_clients(trained, weights, measure)
        return _with_aggregator(state, mean.state), tff.federated_zip(metrics), memory

    def _message(self, state: ServerState) -> Broadcast:
        number = state.round_number + 1
        return Broadcast(state.model, number, self.learning_rate(number), state.seed)

    def _train(self, broadcast: Broadcast, dataset: tf.data.Dataset) -> Trained:
        return self.training(broadcast, dataset)

    def _apply(self, state: ServerState, mean: Any) -> ServerState:
        update, statistics = mean
        optimizer, trainable = self._optimizer.next(
            state.optimizer, list(state.model.trainable), list(update)
        )
        # Running statistics are averaged, and bypass the optimizer.
        non_trainable = list(state.model.non_trainable)
        for position, change in zip(self.training.statistics, statistics):
            non_trainable[position] -= change
        return state._replace(
            model=tff.learning.models.ModelWeights(trainable, non_trainable),
            round_number=state.round_number + 1,
            optimizer=optimizer,
        )


def type_of(arrays: Any) -> tff.Type:
    """The TFF type of a structure of NumPy values."""
    return tff.to_type(
        tf.nest.map_structure(lambda a: tff.TensorType(a.dtype, a.shape), arrays)
    )


def _usable(weight: tf.Tensor, histogram: tf.Tensor) -> tf.Tensor:
    """Whatever the rule says, a client with no usable update has no weight."""
    weight = tf.where(tf.reduce_sum(histogram) > 0, tf.cast(weight, tf.float32), 0)
    message = "A weighting rule must give each client a finite weight of 0 or more."
    valid = tf.math.is_finite(weight) & (weight >= 0)
    with tf.control_dependencies([tf.raw_ops.Assert(condition=valid, data=[message])]):
        return tf.identity(weight)


def _with_aggregator(state: tff.Value, aggregator: tff.Value) -> tff.Value:
    replace = _in_tensorflow(lambda state, new: state._replace(aggregator=new))
    return tff.federated_map(replace, (state, aggregator))
