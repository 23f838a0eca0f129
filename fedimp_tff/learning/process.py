"""Builds an algorithm into a `tff.templates.IterativeProcess` over a Keras model."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff import names
from fedimp_tff.learning import batches
from fedimp_tff.learning.local_training import LocalTraining, Preprocess
from fedimp_tff.learning.parts import Algorithm
from fedimp_tff.learning.rounds import Round, ServerState, type_of
from fedimp_tff.models.replica import kept_usable, statistics_positions


class OutputWithMemory(NamedTuple):
    state: Any
    metrics: Any
    memories: Any


class ProcessWithMemory(tff.templates.IterativeProcess):
    """A process whose clients remember something between rounds.

    `next(state, datasets, memories)` returns `state`, `metrics` and `memories`. The
    caller keeps each memory by client id, and passes `initial_memory` for a client that
    has not taken part yet.
    """

    def __init__(
        self,
        initialize_fn: tff.Computation,
        next_fn: tff.Computation,
        get_model_weights: tff.Computation,
        set_model_weights: tff.Computation,
        initial_memory: Any,
    ) -> None:
        super().__init__(initialize_fn, next_fn)
        self.get_model_weights = get_model_weights
        self.set_model_weights = set_model_weights
        self.initial_memory = initial_memory


def build_process(
    algorithm: Algorithm | str,
    keras_model_fn: Callable[[], tf.keras.Model],
    element_spec: Any = None,
    *,
    learning_rate: float = 0.1,
    learning_rate_decay: float = 0.995,
    epochs: int = 1,
    batch_size: int | None = None,
    shuffle: bool = True,
    preprocess: Preprocess = lambda inputs, seed: inputs,
    class_weights: Sequence[float] | None = None,
    seed: int = 0,
    report_clients: bool = False,
    jit_compile: bool = False,
) -> tff.learning.templates.LearningProcess | ProcessWithMemory:
    """Builds Algorithm 1's round, with `algorithm`'s parts.

    Args:
      algorithm: An `Algorithm`, or the name of one to use with its defaults.
      keras_model_fn: Returns an uncompiled classifier, whose weights are the first
        global ones. It may end in logits or in a softmax.
      element_spec: The client datasets' `element_spec`: `(x, y)` or a dict with those
        keys. A dict may also hold the client's integer id as `client`. By default, a
        pair of the model's inputs and int32 labels.
      learning_rate: The clients' rate η in round 1.
      learning_rate_decay: Round t uses η·decay^(t − 1).
      epochs: E, the passes over a client's dataset in a round.
      batch_size: B. Each dataset element is cut into steps of at most this many
        examples, so elements can be large. `None` makes each element one step.
      shuffle: Whether to reshuffle an element, each epoch, before it is cut.
      preprocess: `preprocess(x, seed)` gives a step's inputs. Any randomness in it must
        come from stateless ops on `seed`.
      class_weights: A factor on the loss, for each class.
      seed: Keys shuffling, `preprocess` and dropout, with the round, client and step.
      report_clients: Whether each client's id, size, impurity, weight and loss go to
        the server, as `metrics["clients"]`.
      jit_compile: Whether to compile a step with XLA. It pays on a GPU. TFF's own
        runtime can't run the result.

    Returns:
      A `LearningProcess`, or a `ProcessWithMemory` if the algorithm needs one.
    """
    if isinstance(algorithm, str):
        algorithm = _by_name(algorithm)
    if epochs < 1 or (batch_size is not None and batch_size < 1):
        raise ValueError(
            f"epochs and batch_size must be at least 1, got {epochs} and {batch_size}."
        )
    model = keras_model_fn()
    if element_spec is None:
        inputs = tf.TensorSpec(model.input_shape, model.input.dtype)
        element_spec = inputs, tf.TensorSpec([None], tf.int32)
    input_spec, num_classes = _trace(model, element_spec, preprocess)

    def rate(round_number: tf.Tensor) -> tf.Tensor:
        decay = tf.constant(learning_rate_decay, tf.float64)
        factor = decay ** tf.cast(round_number - 1, tf.float64)
        return tf.cast(learning_rate * factor, tf.float32)

    training = LocalTraining(
        model=model,
        input_spec=input_spec,
        num_classes=num_classes,
        statistics=statistics_positions(model),
        rule=algorithm.client,
        epochs=epochs,
        batch_size=batch_size,
        shuffle=shuffle,
        preprocess=preprocess,
        class_weights=class_weights,
        jit_compile=jit_compile,
    )
    round_ = Round(
        algorithm=algorithm,
        training=training,
        learning_rate=rate,
        seed=seed,
        report_clients=report_clients,
    )
    with kept_usable(model):
        return _as_process(round_, tff.types.tensorflow_to_type(element_spec))


def _by_name(name: str) -> Algorithm:
    functions = map(names.load, names.algorithm_references(name))
    return sum((function() for function in functions), Algorithm())


def _trace(
    model: tf.keras.Model, element_spec: Any, preprocess: Preprocess
) -> tuple[tf.TensorSpec, int]:
    """What the model takes, and how many classes it tells apart."""
    raw, _ = batches.inputs_and_labels(element_spec)
    prepare = tf.function(preprocess, autograph=False)
    inputs = prepare.get_concrete_function(raw, tf.TensorSpec([2], tf.int64)).outputs[0]
    outputs = model(tf.zeros([1, *(n or 1 for n in inputs.shape[1:])], inputs.dtype))
    if not tf.is_tensor(outputs) or outputs.shape.rank < 2 or outputs.shape[-1] < 2:
        raise ValueError(
            "The model must have one output, with a logit for each of at least 2 "
            f"classes; got {tf.nest.map_structure(lambda x: x.shape, outputs)}."
        )
    return tf.TensorSpec(inputs.shape, inputs.dtype), outputs.shape[-1]


def _as_process(
    round_: Round, element_type: tff.Type
) -> tff.learning.templates.LearningProcess | ProcessWithMemory:
    init_fn = tff.federated_computation(lambda: round_.initialize())
    state_type = init_fn.type_signature.result
    data_type = tff.FederatedType(tff.SequenceType(element_type), tff.CLIENTS)

    @tff.tensorflow.computation(state_type.member)
    def get_model_weights(state: ServerState) -> Any:
        return state.model

    @tff.tensorflow.computation(state_type.member, state_type.member.model)
    def set_model_weights(state: ServerState, model: Any) -> ServerState:
        return state._replace(model=model)

    memory = round_.initial_memory
    if tf.nest.flatten(memory):
        memory_type = tff.FederatedType(type_of(memory), tff.CLIENTS)

        @tff.federated_computation(state_type, data_type, memory_type)
        def next_with_memory(state: Any, datasets: Any, memories: Any) -> Any:
            return OutputWithMemory(*round_.next(state, datasets, memories))

        return ProcessWithMemory(
            init_fn, next_with_memory, get_model_weights, set_model_weights, memory
        )

    @tff.federated_computation(state_type, data_type)
    def next_fn(state: Any, datasets: Any) -> Any:
        nothing = tff.federated_value(memory, tff.CLIENTS)
        state, metrics, _ = round_.next(state, datasets, nothing)
        return tff.learning.templates.LearningProcessOutput(state, metrics)

    return tff.learning.templates.LearningProcess(
        init_fn, next_fn, get_model_weights, set_model_weights
    )
