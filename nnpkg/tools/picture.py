"""A package's graphs as DOT or SVG, with the custom nodes marked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from xml.sax.saxutils import escape

from ..runtime.planning.plan import Plan
from ..spec.builtin_ops import CUSTOM, DEQUANTIZE
from ..spec.errors import printable
from .inspection import assignments

_FILLS = {"port": "#ffffff", "builtin": "#e8eaed", "custom": "#ffd666", "missing": "#ff9c94",
          "claimed": "#a8d8ff"}  # fmt: skip
_WIDTH, _HEIGHT, _STEP_X, _STEP_Y = 230, 38, 250, 62


class _Box(NamedTuple):
    title: str
    detail: str
    kind: str
    sources: tuple[int, ...]  # Earlier boxes of the same drawing.


def _drawings(plans: Sequence[Plan]) -> dict[str, list[_Box]]:
    drawings = {}
    for position, plan in enumerate(plans):
        model, assigned = plan.model, assignments(plan)
        for graph in range(model.num_subgraphs):
            boxes = [_Box(spec.name, str(spec), "port", ()) for spec in model.inputs(graph)]
            makers = {index: at for at, index in enumerate(model.graph_inputs.row(graph))}
            for at, row in enumerate(model.node_rows(graph)):
                sources = tuple(makers[i] for i in model.node_inputs.row(row) if i in makers)
                code = model.node_builtins[row]
                if code == DEQUANTIZE and not sources:
                    continue  # Weights, which would drown the picture.
                run_by = assigned.get((graph, at), ("",))[0]
                kind = "custom" if code == CUSTOM else "claimed" if run_by else "builtin"
                if run_by is None:
                    kind, run_by = "missing", "no kernel"
                detail = ", ".join(
                    filter(None, (f"node {at}", "custom" * (code == CUSTOM).item(), run_by))
                )
                makers.update(dict.fromkeys(model.node_outputs.row(row), len(boxes)))
                boxes.append(_Box(model.op_name(model.node_codes[row]), detail, kind, sources))
            for spec in model.outputs(graph):
                sources = (makers[spec.index],) if spec.index in makers else ()
                boxes.append(_Box(spec.name, str(spec), "port", sources))
            drawings[f"model {position}, subgraph {graph}"] = boxes
    return drawings


def to_dot(plans: Sequence[Plan]) -> str:
    """The text for Graphviz to lay out. Writing it needs none of Graphviz's programs."""
    import graphviz  # type: ignore[import-untyped]

    def literal(text: str) -> str:
        """Graphviz gives a meaning to backslashes and HTML entities in a label."""
        return str(graphviz.escape(escape(printable(text[:200]))))

    style = {"shape": "box", "style": "filled", "fontname": "sans-serif"}
    graph = graphviz.Digraph("nnpkg", node_attr=style)
    for number, (title, boxes) in enumerate(_drawings(plans).items()):
        with graph.subgraph(name=f"cluster_{number}", graph_attr={"label": title}) as cluster:
            for at, box in enumerate(boxes):
                label = f"{literal(box.title)}\\n{literal(box.detail)}"
                cluster.node(f"n{number}_{at}", label, fillcolor=_FILLS[box.kind])
                cluster.edges((f"n{number}_{source}", f"n{number}_{at}") for source in box.sources)
    return str(graph.source)


def to_svg(plans: Sequence[Plan]) -> str:
    """Each box one row below its lowest source. For a finer layout, give the DOT to Graphviz."""

    def text(x: float, y: float, content: str, size: int) -> str:
        content = printable(content)
        shown = content if len(content) < 33 else content[:30] + "..."
        return f'<text x="{x}" y="{y}" font-size="{size}">{escape(shown)}</text>'

    edges, shapes, top, right = [], [], 0, _STEP_X
    for title, boxes in _drawings(plans).items():
        shapes.append(text(20 + _WIDTH / 2, top + 24, title, 14))
        rows: list[int] = []
        corners: list[tuple[int, int]] = []
        filled = Counter[int]()
        for box in boxes:
            rows.append(row := max((rows[source] + 1 for source in box.sources), default=0))
            x, y = 20 + filled[row] * _STEP_X, top + 40 + row * _STEP_Y
            corners.append((x, y))
            filled[row] += 1
            right = max(right, x + _STEP_X + 40)
            for source in box.sources:
                x0, y0 = corners[source][0] + _WIDTH / 2, corners[source][1] + _HEIGHT
                # An edge that skips rows swings out, to show beside the boxes between.
                swing, x1 = _WIDTH * 0.8 * (row - rows[source] > 1), x + _WIDTH / 2
                edges.append(
                    f'<path d="M{x0} {y0} C{x0 + swing} {y0 + 14} {x1 + swing} {y - 14} {x1} {y}"/>'
                )
            shapes += [
                f'<rect x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" stroke="#555" '
                f'rx="{19 if box.kind == "port" else 4}" fill="{_FILLS[box.kind]}"/>',
                text(x + _WIDTH / 2, y + 16, box.title, 12),
                text(x + _WIDTH / 2, y + 31, box.detail, 10),
            ]
        top += 50 + (max(rows, default=0) + 1) * _STEP_Y
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{right}" height="{top}" '
            'font-family="sans-serif" text-anchor="middle">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<g fill="none" stroke="#777">',
            *edges,
            "</g>",
            *shapes,
            "</svg>\n",
        ]
    )
