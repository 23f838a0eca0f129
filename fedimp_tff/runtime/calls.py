"""Traces a step once, and then calls it with next to no Python in between."""

import functools
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, core

from fedimp_tff.runtime.dataflow import Step


class Compiled:
    """A step as one TensorFlow function, from eager tensors to eager tensors."""

    def __init__(self, step: Step) -> None:
        self.inputs, self.outputs = step.inputs, step.outputs
        self._shared = self._trace(step.function)
        self._own = threading.local()
        self._captured = self._shared.captured_inputs
        options = context.context().function_call_options.as_attrs()
        self._options = sum(options.items(), ())

    @functools.cached_property
    def reads_datasets(self) -> bool:
        graph = self._shared.graph.as_graph_def().SerializeToString()
        return bool(re.search(b"IteratorGetNext|ReduceDataset", graph))

    def __call__(
        self, *tensors: tf.Tensor, device: str = "", own_copy: bool = False
    ) -> Sequence[tf.Tensor]:
        """Runs the function, or with `own_copy` this thread's copy of it."""
        if not self.outputs:
            return []
        if own_copy and not hasattr(self._own, "function"):
            self._own.function = self._trace(self._shared)
        function = self._own.function if own_copy else self._shared
        # The public call checks each argument, for longer than a small client trains.
        # They were checked on the way in, and TFF holds TensorFlow at one version.
        try:
            return pywrap_tfe.TFE_Py_Execute(
                context.context()._handle,
                device,
                function.name,
                [*tensors, *self._captured],
                self._options,
                len(self.outputs),
            )
        except core._NotOkStatusException as error:
            raise core._status_to_exception(error) from None

    def _trace(self, function: Callable) -> Any:
        traced = tf.function(lambda *x: function(*x), autograph=False)
        concrete = traced.get_concrete_function(*(slot.spec for slot in self.inputs))
        concrete.add_to_graph()
        return concrete
