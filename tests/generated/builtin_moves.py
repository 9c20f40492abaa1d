"""Moves that add builtin ops, each only on the dtypes and ranks that the engine takes."""

from math import prod

from .evaluation import ACTIVATIONS
from .graph import is_free
from .growing import MAX_RANK, NoOperand, broadcast
from .values import ARITHMETIC, NNFW

WITH_AXES = range(1, MAX_RANK + 1)


def add_binary(g, op, x, dtype=None, **options):
    operands = [x, g.partner(x)]
    g.random.shuffle(operands)
    return g.add(op, operands, (dtype or x.dtype, broadcast(*operands)), **options)


def add_unary(g, op, x):
    return g.add(op, [x], (x.dtype, x.shape))


def arithmetic(g):
    op, x = g.random.choice(["ADD", "SUB", "MUL"]), g.pick(ARITHMETIC)
    add_binary(g, op, x, activation=g.random.choice(["NONE", "NONE", *ACTIVATIONS]))


def extreme(g):
    add_binary(g, g.random.choice(["MAXIMUM", "MINIMUM"]), g.pick(ARITHMETIC))


def unary(g):
    x = g.pick([*ARITHMETIC, "bool"])
    ops = {"float32": ["ABS", "NEG", "RELU"], "int32": ["ABS", "NEG"], "int64": ["NEG"]}
    add_unary(g, g.random.choice(ops.get(x.dtype, ["LOGICAL_NOT"])), x)


def fusable_chain(g):
    x = g.pick(ARITHMETIC)
    chain = g.random.choice(["MUL ADD", "MAXIMUM MINIMUM NEG", "NEG RELU"])
    for op in chain.split():
        if op not in ("NEG", "RELU"):
            x = add_binary(g, op, x)
        elif op == "NEG" or x.dtype == "float32":
            x = add_unary(g, op, x)


def compare(g):
    x = g.pick([*ARITHMETIC, "string"])
    add_binary(g, "EQUAL" if x.dtype == "string" else "GREATER", x, "bool")


def select(g):
    x = g.pick(NNFW)
    operands = [g.partner(x, "bool"), x, g.partner(x)]
    if (shape := broadcast(*operands)) is None:
        raise NoOperand
    g.add("SELECT_V2", operands, (x.dtype, shape))


def cast(g):
    x = g.pick(NNFW)
    g.add("CAST", [x], (g.random.choice([*ARITHMETIC, "bool"]), x.shape))


def total(g):
    x = g.pick(ARITHMETIC, WITH_AXES)
    axis = g.random.randrange(x.rank)
    g.add("SUM", [x, g.constant([axis])], (x.dtype, x.shape[:axis] + x.shape[axis + 1 :]))


def fill_like(g):
    x = g.pick(ranks=WITH_AXES)
    shape = g.add("SHAPE", [x], ("int32", [x.rank]))
    value = g.pick_or_constant(g.random.choice(ARITHMETIC), (), lambda tensor: not tensor.rank)
    g.add("FILL", [shape, value], (value.dtype, x.shape))


def flatten(g):
    x = g.pick([*NNFW, "string", "float16", "complex64"])
    g.add("RESHAPE", [x, g.constant([-1])], (x.dtype, [prod(x.shape) if x.fixed else None]))


def expand(g):
    x = g.pick([*NNFW, "string"], range(MAX_RANK))
    axis = g.random.randint(0, x.rank)
    g.add("EXPAND_DIMS", [x, g.constant(axis)], (x.dtype, (*x.shape[:axis], 1, *x.shape[axis:])))


def transpose(g):
    x = g.pick(NNFW, WITH_AXES)
    order = g.random.sample(range(x.rank), x.rank)
    g.add("TRANSPOSE", [x, g.constant(order)], (x.dtype, [x.shape[axis] for axis in order]))


def concatenate(g):
    x = g.pick(NNFW, WITH_AXES)
    y = g.pick([x.dtype], [x.rank], lambda tensor: tensor.shape[1:] == x.shape[1:])
    sizes = x.shape[0], y.shape[0]
    size = None if any(map(is_free, sizes)) else sum(sizes)
    g.add("CONCATENATION", [x, y], (x.dtype, [size, *x.shape[1:]]), axis=0)


def _has_few_rows(tensor):
    return tensor.shape[0] in (1, 2, 3)


def gather(g):
    x = g.pick([*NNFW, "string"], WITH_AXES, _has_few_rows)
    if x.dtype == "string" and x.rank > 1:
        raise NoOperand
    rows = g.random.choices(range(x.shape[0]), k=g.random.randint(1, 3))
    g.add("GATHER", [x, g.constant(rows)], (x.dtype, [len(rows), *x.shape[1:]]), axis=0)


def unpack(g):
    x = g.pick(["float32", "int32", "uint8", "int8", "int16", "bool"], WITH_AXES, _has_few_rows)
    if not x.fixed or 0 in x.shape:  # It refuses an empty tensor.
        raise NoOperand
    g.add("UNPACK", [x], *[(x.dtype, x.shape[1:])] * x.shape[0], num=x.shape[0], axis=0)


def where(g):
    x = g.pick([*ARITHMETIC, "bool"], WITH_AXES)
    g.add("WHERE", [x], ("int64", [None, x.rank]))


def unique(g):
    x = g.pick([*ARITHMETIC, "uint8", "int8"], [1])
    g.add("UNIQUE", [x], (x.dtype, [None]), ("int32", x.shape))


BUILTIN_MOVES = [
    arithmetic, arithmetic, extreme, unary, unary, fusable_chain, fusable_chain, compare, select,
    cast, total, fill_like, flatten, expand, transpose, concatenate, gather, unpack, where, unique,
]  # fmt: skip
