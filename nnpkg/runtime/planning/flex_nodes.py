"""Which Flex nodes may be handed to an installed TensorFlow."""

from __future__ import annotations

from ...spec.model import Node
from ...spec.options import decode_options
from ...spec.tensor import holds_object
from ...spec.tensorflow_ops import FLEX, node_def_in, pure_ops


def is_flex(node: Node) -> bool:
    return node.custom and node_def_in(node.op, decode_options(node.raw_options)) is not None


def tensorflow_may_run(node: Node) -> bool:
    """A model must not reach files, the network or other code that way."""
    return (
        is_flex(node)
        and node.op.removeprefix(FLEX) in pure_ops()
        and all(spec and not holds_object(spec.dtype) for spec in (*node.inputs, *node.outputs))
    )
