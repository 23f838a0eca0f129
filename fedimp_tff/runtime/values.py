"""Converts between users' Python values and the flat tensors of a program."""

import collections
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff.runtime import datasets


def tensor_spec(type_: tff.TensorType) -> tf.TensorSpec:
    return tff.types.type_to_tf_tensor_specs(type_)


def sequence_elements(type_: tff.Type | None) -> dict[str, tff.Type]:
    """The element types in a signature, by name, with their Python containers.

    A serialised type forgets its container, and tf.data needs it: it orders the
    tensors of a dict by key but those of a named tuple by position.
    """
    if isinstance(type_, tff.SequenceType):
        return {str(type_.element): type_.element}
    children = () if type_ is None else type_.children()
    return {k: v for child in children for k, v in sequence_elements(child).items()}


class Element:
    """The element type of a sequence, as tf.data sees it."""

    def __init__(self, type_: tff.Type) -> None:
        self._type = type_
        self._spec = _as_tuples(tff.types.type_to_tf_tensor_specs(type_))
        self._accepted = None

    def dataset(self, variant: tf.Tensor) -> tf.data.Dataset:
        return tf.data.experimental.from_variant(variant, self._spec)

    def flatten(self, element: Any) -> list[Any]:
        leaves = tf.nest.flatten(element)
        return [leaves[position] for position in self._order(self._spec)]

    def pack(self, tensors: Sequence[tf.Tensor]) -> Any:
        remaining = iter(tensors)
        return _as_tuples(
            tff.types.structure_from_tensor_type_tree(
                lambda _: next(remaining), self._type
            )
        )

    def variant(self, sequence: Any) -> tf.Tensor:
        if not isinstance(sequence, tf.data.Dataset):
            sequence = self._from_elements(sequence)
        if sequence.element_spec != self._accepted:
            self._check(sequence.element_spec)
            self._accepted = sequence.element_spec
        return datasets.to_variant(sequence)

    def _check(self, given: Any) -> None:
        fits = all(
            tensor_spec(type_).is_compatible_with(spec)
            for spec, type_ in _leaves(given, self._type)
        )
        if not fits or self._order(given) != self._order(self._spec):
            raise TypeError(f"Expected a dataset of {self._spec}, got {given}.")

    def _order(self, spec: Any) -> list[int]:
        """Where tf.data keeps each of the type's tensors, for elements like `spec`."""
        positions = range(len(tf.nest.flatten(spec)))
        numbered = tf.nest.pack_sequence_as(spec, list(positions))
        return [position for position, _ in _leaves(numbered, self._type)]

    def _from_elements(self, elements: Sequence[Any]) -> tf.data.Dataset:
        packed = [self.pack(to_tensors(element, self._type)) for element in elements]
        if not packed:
            empty = tf.nest.map_structure(_empty_batch, self._spec)
            return tf.data.Dataset.from_tensor_slices(empty)
        return tf.data.experimental.from_list(packed)


def to_tensors(value: Any, type_: tff.Type) -> list[Any]:
    """The tensors of `value`, in the type's order. Clients' values come as lists."""
    tensors: list[Any] = []
    for leaf, leaf_type in _leaves(value, type_):
        match leaf_type:
            case tff.FederatedType(member=tff.SequenceType()):
                element = Element(leaf_type.member.element)
                tensors.append(list(map(element.variant, leaf)))
            case tff.FederatedType():
                member = leaf_type.member
                rows = [to_tensors(client, member) for client in leaf]
                tensors += [[r[i] for r in rows] for i in range(_count_leaves(member))]
            case tff.SequenceType():
                tensors.append(Element(leaf_type.element).variant(leaf))
            case _:
                tensors.append(_to_tensor(leaf, leaf_type))
    return tensors


def count_clients(value: Any, type_: tff.Type) -> set[int]:
    """The lengths of all the client lists in `value`."""
    return {
        len(leaf)
        for leaf, leaf_type in _leaves(value, type_)
        if isinstance(leaf_type, tff.FederatedType)
    }


def from_tensors(tensors: Iterator[Any], type_: tff.Type, num_clients: int) -> Any:
    """NumPy values in `type_`'s Python containers; the inverse of `to_tensors`."""

    def build(type_: tff.Type, tensors: Iterator[Any]) -> Any:
        match type_:
            case tff.FederatedType(all_equal=True):
                return build(type_.member, tensors)
            case tff.FederatedType():
                columns = [next(tensors) for _ in range(_count_leaves(type_.member))]
                return [
                    build(
                        type_.member,
                        (c[client] if isinstance(c, list) else c for c in columns),
                    )
                    for client in range(num_clients)
                ]
            case tff.StructType():
                return tff.structure.Struct(
                    (name, build(child, tensors))
                    for name, child in tff.structure.iter_elements(type_)
                )
            case tff.SequenceType():
                element = Element(type_.element)
                return [
                    build(type_.element, iter(element.flatten(item)))
                    for item in element.dataset(next(tensors))
                ]
        return next(tensors).numpy()

    return tff.types.type_to_py_container(build(type_, tensors), type_)


def _count_leaves(type_: tff.Type) -> int:
    return sum(map(_count_leaves, type_)) if isinstance(type_, tff.StructType) else 1


def _leaves(value: Any, type_: tff.Type) -> Iterator[tuple[Any, tff.Type]]:
    """Pairs each tensor, sequence and client list in `value` with its type."""
    if isinstance(type_, tff.FederatedType) and type_.all_equal:
        yield from _leaves(value, type_.member)
    elif isinstance(type_, tff.StructType):
        for child, child_type in zip(_children(value, type_), type_):
            yield from _leaves(child, child_type)
    elif isinstance(type_, tff.FederatedType) and not isinstance(value, list | tuple):
        raise TypeError(f"Expected a list for {type_}, got {reprlib.repr(value)}.")
    else:
        yield value, type_


def _children(value: Any, type_: tff.StructType) -> list[Any]:
    """The members of `value` in the type's order, by name where both have names."""
    if isinstance(value, tff.structure.Struct):
        members = tff.structure.to_elements(value)
    elif isinstance(value, Mapping):
        members = list(value.items())
    elif hasattr(value, "_asdict"):
        members = list(value._asdict().items())
    elif attrs.has(type(value)):
        members = list(attrs.asdict(value, recurse=False).items())
    elif isinstance(value, tf.SparseTensor):
        members = [(n, getattr(value, n)) for n in ("indices", "values", "dense_shape")]
    elif isinstance(value, tf.RaggedTensor):
        members = [(None, value.flat_values), (None, value.nested_row_splits)]
    else:
        members = [(None, member) for member in value]

    names = [name for name, _ in tff.structure.iter_elements(type_)]
    if len(members) == len(names):
        named = dict(members)
        if all(a in (None, b) or b is None for (a, _), b in zip(members, names)):
            return [member for _, member in members]
        if named.keys() == set(names):
            return [named[name] for name in names]
    raise TypeError(f"Expected a value of type {type_}, got {reprlib.repr(value)}.")


def _to_tensor(value: Any, type_: tff.TensorType) -> tf.Tensor:
    if type_.dtype is np.str_:
        tensor = tf.convert_to_tensor(value, tf.string)
    else:
        array = np.asarray(value)
        both_integers = array.dtype.kind in "iu" and np.dtype(type_.dtype).kind in "iu"
        fits = np.can_cast(array.dtype, type_.dtype, "same_kind")
        if array.size and not (fits or both_integers):
            raise TypeError(f"Expected a value of type {type_}, got {array.dtype}.")
        tensor = tf.convert_to_tensor(array.astype(type_.dtype, copy=False))
    if not tensor.shape.is_compatible_with(type_.shape):
        raise TypeError(f"Expected a value of type {type_}, got shape {tensor.shape}.")
    return tensor


def _empty_batch(spec: tf.TensorSpec) -> tf.Tensor:
    return tf.zeros([0, *(size or 0 for size in spec.shape)], spec.dtype)


def _as_tuples(structure: Any) -> Any:
    """tf.data would take a list for one tensor."""
    if isinstance(structure, Mapping):
        return collections.OrderedDict((k, _as_tuples(v)) for k, v in structure.items())
    if hasattr(structure, "_make"):
        return structure._make(map(_as_tuples, structure))
    if isinstance(structure, list | tuple):
        return tuple(map(_as_tuples, structure))
    return structure
