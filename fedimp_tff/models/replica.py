"""A working copy of a Keras model, for use inside a TensorFlow graph."""

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.keras import layers

from fedimp_tff.models import direct
from fedimp_tff.models.layers import DeferredConv2D, FastConv2D, KeyedDropout

# Below this size, a plan that was made for a larger batch can be slower than Keras.
_LARGE_BATCH = 16


class Replica:
    """A copy of `model` with its own variables, keyed dropout and fast layers.

    Its weights start at zero, to be assigned.

    Args:
      model: A built Keras model that maps one input to logits or to a softmax.
      batch_size: The usual batch size, to choose fast layers for, or `None` for Keras's
        own layers. Where there is a GPU, convolutions are left to cuDNN in any case.
      input_spec: The inputs, which a subclassed model needs to make its weights.
    """

    def __init__(
        self, model: tf.keras.Model, batch_size: int | None, input_spec: tf.TensorSpec
    ) -> None:
        on_gpu = tf.config.get_visible_devices("GPU")
        self._batch_size = batch_size if batch_size and not on_gpu else 0
        self._seed: tf.Tensor | None = None
        self._draws = itertools.count(1)
        self._copies: dict[int, layers.Layer] = {}
        self._fast: list[FastConv2D] = []
        graphs = filter(_is_graph, (model, *model.submodules))
        self._owners = collections.Counter(id(x) for g in graphs for x in g.layers)
        with tf.variable_creator_scope(_start_at_zero):
            self._model = self._copy(model)
            if not self._model.built:
                self._model(
                    tf.keras.Input(input_spec.shape[1:], dtype=input_spec.dtype)
                )
        self.trainable = list(self._model.trainable_weights)
        self.non_trainable = list(self._model.non_trainable_weights)

    def assign(self, trainable: Sequence[Any], non_trainable: Sequence[Any]) -> None:
        """Sets all the weights, from values in Keras's order."""
        variables = self.trainable + self.non_trainable
        for variable, value in zip(
            variables, [*trainable, *non_trainable], strict=True
        ):
            variable.assign(value)

    def refresh(self) -> None:
        """Has layers such as `Normalization` read their weights anew."""
        for layer in self._model.submodules:
            if isinstance(layer, layers.Layer):
                layer.finalize_state()

    def by_batch_size(
        self, batch: tf.Tensor, likely_size: int, work: Callable[[int], tf.Tensor]
    ) -> tf.Tensor:
        """Calls `work` with the size that `logits` should plan for, to suit `batch`.

        If only the running graph knows the size, it chooses between two plans.
        """
        if batch.shape[0] or not self._fast or likely_size < _LARGE_BATCH:
            return work(batch.shape[0] or likely_size)
        is_small = tf.shape(batch)[0] < _LARGE_BATCH
        return tf.cond(is_small, lambda: work(1), lambda: work(likely_size))

    def logits(
        self,
        inputs: tf.Tensor,
        seed: tf.Tensor | None = None,
        batch_size: int | None = None,
    ) -> tf.Tensor:
        """Runs the model: in training mode if there is a `seed` for its dropout.

        Fast layers plan for `batch_size`, or else for the usual size. Any size works.
        """
        for layer in self._fast:
            layer.batch_size = batch_size or self._batch_size
        self._seed, self._draws = seed, itertools.count(1)
        outputs = self._model(inputs, training=seed is not None)
        self._seed = None
        last = last_operation(outputs)
        return tf.cast(
            last.inputs[0] if last.type == "Softmax" else outputs, tf.float32
        )

    def penalty(self) -> tf.Tensor:
        """The model's own regularisation losses, after a call to `logits`."""
        return sum(self._model.losses, tf.constant(0.0))

    def _next_seed(self) -> tf.Tensor | None:
        if self._seed is None:
            return None
        return self._seed + tf.constant([next(self._draws), 0], self._seed.dtype)

    def _copy(self, layer: layers.Layer) -> layers.Layer:
        if id(layer) not in self._copies:  # A shared layer stays shared.
            self._copies[id(layer)] = self._new_copy(layer)
        return self._copies[id(layer)]

    def _new_copy(self, layer: layers.Layer) -> layers.Layer:
        if _is_graph(layer):
            if self._batch_size:
                self._plan_fast_layers(layer, self._batch_size)
            copy = tf.keras.models.clone_model(layer, clone_function=self._copy)
            if not layer.trainable:
                copy.trainable = False
            return copy
        if type(layer) is layers.Dropout:
            return KeyedDropout(self._next_seed, **layer.get_config())
        copy = type(layer).from_config(layer.get_config())
        # Layers inside a subclassed layer are made by its constructor, out of reach.
        for original, inner in zip(layer.submodules, copy.submodules):
            if type(inner) is layers.Dropout:
                inner.call = KeyedDropout(self._next_seed, **inner.get_config()).call
            if self._batch_size and FastConv2D.can_replace(inner):
                self._fast.append(FastConv2D(self._batch_size, **inner.get_config()))
                inner.convolution_op = self._fast[-1].convolve_by
            if not getattr(original, "trainable", True):
                inner.trainable = False
        return copy

    def _plan_fast_layers(self, model: tf.keras.Model, batch_size: int) -> None:
        deferred: dict[int, DeferredConv2D] = {}  # By the layer that does their work.
        for layer in filter(FastConv2D.can_replace, model.layers):
            # If another nested model has this layer too, it may need its output.
            alone = self._owners[id(layer)] == 1
            follower = _only_follower(layer, model) if alone else None
            config = layer.get_config()
            pooling = follower if FastConv2D.can_take_over(layer, follower) else None
            copy = FastConv2D(batch_size, pooling, deferred.get(id(layer)), **config)
            self._fast.append(copy)
            if pooling:
                self._copies[id(pooling)] = layers.Identity(name=pooling.name)
            elif (
                FastConv2D.can_replace(follower)
                and id(layer) not in deferred
                and copy.method(layer.input.shape) is direct
            ):
                copy = deferred[id(follower)] = DeferredConv2D(**config)
            self._copies.setdefault(id(layer), copy)


def statistics_positions(model: tf.keras.Model) -> list[int]:
    """Which non-trainable weights change in training, as BatchNorm's statistics do."""
    parts = [m for m in (model, *model.submodules) if isinstance(m, layers.Layer)]
    frozen = {
        id(weight)
        for layer in parts
        if not layer.trainable
        or isinstance(layer, layers.experimental.preprocessing.PreprocessingLayer)
        for weight in layer.weights
    }
    return [
        position
        for position, weight in enumerate(model.non_trainable_weights)
        if weight.dtype.is_floating and id(weight) not in frozen
    ]


@contextlib.contextmanager
def kept_usable(model: tf.keras.Model) -> Iterator[None]:
    """Around making a `Replica` in a bare graph, as TFF does, so that `model` works on.

    Keras swaps a layer class's base for a legacy one when an instance is made in such
    a graph, and swaps it back when one is made outside.
    """
    try:
        yield
    finally:
        for kind in {type(module) for module in (model, *model.submodules)}:
            kind.__new__(kind)  # type: ignore[call-overload]


def last_operation(tensor: tf.Tensor) -> tf.Operation:
    """The graph operation that computed `tensor`, leaving aside copies and casts."""
    while tensor.op.type in ("Identity", "Cast"):
        tensor = tensor.op.inputs[0]
    return tensor.op


def _start_at_zero(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
    # Drawing random weights for each client costs more than a small one's training.
    shape = options.get("shape")
    if shape is not None and options.get("dtype") is not None:
        options["initial_value"] = lambda: tf.zeros(shape, options["dtype"])
    return create(**options)


def _is_graph(layer: layers.Layer) -> bool:
    """Whether this is a sequential or a functional model."""
    return (
        isinstance(layer, tf.keras.Sequential) or type(layer).__name__ == "Functional"
    )


def _only_follower(layer: layers.Layer, model: tf.keras.Model) -> layers.Layer | None:
    """The layer that alone reads `layer`'s output, if neither is used elsewhere."""
    if len(layer.inbound_nodes) != 1 or len(layer.outbound_nodes) != 1:
        return None
    follower = layer.outbound_nodes[0].layer
    inside = follower in model.layers and len(follower.inbound_nodes) == 1
    exposed = any(output is layer.output for output in model.outputs or ())
    return follower if inside and not exposed else None
