"""What a session takes and gives, and the checks on a caller's arrays."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..spec.errors import InputError, counted
from ..spec.model import Model, Signature
from ..spec.package import Package
from ..spec.tensor import Array, Shape, TensorSpec, conform, describe

_T = TypeVar("_T")


class Interface(NamedTuple):
    """The inputs and outputs of a package, or of one signature, in the order of `run`."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


def main_signature(model: Model) -> Signature:
    inputs, outputs = (
        tuple((t.name, t.index) for t in side()) for side in (model.inputs, model.outputs)
    )
    return Signature(0, inputs, outputs)


def interface_of(model: Model, signature: Signature) -> Interface:
    def specs(pairs: Sequence[tuple[str, int]]) -> tuple[TensorSpec, ...]:
        tensors = ((name, model.tensor(signature.subgraph, index)) for name, index in pairs)
        return tuple(
            t if t.name == name else dataclasses.replace(t, name=name) for name, t in tensors
        )

    return Interface(specs(signature.inputs), specs(signature.outputs))


def package_interface(package: Package, only: int | None) -> Interface:
    """Of the wired models together, or of the model at position `only`."""
    wiring, models = package.manifest.wiring, package.models
    if only is not None or not wiring:
        return Interface(models[only or 0].inputs(), models[only or 0].outputs())
    return Interface(
        tuple(models[port.model].inputs()[port.position] for port in wiring.inputs),
        tuple(models[port.model].outputs()[port.position] for port in wiring.outputs),
    )


def _listing(specs: Sequence[TensorSpec]) -> str:
    return ", ".join(f"'{spec.name}' {spec}" for spec in specs) or "none"


def by_position(
    given: Mapping[str, _T],
    specs: Sequence[TensorSpec],
    noun: str,
    aliases: Mapping[str, int],
    numbered: bool = False,
) -> dict[int, _T]:
    numbers = {str(at): at for at in range(len(specs))} if numbered else {}
    positions = {**numbers, **aliases, **{spec.name: at for at, spec in enumerate(specs)}}
    if given.keys() - numbers.keys() and len({spec.name for spec in specs}) < len(specs):
        raise InputError(f"Some {noun}s share a name, so give them as a list.")
    for name in given.keys() - positions.keys():
        raise InputError(f"There is no {noun} {name!r}. The {noun}s are {_listing(specs)}.")
    placed = {positions[name]: value for name, value in given.items()}
    if len(placed) < len(given):
        raise InputError(f"An {noun} is given twice, by its signature's name and its own.")
    return placed


def in_order(given: Any, specs: Sequence[TensorSpec], noun: str, aliases: Mapping[str, int]) -> Any:
    """A list as it is, or a dict's values in the order of `specs`."""
    if isinstance(given, Mapping):
        placed = by_position(given, specs, noun, aliases)
        if missing := [spec for at, spec in enumerate(specs) if at not in placed]:
            raise InputError(f"Missing {noun}s: {_listing(missing)}.")
        return [placed[at] for at in range(len(specs))]
    if not isinstance(given, Sequence) or isinstance(given, str | bytes):
        raise InputError(
            f"Give the {noun}s as a list or a dict, not as one {type(given).__name__}."
        )
    if len(given) != len(specs):
        raise InputError(
            f"Expected {counted(len(specs), noun)} ({_listing(specs)}), got {len(given)}."
        )
    return given


def _check_shape(at: int, spec: TensorSpec, shape: Shape, any_shape: bool) -> None:
    same_rank = len(shape) == len(spec.shape)
    if shape == spec.shape or spec.accepts(shape) or (any_shape and same_rank):
        return
    way_out = " To let a fixed size change, give any_shape=True (--any-shape)." * same_rank
    got = describe(spec.dtype, shape)
    raise InputError(f"Input {at} '{spec.name}' must be {spec}, got {got}.{way_out}")


def checked_shapes(
    given: Any, specs: Sequence[TensorSpec], aliases: Mapping[str, int], any_shape: bool
) -> dict[int, Shape]:
    """The argument of `prepare(shapes=)`, by the inputs' positions."""
    if not isinstance(given, Mapping):
        raise InputError("Give shapes as a dict from an input's name to its shape.")
    shapes = {}
    for at, sizes in by_position(given, specs, "input", aliases, numbered=True).items():
        try:
            shapes[at] = tuple(map(operator.index, sizes))
            if not all(0 <= size < 1 << 31 for size in shapes[at]):
                raise TypeError
        except TypeError:
            message = f"The shape of '{specs[at].name}' is {sizes!r}. Give whole sizes from 0 up."
            raise InputError(message) from None
        _check_shape(at, specs[at], shapes[at], any_shape)
    return shapes


def checked_inputs(
    given: Sequence[Any], specs: Sequence[TensorSpec], any_shape: bool = False
) -> list[Array]:
    arrays = []
    for at, (value, spec) in enumerate(zip(given, specs)):
        try:
            array = conform(value, spec.dtype)
        except TypeError as error:
            raise InputError(f"Input {at} '{spec.name}' must be {spec}, got {error}.") from None
        _check_shape(at, spec, array.shape, any_shape)
        arrays.append(array)
    return arrays


def deliver(results: Sequence[Array], out: Sequence[Any]) -> list[Array]:
    """Copies into the caller's arrays, once all of them are known to fit."""
    for at, (result, target) in enumerate(zip(results, out)):
        if not isinstance(target, np.ndarray) or not target.flags.writeable:
            raise InputError(f"out[{at}] must be a writable numpy array.")
        if target.dtype != result.dtype or target.shape != result.shape:
            raise InputError(
                f"out[{at}] must be {describe(result.dtype, result.shape)}, "
                f"got {describe(target.dtype, target.shape)}."
            )
    for result, target in zip(results, out):
        if target is not result:
            target[...] = result
    return list(out)
