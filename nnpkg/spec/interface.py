"""What a package or one signature takes and gives."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from .model import Model, Signature
from .package import Package
from .tensor import TensorSpec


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


def positions_by_name(specs: Sequence[TensorSpec]) -> dict[str, int]:
    """Empty if two share a name, since names then say too little."""
    positions = {spec.name: at for at, spec in enumerate(specs)}
    return positions if len(positions) == len(specs) else {}


def input_aliases(model: Model, signature: Signature) -> dict[str, int]:
    """For the first subgraph run without a key: its inputs by the names in its signatures."""
    if signature != main_signature(model):
        return {}
    positions = {index: at for at, (_, index) in enumerate(signature.inputs)}
    first = (found for found in model.signatures.values() if found.subgraph == 0)
    return {name: positions[index] for found in first for name, index in found.inputs}
