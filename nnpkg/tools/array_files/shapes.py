"""The shape of values from a file that does not record one."""

from __future__ import annotations

import math

from ...spec.tensor import Shape, TensorSpec


def _fill(sizes: Shape, count: int) -> Shape | None:
    """`sizes` with its free dimension set, if just one way gives `count` elements."""
    known = math.prod(size for size in sizes if size >= 0)
    if -1 not in sizes:
        return sizes if known == count else None
    if sizes.count(-1) > 1 or not known or count % known:
        return None
    return tuple(count // known if size < 0 else size for size in sizes)


def flat_shape(spec: TensorSpec, count: int) -> Shape | None:
    """For a plain run of values."""
    return spec.shape if count == math.prod(spec.shape) else _fill(spec.shape_signature, count)


def table_shape(spec: TensorSpec, rows: int, columns: int) -> Shape | None:
    """For a table, whose rows must end where a dimension does: a transposed one does not fit."""
    sizes = spec.shape_signature
    is_vector = -1 not in sizes and sum(size > 1 for size in sizes) == 1
    flat = flat_shape(spec, rows * columns)
    if flat is not None and (is_vector or 1 in (rows, columns)):
        return flat
    splits = [(_fill(sizes[:at], rows), _fill(sizes[at:], columns)) for at in range(1, len(sizes))]
    shapes = {outer + inner for outer, inner in splits if outer and inner}
    return shapes.pop() if len(shapes) == 1 else None


def shape_advice(spec: TensorSpec, rows: int = 0, columns: int = 0) -> str:
    """How to read a file as another shape than the input's, with a table's own as the example."""
    sizes = spec.shape_signature
    only_rows_differ = rows and sizes[1:] == (columns,)
    example = f" {spec.name}={rows},{columns}" if only_rows_differ else ""
    fixed = " and --any-shape" if -1 not in sizes else ", and --any-shape to change a fixed size"
    return f"For another shape, give --shape{example}{fixed}"
