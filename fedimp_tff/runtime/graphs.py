"""Turns the TensorFlow graph inside a TFF computation into a traceable function."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from fedimp_tff.runtime import loops

# TensorFlow makes a new resource each time it runs an op with this shared name.
_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"
_LARGE_BYTES = 1 << 20
_ANONYMOUS_TABLES = {
    "HashTableV2": "AnonymousHashTable",
    "MutableHashTableV2": "AnonymousMutableHashTable",
    "MutableHashTableOfTensorsV2": "AnonymousMutableHashTableOfTensors",
    "MutableDenseHashTableV2": "AnonymousMutableDenseHashTable",
}


class ImportedGraph:
    """A `tff.tensorflow.computation`, from flat tensors to flat tensors.

    TFF's own runtime gives each call a session, runs the graph's init op and then
    fetches its results. Here both happen in one function, and variables and tables
    are private to a call, so that clients can run it at the same time.
    """

    def __init__(self, proto: Any) -> None:
        self._inputs = _tensor_names(proto.parameter)
        self._outputs = _tensor_names(proto.result)
        self._graph = tf.compat.v1.GraphDef()
        proto.graph_def.Unpack(self._graph)

        nodes = {node.name: node for node in self._graph.node}
        init = [proto.initialize_op] if proto.initialize_op else []
        needed = _ancestors(nodes, self._inputs + self._outputs + init)
        token = proto.session_token_tensor_name
        self._token = token if _node_name(token) in needed else None

        resources = {name for name in needed if _make_private(nodes[name])}
        for name in needed - _ancestors(nodes, init) if init else ():
            # Edges to every node would be simpler, but break while loops.
            if not resources.isdisjoint(map(_node_name, nodes[name].input)):
                nodes[name].input.append(f"^{_node_name(init[0])}")

        # A session skips what it doesn't need, but a function runs all stateful ops.
        for index in reversed(range(len(self._graph.node))):
            if self._graph.node[index].name not in needed:
                del self._graph.node[index]
        self._constants = _take_large_constants(self._graph)
        # Some ops have no GPU kernel, so there a loop must span two devices.
        if not tf.config.get_visible_devices("GPU"):
            loops.tune(self._graph)

    def __call__(self, *arguments: tf.Tensor) -> Sequence[tf.Tensor]:
        if not self._outputs:
            return []
        # Unlike a bare import, this keeps the graph's own functions registered.
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in arguments]
        return tf.compat.v1.wrap_function(self._import, specs)(*arguments)

    def _import(self, *arguments: tf.Tensor) -> Sequence[tf.Tensor]:
        feeds = dict(zip(self._inputs, arguments, strict=True))
        feeds |= {name: tf.identity(x) for name, x in self._constants.items()}
        if self._token:
            number = tf.random.uniform([], maxval=tf.int64.max, dtype=tf.int64)
            feeds[self._token] = tf.as_string(number)
        return tf.graph_util.import_graph_def(self._graph, feeds, self._outputs)


def _tensor_names(binding: Any) -> list[str]:
    match binding.WhichOneof("binding"):
        case "tensor":
            return [binding.tensor.tensor_name]
        case "sequence":
            return [binding.sequence.variant_tensor_name]
        case _:
            return [name for e in binding.struct.element for name in _tensor_names(e)]


def _node_name(tensor_name: str) -> str:
    return tensor_name.lstrip("^").partition(":")[0]


def _ancestors(nodes: dict[str, Any], tensor_names: Iterable[str]) -> set[str]:
    found: set[str] = set()
    pending = list(tensor_names)
    while pending:
        name = _node_name(pending.pop())
        if name not in found:
            found.add(name)
            pending.extend(nodes[name].input)
    return found


def _take_large_constants(graph: Any) -> dict[str, tf.Tensor]:
    """Such as a model's first weights, which each copy of the graph would repeat."""
    constants = {}
    for node in graph.node:
        if node.op == "Const":
            value = node.attr["value"].tensor
            if len(value.tensor_content) > _LARGE_BYTES:
                constants[f"{node.name}:0"] = tf.constant(tf.make_ndarray(value))
                value.ClearField("tensor_content")
    return constants


def _make_private(node: Any) -> bool:
    """Makes a variable or table anonymous, and says whether the node was one."""
    if node.op == "VarHandleOp":
        node.attr["shared_name"].s = _ANONYMOUS
        return True
    if node.op in _ANONYMOUS_TABLES:
        node.op = _ANONYMOUS_TABLES[node.op]
        for name in {"container", "shared_name", "use_node_name_sharing"} & {
            *node.attr
        }:
            del node.attr[name]
        return True
    return False
