"""What a session takes and gives, and the checks on a caller's arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..spec.errors import InputError, counted
from ..spec.model import Model, Signature
from ..spec.package import Package
from ..spec.tensor import Array, TensorSpec, conform, describe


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


def in_order(given: Any, specs: Sequence[TensorSpec], noun: str, aliases: Mapping[str, int]) -> Any:
    """A list as it is, or a dict's values in the order of `specs`."""
    if isinstance(given, Mapping):
        positions = {**aliases, **{spec.name: at for at, spec in enumerate(specs)}}
        if len({spec.name for spec in specs}) < len(specs):
            raise InputError(f"Some {noun}s share a name, so give them as a list.")
        for name in given.keys() - positions.keys():
            raise InputError(f"There is no {noun} {name!r}. The {noun}s are {_listing(specs)}.")
        placed = {positions[name]: value for name, value in given.items()}
        if len(placed) < len(given):
            raise InputError(f"An {noun} is given twice, by its signature's name and its own.")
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


def checked_inputs(given: Sequence[Any], specs: Sequence[TensorSpec]) -> list[Array]:
    arrays = []
    for at, (value, spec) in enumerate(zip(given, specs)):
        try:
            array = conform(value, spec.dtype)
        except TypeError as error:
            raise InputError(f"Input {at} '{spec.name}' must be {spec}, got {error}.") from None
        if array.shape != spec.shape and not spec.accepts(array.shape):
            got = describe(array.dtype, array.shape)
            raise InputError(f"Input {at} '{spec.name}' must be {spec}, got {got}.")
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
