"""Moves that add custom ops, each in a style of kernel that the manual allows for its tensors."""

from .graph import is_free
from .values import NNFW, PACKED

ANY_RANK = range(7)
SHIFTABLE = ("float32", "int32")


def _add(g, function, inputs, *types, only=None, **options):
    dtypes = {tensor.dtype for tensor in inputs} | {dtype for dtype, _ in types}
    fixed = all(tensor.fixed for tensor in inputs)
    viewable, nnfw = dtypes.isdisjoint([*PACKED, "string"]), dtypes.issubset(NNFW)
    allowed = {
        # Without a shape function, an output has its declared shape until an input is resized.
        "plain": fixed or function != "Twice",
        "shaped": True,
        "dynamic": True,
        "out": viewable,
        "fixedOut": viewable and fixed,
        "nnfw": nnfw,
        "fixedNnfw": nnfw and fixed,
        "nnfwInC": function == "Reverse" and dtypes.issubset(SHIFTABLE),
        "native": dtypes.isdisjoint(PACKED),
    }
    styles = [style for style in only or [*allowed, "native", "plain"] if allowed[style]]
    return g.add(f"{function}_{g.random.choice(styles)}", inputs, *types, **options)


def add_alike(g, function, x, **options):
    return _add(g, function, [x], (x.dtype, x.shape), **options)


def add_twice(g, x):
    size = None if is_free(x.shape[0]) else 2 * x.shape[0]
    return _add(g, "Twice", [x], (x.dtype, [size, *x.shape[1:]]))


def reverse(g):
    add_alike(g, "Reverse", g.pick(ranks=ANY_RANK))


def check(g):
    add_alike(g, "Check", g.pick(ranks=ANY_RANK))


def shift(g):
    add_alike(g, "Shift", g.pick(SHIFTABLE, ANY_RANK), by=g.random.randint(1, 3))


def tally(g):
    add_alike(g, "Tally", g.pick(SHIFTABLE, ANY_RANK), only=["plain", "shaped", "native"])


def swap(g):
    x, y = g.pick(ranks=ANY_RANK), g.any_result()
    _add(g, "Swap", [x, y], (y.dtype, y.shape), (x.dtype, x.shape))


def twice(g):
    add_twice(g, g.pick(ranks=ANY_RANK[1:]))


def pick(g):
    x, key = g.pick(ranks=ANY_RANK), g.pick_or_constant("int32", (), lambda tensor: True)
    _add(g, "Pick", [x, key], (x.dtype, [None]), ("int32", ()), only=["dynamic", "native"])


def lengths(g):
    x = g.pick(["string"], ANY_RANK)
    _add(g, "Lengths", [x], ("int32", x.shape))


def spell(g):
    x = g.pick(["int32"], ANY_RANK)
    _add(g, "Spell", [x], ("string", x.shape))


CUSTOM_MOVES = [reverse, reverse, check, shift, tally, swap, twice, pick, lengths, spell]
