"""What must hold before the engine sees a model. It crashes on some of these faults."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from .builtin_ops import CALL_ONCE, CUSTOM, IF, LAST_CODE, builtin_name
from .errors import Finding
from .flatbuffer import Malformed, Ragged, read
from .model import MAX_RANK, Model, damaged
from .options import OptionsTooLarge
from .subgraph_calls import subgraph_calls
from .tensor import RESOURCE, STRING, TYPES, VARIANT, Array

_EXPORT = "Export the model again."
_SHOWN = 5
_BITS = np.array([bits for _, bits in TYPES])

_codes: tuple[int, ...]
# By builtin code: the first input that may be omitted. For all others, none may.
_FIRST_OPTIONAL = np.full(LAST_CODE + 1, 1 << 30)
for _codes, _first in (
    ((16, 44, 52), 1),  # The LSTMs.
    ((3, 4, 9, 60, 132), 2),  # CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, PADV2, CONV_3D.
    ((27, 67, 141), 3),  # SVDF, TRANSPOSE_CONV, CONV_3D_TRANSPOSE.
    ((46,), 9),  # BIDIRECTIONAL_SEQUENCE_RNN.
    ((CUSTOM,), 0),
):
    _FIRST_OPTIONAL[list(_codes)] = _first
# By builtin code: the fewest inputs. XNNPACK reads some before anything counts them.
_LEAST_INPUTS = np.ones(LAST_CODE + 1, int)
for _codes, _least in (
    ((CUSTOM, CALL_ONCE, 136, 142, 196), 0),  # Also HASHTABLE, VAR_HANDLE and STABLEHLO_IOTA.
    ((0, 18, 41, 42, 54, 55, 57, 78, 99), 2),  # Arithmetic on two operands.
    ((3, 4, 9, 126), 2),  # CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, BATCH_MATMUL.
    ((23, 34, 39, 40, 49, 70, 74, 82, 89), 2),  # Those with a size, padding, order or axis.
    ((65, 67), 3),  # SLICE, TRANSPOSE_CONV.
    ((45,), 4),  # STRIDED_SLICE.
):
    _LEAST_INPUTS[list(_codes)] = _least
# CALL_ONCE, HASHTABLE_IMPORT and ASSIGN_VARIABLE give no output; a branch need not.
_NO_OUTPUTS = (CUSTOM, CALL_ONCE, 138, 144, IF)
# By builtin code: the tag of its options table, and the slots that must be positive.
_POSITIVE_OPTIONS = {
    1: (5, (1, 2, 3, 4)), 12: (5, (1, 2, 3, 4)), 17: (5, (1, 2, 3, 4)),  # Pools.
    3: (1, (1, 2)), 4: (2, (1, 2)), 67: (49, (1, 2)),  # Convolutions.
    5: (94, (0,)), 26: (19, (0,)), 49: (35, (0,)),  # DEPTH_TO_SPACE, SPACE_TO_DEPTH, SPLIT.
}  # fmt: skip
_HAS_POSITIVE_OPTIONS = np.zeros((LAST_CODE + 1, 5), bool)
for _code, (_, _slots) in _POSITIVE_OPTIONS.items():
    _HAS_POSITIVE_OPTIONS[_code, list(_slots)] = True


class _Checker:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.findings: list[Finding] = []
        self.graph_sizes = np.diff(model.tensor_bounds)

    def report(
        self, bad: Array, code: str, message: Callable[[int], str], remedy: str = _EXPORT
    ) -> None:
        if not np.count_nonzero(bad):
            return
        rows = np.flatnonzero(bad)
        for count, row in enumerate(rows[:_SHOWN].tolist(), 1):
            more = f" (and {len(rows) - count} more like it)" * (count == _SHOWN < len(rows))
            self.findings.append(Finding(code, self.model.place, message(row) + more, remedy))

    @staticmethod
    def _locate(bounds: Array, row: int) -> str:
        graph = int(np.searchsorted(bounds, row, "right")) - 1
        return f"{row - bounds[graph]}" + (f" of subgraph {graph}" if graph else "")

    def tensor(self, row: int) -> str:
        name = self.model.tensor_names.text(row)[:100]
        return f"tensor {self._locate(self.model.tensor_bounds, row)}" + f" '{name}'" * bool(name)

    def node(self, row: int) -> str:
        model, text = self.model, f"node {self._locate(self.model.node_bounds, row)}"
        if model.node_codes[row] >= len(model.codes):
            return text
        return f"{text} ({model.op_name(model.node_codes[row])[:100]})"

    def indices(self) -> None:
        model, report = self.model, self.report

        def tensor_list(
            lists: Ragged, graphs: Array, low: int, owner: Callable[[int], str]
        ) -> None:
            rows, values = lists.rows, lists.values
            report(
                (values < low) | (values >= self.graph_sizes[graphs[rows]]),
                "model-index",
                lambda at: f"{owner(rows[at])} names tensor {values[at]}, which does not exist",
            )

        tensor_list(model.node_inputs, model.node_graphs, -1, self.node)
        tensor_list(model.node_outputs, model.node_graphs, 0, self.node)
        tensor_list(model.intermediates, model.node_graphs, 0, self.node)
        graphs = np.arange(model.num_subgraphs)
        tensor_list(model.graph_inputs, graphs, 0, "the input list of subgraph {}".format)
        tensor_list(model.graph_outputs, graphs, 0, "the output list of subgraph {}".format)
        report(
            model.node_codes >= len(model.codes),
            "model-index",
            lambda row: f"{self.node(row)} has an operator code that does not exist",
        )
        report(
            model.tensor_buffers >= max(len(model.buffers.starts), 1),
            "model-index",
            lambda row: f"{self.tensor(row)} names a buffer that does not exist",
        )
        for key, (graph, inputs, outputs) in model.signatures.items():
            if graph >= model.num_subgraphs or not (
                {index for _, index in inputs} <= set(model.graph_inputs.row(graph))
                and all(index < self.graph_sizes[graph] for _, index in outputs)
            ):
                message = f"signature '{key}' does not fit the subgraph that it names"
                self.findings.append(Finding("model-index", model.place, message, _EXPORT))

    def entry_points(self) -> None:
        model = self.model
        ends = {0: model.graph_inputs.row(0) + model.graph_outputs.row(0)}
        for graph, inputs, outputs in model.signatures.values():
            ends.setdefault(graph, []).extend(index for _, index in inputs + outputs)
        for graph, indices in ends.items():
            # The engine keeps delegates away from these, and we reach a subgraph through ours.
            if not model.is_offered(graph):
                message = f"subgraph {graph} is an entry point, and is named VALIDATION:"
                self.findings.append(Finding("model-index", model.place, message, "Rename it."))
            rows = model.tensor_bounds[graph] + np.array(indices, int)
            self.report(
                (model.types[rows] == RESOURCE) | (model.types[rows] == VARIANT),
                "model-type",
                lambda at: f"{self.tensor(rows[at])} is an input or output, and holds no array",  # noqa: B023
            )

    def kinds(self) -> None:
        model, report = self.model, self.report
        newer = "It needs a newer engine; export it with an older converter."
        report(
            (model.types < 0) | (model.types >= len(TYPES)),
            "model-type",
            lambda row: f"{self.tensor(row)} has the unknown type {model.types[row]}",
            newer,
        )
        report(
            (model.codes < 0) | (model.codes > LAST_CODE),
            "model-op",
            lambda row: f"it uses the unknown op {builtin_name(model.codes[row])}",
            newer,
        )
        names = model.code_names.lengths
        report(
            (model.codes == CUSTOM) & ((names == 0) | (names > 1024)),
            "model-op",
            lambda row: f"custom operator code {row} needs a name of 1 to 1024 bytes",
        )

    def tensors(self) -> Array:
        """Returns which tensors have a value before any node runs."""
        model, report = self.model, self.report
        shapes, ranks = model.shapes, model.shapes.lengths
        # Floats, since a product of dimensions may pass 64 bits.
        with np.errstate(over="ignore", invalid="ignore"):
            padded = np.append(shapes.values.astype(np.float64), 1)
            counts = np.where(ranks, np.multiply.reduceat(padded, shapes.bounds[:-1]), 1)
            needed = np.ceil(counts * _BITS[model.types] / 8)
        impossible = (ranks > MAX_RANK) | ~(counts < 2.0**40)
        impossible[shapes.rows[shapes.values < 0]] = True
        report(
            impossible,
            "model-shape",
            lambda row: f"{self.tensor(row)} has the impossible shape {shapes.row(row)[:8]}",
        )
        sizes = np.append(0, model.buffers.lengths[1:])[model.tensor_buffers]
        needed = np.where(model.types == STRING, 4 * (counts + 2), needed)
        report(
            (sizes > 0) & (sizes < needed) & ~model.sparse & ~impossible,
            "model-buffer",
            lambda row: (
                f"{self.tensor(row)} needs {needed[row]:.0f} bytes, and its buffer has {sizes[row]}"
            ),
        )
        scales, axes = model.scales.lengths, model.quantized_axes
        per_axis = (scales > 1) & (ranks > 1)
        has_axis = (axes >= 0) & (axes < ranks)
        along = padded[np.where(has_axis, shapes.bounds[:-1] + axes, -1)]
        zeros = model.zero_points.lengths
        report(
            (per_axis & (~has_axis | (along != scales)))
            | ((scales > 1) & (ranks <= 1) & (scales != counts))
            | ((scales > 0) & (zeros != scales) & (zeros != 1)),
            "model-quantization",
            lambda row: (
                f"{self.tensor(row)} has {scales[row]} scales and {zeros[row]} zero points "
                f"for axis {axes[row]} of the shape {shapes.row(row)[:8]}"
            ),
        )
        report(
            (sizes > 0) & model.variables,
            "model-buffer",
            lambda row: f"{self.tensor(row)} is both a variable and a constant",
        )
        report(
            model.tensor_tables.scalar(10, "<u4") != 0,
            "model-buffer",
            lambda row: f"{self.tensor(row)} keeps its data in another file",
            "Export the model with its weights inside.",
        )
        self.constant = sizes > 0
        given: Array = self.constant | model.variables | (counts == 0)
        return given

    def _rows(self, lists: Ragged, graphs: Array) -> Array:
        result: Array = lists.values + self.model.tensor_bounds[graphs[lists.rows]]
        return result

    def order(self, given: Array) -> None:
        model, report = self.model, self.report
        graphs = np.arange(model.num_subgraphs)
        fed = np.zeros(len(given), bool)
        fed[self._rows(model.graph_inputs, graphs)] = True
        report(
            fed & self.constant,
            "model-order",
            lambda row: f"{self.tensor(row)} is both an input and a constant",
        )
        written, writers = (
            self._rows(model.node_outputs, model.node_graphs),
            model.node_outputs.rows,
        )
        twice = np.bincount(written, minlength=len(given)) + (fed | self.constant) > 1
        report(
            twice[written] & ~model.variables[written],
            "model-order",
            lambda at: (
                f"{self.node(writers[at])} writes {self.tensor(written[at])}, "
                "which has a value from elsewhere"
            ),
        )
        never = len(model.node_codes)
        ready = np.where(given | fed, -1, never)
        ready[written] = np.where(model.variables[written], -1, writers)
        present = model.node_inputs.values >= 0
        sources = self._rows(model.node_inputs, model.node_graphs)[present]
        readers = model.node_inputs.rows[present]
        report(
            ready[sources] >= readers,
            "model-order",
            lambda at: (
                f"{self.node(readers[at])} reads {self.tensor(sources[at])}, which "
                + ("nothing writes" if ready[sources[at]] == never else "is written only later")
            ),
        )
        results = self._rows(model.graph_outputs, graphs)
        report(
            ready[results] == never,
            "model-order",
            lambda at: f"nothing writes the output {self.tensor(results[at])}",
        )

    def operands(self) -> None:
        model, report = self.model, self.report
        inputs, codes = model.node_inputs, model.node_builtins
        rows = inputs.rows
        slots = np.arange(len(rows)) - inputs.bounds[rows]
        report(
            (inputs.values < 0) & (slots < _FIRST_OPTIONAL[codes[rows]]),
            "model-operand",
            lambda at: f"{self.node(rows[at])} omits input {slots[at]}, which it needs",
        )
        report(
            inputs.lengths < _LEAST_INPUTS[codes],
            "model-operand",
            lambda row: f"{self.node(row)} needs at least {_LEAST_INPUTS[codes[row]]} inputs",
        )
        if (empty := model.node_outputs.lengths == 0).any():
            report(
                empty & ~np.isin(codes, _NO_OUTPUTS),
                "model-operand",
                lambda row: f"{self.node(row)} has no outputs",
            )

    def options(self) -> None:
        model, codes = self.model, self.model.node_builtins
        used = set(model.codes.tolist())
        bad = np.zeros(len(codes), bool)
        fields: dict[int, Array] = {}
        for code in used & _POSITIVE_OPTIONS.keys():
            tag, slots = _POSITIVE_OPTIONS[code]
            unfit = model.option_tags != tag
            for slot in slots:
                if slot not in fields:
                    checked = _HAS_POSITIVE_OPTIONS[codes, slot]
                    at = model.option_tables.position(slot) * checked
                    fields[slot] = (read(model.blob.data, "<i4", at) <= 0) | (at == 0)
                unfit |= fields[slot]
            bad |= unfit & (codes == code)
        self.report(
            bad,
            "model-options",
            lambda row: f"{self.node(row)} has a stride, size or count that is not positive",
        )
        if model.custom_options.lengths.sum() > len(model.blob.data) + (64 << 20):
            raise Malformed("its nodes share more option bytes than any real model's")
        for row in np.flatnonzero((codes == CUSTOM) & (model.custom_options.lengths > 0)).tolist():
            try:
                model.decoded_options(model.custom_options.bytes_of(row))
            except OptionsTooLarge as error:
                message = f"{self.node(row)}: {error}"
                self.findings.append(Finding("model-options", model.place, message, _EXPORT))
                break

    def calls(self) -> None:
        model = self.model
        callees: dict[int, set[int]] = {}
        for row, targets in subgraph_calls(model).items():
            if not all(0 <= target < model.num_subgraphs for target in targets):
                message = f"{self.node(row)} calls a subgraph that does not exist"
                self.findings.append(Finding("model-index", model.place, message, _EXPORT))
                return
            callees.setdefault(int(model.node_graphs[row]), set()).update(targets)
        if callees:
            import graphlib

            try:
                graphlib.TopologicalSorter(callees).prepare()
            except graphlib.CycleError as error:
                message = f"subgraph {error.args[1][0]} calls itself"
                self.findings.append(Finding("model-recursion", model.place, message, _EXPORT))


def _problems(model: Model) -> Iterator[Finding]:
    if model.version != 3:
        message = f"its schema version is {model.version}, not 3"
        yield Finding("model-version", model.place, message, _EXPORT)
    if not model.num_subgraphs or not len(model.types):
        what = "tensors" if model.num_subgraphs else "subgraphs"
        yield Finding("model-empty", model.place, f"it has no {what}", _EXPORT)
        return
    checker = _Checker(model)
    checker.indices()
    checker.kinds()
    if not checker.findings:  # The rest follow indices.
        checker.order(checker.tensors())
        checker.entry_points()
        checker.operands()
        checker.options()
        checker.calls()
    yield from checker.findings


def check_model(model: Model) -> list[Finding]:
    try:
        return list(_problems(model))
    except Malformed as error:
        return list(damaged(model.place, error).findings)
