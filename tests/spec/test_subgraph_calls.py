"""Every op that names a subgraph is followed, and one that would crash the engine is refused."""

import pytest
from ai_edge_litert import schema_py_generated as schema

import nnpkg
from nnpkg.spec.blob import Blob
from nnpkg.spec.builtin_ops import CODES
from nnpkg.spec.package import read_model
from nnpkg.spec.subgraph_calls import subgraph_calls

from builder import Model, chain
from helpers import codes

# An op, its options table, and the fields that name subgraphs. A field in a list holds a list.
CALLERS = [
    ("CALL", "CallOptions", "subgraph"),
    ("IF", "IfOptions", "thenSubgraphIndex elseSubgraphIndex"),
    ("WHILE", "WhileOptions", "condSubgraphIndex bodySubgraphIndex"),
    ("CALL_ONCE", "CallOnceOptions", "initSubgraphIndex"),
    ("STABLEHLO_CUSTOM_CALL", "StablehloCustomCallOptions", ["calledComputations"]),
    ("STABLEHLO_REDUCE", "StablehloReduceOptions", "bodySubgraphIndex"),
    ("STABLEHLO_SCATTER", "StablehloScatterOptions", "updateComputationSubgraphIndex"),
    ("STABLEHLO_REDUCE_WINDOW", "StablehloReduceWindowOptions", "bodySubgraphIndex"),
    ("STABLEHLO_SORT", "StablehloSortOptions", "comparatorSubgraphIndex"),
    ("STABLEHLO_WHILE", "StablehloWhileOptions", "condSubgraphIndex bodySubgraphIndex"),
    ("STABLEHLO_COMPOSITE", "StableHLOCompositeOptions", "decompositionSubgraphIndex"),
    ("STABLEHLO_CASE", "StablehloCaseOptions", ["branchSubgraphIndices"]),
]


def calling(op, table, fields, targets):
    """A model of three subgraphs whose second node is the op, and what that node calls."""
    model = Model()
    x = model.builtin("NEG", [model.input()])
    model.output(model.builtin(op, [x, x, x]))
    if isinstance(fields, list):
        values = {fields[0]: targets}
    else:
        values = dict(zip(fields.split(), targets))
        targets = list(values.values())
    node, options = model.graph.operators[-1], getattr(schema, table + "T")(**values)
    if hasattr(schema.BuiltinOptions, table):
        node.builtinOptionsType = getattr(schema.BuiltinOptions, table)
        node.builtinOptions = options
    else:
        node.builtinOptions2Type = getattr(schema.BuiltinOptions2, table)
        node.builtinOptions2 = options
    for _ in range(2):
        model.subgraph()
        model.output(model.builtin("NEG", [model.input()]))
    return model, tuple(targets)


def test_op_codes_are_the_engines():
    known = {name: code for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    assert CODES.items() <= known.items()


def test_a_model_without_calls():
    assert subgraph_calls(read_model(Blob(chain("NEG").bytes()), "m")) == {}


@pytest.mark.parametrize("caller", CALLERS, ids=lambda caller: caller[0])
def test_calls_are_found_and_checked(caller):
    model, targets = calling(*caller, [2, 1])
    assert subgraph_calls(read_model(Blob(model.bytes()), "m")) == {1: targets}
    for targets, code in (([0, 1], "model-recursion"), ([3, 1], "model-index")):
        assert codes(nnpkg.validate(calling(*caller, targets)[0].save())) == {code}
