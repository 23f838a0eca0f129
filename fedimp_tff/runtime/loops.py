"""Rewrites the loops of a graph into the forms that are fastest on a CPU."""

import itertools
from typing import Any

import tensorflow as tf

_rewrites = itertools.count()


def tune(graph: Any) -> None:
    """Changes a `GraphDef` in place, and so holds each loop to one device."""
    for node in _all_nodes(graph):
        if node.op == "ReduceDataset":
            _reduce_by_iterating(node, graph.library)
    for function in graph.library.function:
        _rename_outputs(function)
    for node in _all_nodes(graph):
        # Or it would be lowered to Switch and Merge ops, which are slower.
        node.attr.pop("_lower_using_switch_merge", None)
    _rename_functions(graph)


def _all_nodes(graph: Any) -> list[Any]:
    return [*graph.node, *(n for f in graph.library.function for n in f.node_def)]


def _reduce_by_iterating(node: Any, library: Any) -> None:
    """`Dataset.reduce` would optimise its function anew for every client."""
    functions = {f.signature.name: f for f in library.function}
    add = node.attr["f"].func
    types = [argument.type for argument in functions[add.name].signature.input_arg]
    state, captured = (node.attr[name].list.type for name in ("Tstate", "Targuments"))
    element = types[len(state) : len(types) - len(captured)]

    def specs(types: Any) -> tuple[tf.TensorSpec, ...]:
        return tuple(tf.TensorSpec(None, type_) for type_ in types)

    @tf.function
    def reduce(variant: tf.Tensor, total: Any, extra: Any) -> Any:
        for item in iter(tf.data.experimental.from_variant(variant, specs(element))):
            total = tuple(
                tf.raw_ops.StatefulPartitionedCall(
                    args=[*total, *item, *extra], Tout=list(state), f=add
                )
            )
        return total

    loop = reduce.get_concrete_function(
        tf.TensorSpec([], tf.variant), specs(state), specs(captured)
    )
    library.function.extend([loop.function_def])
    library.function.extend(loop.graph.as_graph_def().library.function)
    call = {"Tin": [tf.variant.as_datatype_enum, *state, *captured], "Tout": [*state]}
    node.op = "StatefulPartitionedCall"
    node.ClearField("attr")
    node.attr["f"].func.name = loop.name
    for name, types in call.items():
        node.attr[name].list.type.extend(types)


def _rename_outputs(function: Any) -> None:
    """A function's nodes read outputs by name, and those of a call have another."""
    calls = {n.name for n in function.node_def if n.op == "StatefulPartitionedCall"}

    def renamed(tensor: str) -> str:
        is_call = tensor.partition(":")[0] in calls
        return tensor.replace(":components:", ":output:") if is_call else tensor

    for node in function.node_def:
        node.input[:] = map(renamed, list(node.input))
    function.ret.update({name: renamed(ret) for name, ret in function.ret.items()})


def _rename_functions(graph: Any) -> None:
    """They have changed, so they need names that their originals don't have."""
    suffix = f"_{next(_rewrites)}"
    names = {function.signature.name for function in graph.library.function}
    for function in graph.library.function:
        function.signature.name += suffix
    del graph.library.gradient[:]
    for node in _all_nodes(graph):
        if node.op in names:
            node.op += suffix
        for attribute in node.attr.values():
            for function in (attribute.func, *attribute.list.func):
                if function.name in names:
                    function.name += suffix
