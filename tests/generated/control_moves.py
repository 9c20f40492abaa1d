"""Moves that add IF and WHILE."""

from .custom_moves import ANY_RANK, add_alike, add_twice
from .graph import is_free
from .growing import NoOperand

MAX_DEPTH = 2


def _operands(g):
    if g.depth == MAX_DEPTH:
        raise NoOperand
    first = g.pick(ranks=ANY_RANK)
    # Values of one type can trade places in a loop.
    alike = g.pick([first.dtype], [first.rank], lambda tensor: tensor.shape == first.shape)
    others = [alike, g.any_result(), g.any_result()]
    return [first, *g.random.sample(others, g.random.randint(0, 3))]


def _scalar(g, dtype):
    return g.pick_or_constant(dtype, (), lambda tensor: not tensor.rank)


def _result_types(graphs, operands):
    """A size is known outside where all these graphs return it, and did not make it up."""
    known = {size for tensor in operands for size in tensor.shape}

    def merged(*sizes):
        agreed = len(set(sizes)) == 1 and (sizes[0] in known or not is_free(sizes[0]))
        return sizes[0] if agreed else None

    return [
        (results[0].dtype, list(map(merged, *(tensor.shape for tensor in results))))
        for results in zip(*(graph.outputs for graph in graphs))
    ]


def branch(g):
    operands = _operands(g)
    if g.random.random() < 0.3:
        condition = g.add(
            "GREATER", [_scalar(g, "int32"), g.constant(g.random.randint(0, 3))], ("bool", ())
        )
    else:
        condition = _scalar(g, "bool")
    first = g.nested("branch", operands).grow(g.random.randint(0, 3)).finish()
    second = g.nested("branch", operands).grow(g.random.randint(0, 3))
    second.graph.outputs = [
        second.pick_or_constant(y.dtype, y.shape, lambda tensor, y=y: tensor.rank == y.rank)
        for y in first.outputs
    ]
    graphs = tuple(g.random.sample([first, second.graph], 2))
    g.add("IF", [condition, *operands], *_result_types(graphs, operands), subgraphs=graphs)


def _condition(g, carried, counter_at):
    inner = g.nested("condition", carried).grow(g.random.choice([0, 0, 0, 1]))
    counter = inner.graph.inputs[counter_at]
    if g.random.random() < 0.2:
        counter = add_alike(inner, "Reverse", counter)
    inner.graph.outputs = [inner.add("GREATER", [counter, inner.constant(0)], ("bool", ()))]
    return inner.graph


def _next_value(body, x, loose):
    """Any tensor that may stand where x does in the next iteration."""
    if loose and x.rank and body.random.random() < 0.4:
        return add_twice(body, x)
    if not loose and not all(size in (1, 2, 3, 4) for size in x.shape):
        return body.pick([x.dtype], [x.rank], lambda y: y.shape == x.shape)
    return body.pick_or_constant(
        x.dtype, x.shape, lambda y: y.rank == x.rank if loose else y.shape == x.shape
    )


def loop(g):
    """Counts down from at most 3. A loose value may change its sizes in each iteration."""
    operands = _operands(g)
    count = g.constant(g.random.randint(0, 3))
    if g.random.random() < 0.6:
        count = g.add("MINIMUM", [_scalar(g, "int32"), g.constant(3)], ("int32", ()))
    counter_at = g.random.randint(0, len(operands))
    operands.insert(counter_at, count)
    share = g.random.choice([0, 0, 0.5, 1])
    loose = [g.random.random() < share for _ in operands]
    types = [(x.dtype, [None] * x.rank if free else x.shape) for x, free in zip(operands, loose)]
    carried = [g.palette.tensor(*kind) for kind in types]
    body = g.nested("body", carried).grow(g.random.randint(0, 3))
    for at, x in enumerate(body.graph.inputs):
        if at == counter_at:
            body.graph.outputs.append(body.add("SUB", [x, body.constant(1)], ("int32", ())))
        else:
            body.graph.outputs.append(_next_value(body, x, loose[at]))
    g.add("WHILE", operands, *types, subgraphs=(_condition(g, carried, counter_at), body.graph))


def branch_again(g):
    """A second IF on the subgraphs of an earlier one, as a converter writes a shared function."""
    earlier = [node for node in g.graph.nodes if node.op == "IF"]
    if not earlier:
        raise NoOperand
    node = g.random.choice(earlier)
    operands = [
        x if x.value is not None else g.pick([x.dtype], [x.rank], lambda y, x=x: y.shape == x.shape)
        for x in node.inputs
    ]
    graphs = tuple(g.random.choices(node.subgraphs, k=2))
    g.add("IF", operands, *_result_types(graphs, operands), subgraphs=graphs)


CONTROL_MOVES = [branch, branch, loop, loop, branch_again]
