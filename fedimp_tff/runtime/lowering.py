"""Lowers TFF's building blocks to the steps and folds of `dataflow`.

This is an interpreter whose values are symbolic: a tensor or dataset is a `Slot`, a
struct is a tuple and a function is a Python function. A placed value is just its
member, so zipping, broadcasting and selecting cost nothing when a round runs.
"""

import functools
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff.runtime import dataflow, values
from fedimp_tff.runtime.dataflow import Fold, Slot, Step
from fedimp_tff.runtime.graphs import ImportedGraph

_flat = tf.nest.flatten


class Program(NamedTuple):
    parameter: Any
    operations: list[Step | Fold]
    result: Any


def lower(computation: tff.Computation) -> Program:
    """Flattens `computation`. Secure sums become plain ones, with the same checks."""
    signature = computation.type_signature
    computation = tff.backends.test.replace_secure_intrinsics_with_bodies(computation)
    block, _ = tff.tensorflow.replace_intrinsics_with_bodies(
        computation.to_building_block()
    )
    lowering = _Lowering(values.sequence_elements(signature))
    parameter = _new_slots(signature.parameter)
    result = lowering.evaluate(block, ChainMap())(parameter)
    return Program(parameter, lowering.operations, result)


def _new_slots(type_: tff.Type | None, per_client: bool = False, stage: int = 0) -> Any:
    match type_:
        case None:
            return ()
        case tff.FederatedType():
            return _new_slots(type_.member, not type_.all_equal, stage)
        case tff.StructType():
            return tuple(_new_slots(child, per_client, stage) for child in type_)
        case tff.SequenceType():
            return Slot(tf.TensorSpec([], tf.variant), per_client, stage)
        case tff.TensorType():
            return Slot(values.tensor_spec(type_), per_client, stage)
    raise TypeError(f"Only tensors, structs and sequences can be values, got {type_}.")


def _last_stage(slots: Sequence[Slot]) -> int:
    return max((slot.stage for slot in slots), default=0)


class _Lowering:
    def __init__(self, sequence_elements: dict[str, tff.Type]) -> None:
        self.operations: list[Any] = []
        self._at_clients = False
        self._sequence_elements = sequence_elements

    def evaluate(self, block: Any, scope: ChainMap) -> Any:
        blocks = tff.framework
        match block:
            case blocks.Reference():
                return scope[block.name]
            case blocks.Selection():
                return self.evaluate(block.source, scope)[block.as_index()]
            case blocks.Struct():
                return tuple(self.evaluate(child, scope) for child in block)
            case blocks.Lambda():
                return lambda argument: self.evaluate(
                    block.result, scope.new_child({block.parameter_name: argument})
                )
            case blocks.Call():
                function = self.evaluate(block.function, scope)
                if block.argument is None:
                    return function(())
                return function(self.evaluate(block.argument, scope))
            case blocks.Block():
                for name, local in block.locals:
                    scope = scope.new_child({name: self.evaluate(local, scope)})
                return self.evaluate(block.result, scope)
            case blocks.Literal():
                type_ = block.type_signature
                return self._step(
                    lambda: [tf.constant(block.value, values.tensor_spec(type_).dtype)],
                    type_,
                    (),
                )
            case blocks.CompiledComputation() if block.proto.HasField("tensorflow"):
                graph = ImportedGraph(block.proto.tensorflow)
                return functools.partial(self._step, graph, block.type_signature.result)
            case blocks.Intrinsic():
                return functools.partial(self._intrinsic, block)
        raise NotImplementedError(
            f"The in-process context runs TensorFlow code only, and got {block}."
        )

    def _intrinsic(self, block: Any, argument: Any) -> Any:
        signature = block.type_signature
        match block.uri:
            case (
                "federated_broadcast"
                | "federated_value_at_clients"
                | "federated_value_at_server"
                | "federated_zip_at_clients"
                | "federated_zip_at_server"
            ):
                return argument
            case "federated_apply" | "federated_map_all_equal":
                return argument[0](argument[1])
            case "federated_map":
                return self._on_clients(*argument)
            case "federated_eval_at_server":
                return argument(())
            case "federated_eval_at_clients":
                return self._on_clients(argument, ())
            case "federated_aggregate":
                return self._aggregate(signature, *argument)
            case "federated_select":
                return self._select(signature, *argument)
            case "sequence_map":
                mapper, sequence = signature.parameter
                return self._map(
                    argument[0], argument[1], sequence.element, mapper.result
                )
            case "sequence_reduce":
                element = signature.parameter[0].element
                sequence, zero, function = argument
                return self._reduce(sequence, zero, function, element, signature.result)
            case "sequence_sum":
                return self._sum(argument, signature.result)
        raise NotImplementedError(f"The in-process context has no {block.uri}.")

    def _step(self, function: Callable, result_type: tff.Type, argument: Any) -> Any:
        inputs = _flat(argument)
        per_client = self._at_clients or any(slot.per_client for slot in inputs)
        result = _new_slots(result_type, per_client, _last_stage(inputs))
        self.operations.append(Step(function, inputs, _flat(result)))
        return result

    def _on_clients(self, function: Callable, argument: Any) -> Any:
        # Even on equal arguments each client runs the function: it may be random.
        self._at_clients = True
        result = function(argument)
        self._at_clients = False
        return result

    def _subroutine(self, function: Callable, parameter: Any) -> tuple[Callable, list]:
        """`function` over flat tensors: its parameter's, then those it captures."""
        outer, self.operations = self.operations, []
        results = _flat(function(parameter))
        steps, self.operations = self.operations, outer
        own = _flat(parameter)
        captured = [s for s in dataflow.free_slots(steps, results) if s not in own]
        return dataflow.fuse(steps, own + captured, results).function, captured

    def _aggregate(self, signature: tff.FunctionType, *argument: Any) -> Any:
        value, zero, accumulate, _merge, report = argument  # One pass needs no merge.
        value_type, _, accumulate_type, _, _ = signature.parameter
        total_type = accumulate_type.result
        parameter = _new_slots(total_type), _new_slots(value_type)
        function, captured = self._subroutine(accumulate, parameter)
        zeros, operands = _flat(zero), _flat(value) + captured
        total = _new_slots(total_type, stage=_last_stage(zeros + operands) + 1)
        self.operations.append(Fold(function, zeros, operands, _flat(total)))
        return report(total)

    def _element(self, type_: tff.Type) -> values.Element:
        return values.Element(self._sequence_elements.get(str(type_), type_))

    def _map(
        self, function: Callable, sequence: Slot, source: tff.Type, target: tff.Type
    ) -> Slot:
        body, captured = self._subroutine(function, _new_slots(source))
        before, after = self._element(source), self._element(target)

        def map_dataset(variant: tf.Tensor, *extra: tf.Tensor) -> list[tf.Tensor]:
            mapped = before.dataset(variant).map(
                lambda *element: after.pack(body(*before.flatten(element), *extra))
            )
            return [tf.data.experimental.to_variant(mapped)]

        return self._step(map_dataset, tff.SequenceType(target), (sequence, captured))

    def _reduce(
        self,
        sequence: Slot,
        zero: Any,
        function: Callable,
        element_type: tff.Type,
        total_type: tff.Type,
    ) -> Any:
        parameter = _new_slots(total_type), _new_slots(element_type)
        body, captured = self._subroutine(function, parameter)
        element, count = self._element(element_type), len(_flat(zero))

        def reduce_dataset(variant: tf.Tensor, *rest: tf.Tensor) -> Sequence[tf.Tensor]:
            return element.dataset(variant).reduce(
                rest[:count],
                lambda total, item: tuple(
                    body(*total, *element.flatten(item), *rest[count:])
                ),
            )

        return self._step(reduce_dataset, total_type, (sequence, zero, captured))

    def _sum(self, sequence: Slot, type_: tff.Type) -> Any:
        specs = [slot.spec for slot in _flat(_new_slots(type_))]
        zero = self._step(
            lambda: [tf.zeros(s.shape, s.dtype) for s in specs], type_, ()
        )

        def add(*pair: tf.Tensor) -> list[tf.Tensor]:
            return list(map(tf.add, pair[: len(specs)], pair[len(specs) :]))

        plus = functools.partial(self._step, add, type_)
        return self._reduce(sequence, zero, plus, type_, type_)

    def _select(self, signature: tff.FunctionType, *argument: Any) -> Slot:
        keys, _max_key, server_value, select = argument
        key_type = signature.parameter[3].parameter[1]
        sequence = self._step(
            lambda keys: [
                tf.data.experimental.to_variant(
                    tf.data.Dataset.from_tensor_slices(keys)
                )
            ],
            tff.SequenceType(key_type),
            keys,
        )
        return self._map(
            lambda key: select((server_value, key)),
            sequence,
            key_type,
            signature.result.member.element,
        )
