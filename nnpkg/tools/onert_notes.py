"""Where a package that nnpkg runs would fail on onert, or give another result."""

from __future__ import annotations

from collections.abc import Iterator

from ..spec.builtin_ops import CUSTOM
from ..spec.errors import Finding
from ..spec.manifest import Port
from ..spec.model import Model
from ..spec.package import Package
from ..spec.tensor import TYPE_CODES, dtype_name

# Custom op names that onert's loader serves itself, in some versions or in all.
OWN_OPS = (
    "Erf", "StatelessRandomUniform", "FusedBatchNormV3", "TFLite_Detection_PostProcess",
    "AddV2", "All", "MatrixBandPart", "BatchMatMulV2", "Einsum", "BroadcastTo",
)  # fmt: skip
_OPERAND_TYPES = ("float32", "int32", "uint8", "bool")


def _in_model(model: Model) -> Iterator[tuple[str, str]]:
    if ((model.node_builtins == CUSTOM) & (model.custom_options.starts == 0)).any():
        message = "a custom node has no options field, on which onert crashes"
        yield message, "For onert, write an empty options vector."
    for name in ("string", "float64"):
        if (model.types == TYPE_CODES[name]).any():
            yield f"onert loads no model with a {name} tensor", "nnpkg runs it as it is."
    for node in model.custom_nodes:
        if node.op in OWN_OPS:
            message = f"onert may run its own {node.op}, ahead of any kernel that is registered"
            yield message, "To have your kernel run there, give the op another name."
            continue
        if any(spec is None for spec in node.inputs):
            message = f"{node.op} has an omitted input, which onert cannot load"
            yield message, "For onert, give it a constant there."
        types = {dtype_name(spec.dtype) for spec in (*node.inputs, *node.outputs) if spec}
        if others := sorted(types.difference(_OPERAND_TYPES)):
            message = f"{node.op} has {' and '.join(others)} operands, on which onert fails"
            yield message, f"For onert, use only {', '.join(_OPERAND_TYPES)}."


def _in_wiring(package: Package) -> Iterator[tuple[str, str]]:
    wiring = package.manifest.wiring
    if not wiring:
        message = "it has several models and no wiring, so onert runs none of them"
        yield message, "For onert, pack each alone, or give --pkg-input and --pkg-output."
        return
    sources = {source for source, _ in wiring.edges}
    if any(source.model > sink.model for source, sink in wiring.edges):
        yield "onert needs the models in execution order", "Pack it again, which sorts them."
    for port in sorted(sources.intersection(wiring.outputs)):
        message = f"output {port} feeds a model and is a package output too, on which onert fails"
        yield message, "For onert, leave it out of pkg-outputs."
    for source, sink in wiring.edges:
        ends = (package.models[source.model].outputs(), package.models[sink.model].inputs())
        types = {side[port.position].dtype.name for side, port in zip(ends, (source, sink))}
        if len(types) > 1 and types != {"float32", "uint8"}:
            message = f"onert cannot convert between {' and '.join(sorted(types))} at input {sink}"
            yield message, "For onert, connect tensors of one dtype, or float32 and uint8."
    used = {*sources, *wiring.outputs}
    wired = {port.model for port in (*used, *wiring.inputs, *(sink for _, sink in wiring.edges))}
    for at, model in enumerate(package.models):
        ports = [Port(at, 0, position) for position in range(len(model.outputs()))]
        if at not in wired:
            message = f"{package.manifest.models[at]} is not wired, on which onert fails"
            yield message, "For onert, wire it or leave it out."
        elif unused := [str(port) for port in ports if port not in used]:
            message = f"nothing uses output {', '.join(unused[:10])}, on which onert crashes"
            yield message, "For onert, list it in pkg-outputs."


def onert_notes(package: Package) -> Iterator[Finding]:
    for model in package.models:
        for message, remedy in list(dict.fromkeys(_in_model(model)))[:20]:
            yield Finding("onert-differs", model.place, message, remedy, "note")
    sound = not any(finding.code == "wiring-port" for finding in package.findings)
    if sound and 1 < len(package.models) == len(package.manifest.models):
        for message, remedy in _in_wiring(package):
            yield Finding("onert-differs", package.path, message, remedy, "note")
