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
from fedimp_tff.learning import measurements, parts
from fedimp_tff.learning.local_training import Broadcast, LocalTraining, Trained
from fedimp_tff.learning.smoothing import Smoothed

_in_tensorflow = tff.tensorflow.computation


class ServerState(NamedTuple):
    """All that the server keeps between rounds.

    Attributes:
      model: The global `tff.learning.models.ModelWeights`.
      round_number: How many rounds are done.
      seed: Keys the clients' shuffling, augmentation and dropout.
      aggregator: The state of the weighted mean.
      optimizer: The state of the server's optimizer.
      tally: The state of the algorithm's `Tally`.
    """

    model: Any
    round_number: Any
    seed: Any
    aggregator: Any
    optimizer: Any
    tally: Any


class Memory(NamedTuple):
    """All that a client keeps between rounds, for its rule and for the weighting."""

    rule: Any
    weighting: Any


@dataclasses.dataclass(kw_only=True)
class Round:
    """The bodies of `init_fn` and `next_fn`. `build_process` explains the fields."""

    algorithm: parts.Algorithm
    training: LocalTraining
    learning_rate: Callable[[tf.Tensor], tf.Tensor]
    seed: int
    report_clients: bool

    def __post_init__(self) -> None:
        self._mean_factory = self.algorithm.weighting.inner_factory
        self._check_privacy()
        self._weights = weights_of(self.training.model)
        trainable, non_trainable = self._weights
        statistics = [non_trainable[i] for i in self.training.statistics]
        self._mean = self._mean_factory.create(
            type_of((trainable, statistics)), tff.TensorType(np.float32)
        )
        self._optimizer = self.algorithm.server or tff.learning.optimizers.build_sgdm(
            1.0
        )
        self.initial_memory = Memory(
            self.algorithm.client.initial_memory(trainable),
            self.algorithm.weighting.initial_memory(),
        )

    def initialize(self) -> tff.Value:
        @_in_tensorflow
        def first_state() -> ServerState:
            model = tf.nest.map_structure(tf.constant, self._weights)
            specs = [tf.TensorSpec.from_tensor(weight) for weight in model.trainable]
            optimizer = self._optimizer.initialize(specs)
            tally = self.algorithm.tally.initial(
                self._weights.trainable, self.training.num_classes
            )
            return ServerState(model, 0, np.int64(self.seed), (), optimizer, tally)

        state = tff.federated_eval(first_state, tff.SERVER)
        return _with_aggregator(state, self._mean.initialize())

    def next(
        self, state: tff.Value, data: tff.Value, memory: tff.Value
    ) -> tuple[tff.Value, tff.Value, tff.Value]:
        """The new state and the metrics at `SERVER`, and the memories at `CLIENTS`."""
        message = tff.federated_map(_in_tensorflow(self._message), state)
        received = tff.federated_broadcast(message)
        trained = tff.federated_map(
            _in_tensorflow(self._train), (received, data, memory.rule)
        )

        clients = tff.federated_map(
            _in_tensorflow(_as_client), (trained, received, memory.weighting)
        )
        weights, remembered = self.algorithm.weighting.weigh(clients)
        updates = tff.federated_zip((trained.update, trained.statistics))
        mean = self._mean.next(state.aggregator, updates, weights)
        entries = tff.federated_map(_in_tensorflow(self._entry), (trained, memory.rule))
        state = tff.federated_map(
            _in_tensorflow(self._apply), (state, mean.result, self._sum(entries))
        )

        metrics = collections.OrderedDict(
            learning_rate=message.learning_rate, aggregator=mean.measurements
        )
        if not parts.is_noised(self._mean_factory):
            metrics["train"] = measurements.summarize(trained, weights)
        if self.report_clients:
            default = aggregators.impurity.entropy
            measure = getattr(self.algorithm.weighting, "impurity", default)
            metrics["clients"] = measurements.list_clients(trained, weights, measure)
        return (
            _with_aggregator(state, mean.state),
            tff.federated_zip(metrics),
            tff.federated_zip(Memory(trained.memory, remembered)),
        )

    def _message(self, state: ServerState) -> Broadcast:
        model, number = state.model, state.round_number + 1
        if isinstance(self._optimizer, Smoothed):
            ahead = self._optimizer.for_clients(state.optimizer, list(model.trainable))
            model = model._replace(trainable=ahead)
        tally = self.algorithm.tally.announce(state.tally)
        return Broadcast(model, number, self.learning_rate(number), state.seed, tally)

    def _train(
        self, received: Broadcast, data: tf.data.Dataset, memory: Any
    ) -> Trained:
        return self.training(received, data, memory)

    def _entry(self, trained: Trained, old_memory: Any) -> Any:
        return self.algorithm.tally.entry(trained, old_memory)

    def _sum(self, entries: tff.Value) -> tff.Value:
        entry_type = entries.type_signature.member
        if isinstance(entry_type, tff.StructType) and not len(entry_type):
            return tff.federated_value((), tff.SERVER)
        if not isinstance(self._mean_factory, aggregators.SecureMeanFactory):
            return tff.federated_sum(entries)
        bound = float(self._mean_factory.max_weight)
        secure = tff.aggregators.SecureSumFactory(bound, 0.0).create(entry_type)
        return secure.next(secure.initialize(), entries).result

    def _apply(self, state: ServerState, mean: Any, total: Any) -> ServerState:
        update, statistics = mean
        tally, update = self.algorithm.tally.add(state.tally, total, list(update))
        optimizer, trainable = self._optimizer.next(
            state.optimizer, list(state.model.trainable), update
        )
        # Running statistics are averaged, and bypass the optimizer.
        non_trainable = list(state.model.non_trainable)
        for position, change in zip(self.training.statistics, statistics):
            non_trainable[position] -= change
        return state._replace(
            model=tff.learning.models.ModelWeights(trainable, non_trainable),
            round_number=state.round_number + 1,
            optimizer=optimizer,
            tally=tally,
        )

    def _check_privacy(self) -> None:
        self.algorithm.check_fit_for_privacy()
        if self.report_clients and parts.hides_clients(self._mean_factory):
            raise InputError("report_clients would show what privacy is to hide.")
        if self.training.statistics and parts.is_noised(self._mean_factory):
            raise InputError(
                "Noise would break the model's running statistics, such as BatchNorm's "
                "variances. Use GroupNormalization or LayerNormalization instead."
            )


def weights_of(model: tf.keras.Model) -> tff.learning.models.ModelWeights:
    return tff.learning.models.ModelWeights(
        [weight.numpy() for weight in model.trainable_weights],
        [weight.numpy() for weight in model.non_trainable_weights],
    )


def type_of(arrays: Any) -> tff.Type:
    """The TFF type of a structure of NumPy values."""
    return tff.to_type(
        tf.nest.map_structure(lambda a: tff.TensorType(a.dtype, a.shape), arrays)
    )


def _as_client(own: Trained, received: Broadcast, memory: Any) -> aggregators.Client:
    number, tally = received.round_number, received.tally
    return aggregators.Client(
        own.histogram, own.update, own.loss, number, memory, tally
    )


def _with_aggregator(state: tff.Value, aggregator: tff.Value) -> tff.Value:
    replace = _in_tensorflow(lambda state, new: state._replace(aggregator=new))
    return tff.federated_map(replace, (state, aggregator))
