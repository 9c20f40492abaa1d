"""Serving TensorFlow's ops under their plain names, which `allow_custom_ops` gives them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from ...spec.model import Node
from ...spec.options import decode_options
from ...spec.tensor import dtype_name
from ...spec.tensorflow_ops import FLEX, converted_options, definitions, flex_options
from ..kernels.kernel import BaseKernel, KernelCall, NativeForm, node_tensors

# TFLite's source has these custom ops, beside some that are called as TensorFlow's are.
_TFLITE_NAMES = ("AveragePool3D", "DenseImageWarp", "Irfft2d")
WITHOUT_OPTIONS = ("Irfft2d",)  # A schema cannot say that an op has none.


def is_common_name(op: str) -> bool:
    """Whether someone's own op could well have this name too."""
    return op in _TFLITE_NAMES or op in definitions()


def _list_options(node: Node) -> dict[str, object] | None:
    """The converter gives list ops no map, so only their variant tensors tell."""
    if not any(dtype_name(spec.dtype) == "variant" for _, spec in node_tensors(node)):
        return None
    # A loop over a TensorArray of dynamic size needs this attribute, which is lost with the map.
    grows = {"resize_if_index_out_of_bounds": True} if node.op == "TensorListSetItem" else {}
    return flex_options(FLEX + node.op, grows)


def as_flex(node: Node) -> Node | None:
    """The node as it would be with the prefix. None unless TensorFlow's converter wrote it."""
    options = converted_options(node.op, decode_options(node.raw_options))
    if options is None and node.op.startswith("TensorList"):
        options = _list_options(node)
    if options is None:
        return None
    return dataclasses.replace(node, op=FLEX + node.op, _decode=options.copy)


class PlainNameKernel(BaseKernel):
    """The library's kernel for `FlexName`, on a node that is called `Name`."""

    takes_objects = True

    def __init__(self, flex: BaseKernel) -> None:
        super().__init__(flex.declaration._replace(name=flex.declaration.name.removeprefix(FLEX)))
        self._flex, self.file = flex, flex.file
        if condition := flex.condition:
            self.condition = lambda node: condition(as_flex(node) or node)

    def problems(self, node: Node) -> Iterator[str]:
        if twin := as_flex(node):
            yield from self._flex.problems(twin)
        else:
            yield "it is for TensorFlow's op, and the node lacks the options that TensorFlow writes"

    def loaded(self) -> BaseKernel:
        return PlainNameKernel(self._flex.loaded())

    def call(self, node: Node) -> KernelCall:
        return self._flex.call(as_flex(node) or node)

    def native_form(self, node: Node) -> NativeForm | None:
        return self._flex.native_form(as_flex(node) or node)
