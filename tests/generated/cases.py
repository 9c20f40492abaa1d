"""A seed's model, and the calls to make on its Session with their right answers."""

from dataclasses import dataclass, field
from math import prod
from random import Random

from .builtin_moves import BUILTIN_MOVES
from .control_moves import CONTROL_MOVES
from .custom_moves import CUSTOM_MOVES
from .evaluation import Evaluation, Failed, TooLarge, check_size
from .graph import Graph, brief, is_free, reachable
from .growing import Grower, Palette
from .values import ARITHMETIC, DTYPES, numpy_dtype, random_array

IN_PLACE_BYTES = 128 * 1024
LAYOUTS = ("contiguous",) * 4 + ("strided", "fortran", "misaligned", "read-only")


@dataclass
class Run:
    """`expected` is None if a kernel fails. `out` is None, a layout, or "inputs" to reuse them."""

    graph: Graph
    inputs: list
    signature: str | None = None
    by_name: bool = False
    layout: str = "contiguous"
    out: str | None = None
    failing: bool = False
    reset_first: bool = False
    expected: list | None = None

    def __str__(self):
        names = ("signature", "by_name", "layout", "out", "failing", "reset_first")
        how = [f"{name}={getattr(self, name)}" for name in names if getattr(self, name)]
        given = [f"{t.name} = {brief(x)}" for t, x in zip(self.graph.inputs, self.inputs)]
        return "\n    ".join([f"run({', '.join(how)})", *given])


@dataclass
class Case:
    main: Graph
    signatures: list = field(default_factory=list)
    replacing: bool = False
    threads: int = 1
    prepare_first: bool = False
    runs: list = field(default_factory=list)

    def graphs(self):
        return reachable([self.main, *self.signatures])

    def __str__(self):
        head = (
            f"replacing={self.replacing}, threads={self.threads}, "
            f"prepare_first={self.prepare_first}, signatures={[g.name for g in self.signatures]}"
        )
        runs = [f"{at}: {run}" for at, run in enumerate(self.runs)]
        return "\n".join([head, *map(str, self.graphs()), *runs])


def _palette(random):
    moves = random.sample(BUILTIN_MOVES, random.choice([2, 5, 10]))
    moves += random.sample(CUSTOM_MOVES, random.choice([0, 2, 4, 8]))
    moves += random.sample(CONTROL_MOVES, random.choice([0, 0, 1, 2, 4]))
    dtypes = ["float32", *random.choices(ARITHMETIC, k=2)]
    dtypes += random.choices([*DTYPES, *["string"] * 4], k=random.choice([0, 1, 3]))
    sizes = random.choice([[1, 2, 3], [2, "n", "n"], [1, 2, 3, "n", "n", "m"], [0, 1, 2, 3, "n"]])
    return Palette(random, moves, dtypes, sizes)


def _entry(palette, name):
    random = palette.random
    inputs = [palette.any_tensor() for _ in range(random.randint(1, 3))]
    if random.random() < 0.05:
        inputs[0] = palette.tensor("float32", [IN_PLACE_BYTES // 4 + random.randrange(3)])
    if random.random() < 0.4:
        inputs.append(palette.tensor(inputs[0].dtype, inputs[0].shape))
    if set(palette.moves) & set(CONTROL_MOVES):
        inputs += [palette.tensor("bool", ()), palette.tensor("int32", ())]
    random.shuffle(inputs)
    return Grower(palette, name, inputs).grow(random.choice([1, 2, 3, 5, 8, 14])).finish()


def _signatures(palette, main):
    random = palette.random
    if random.random() < 0.7:
        return []
    nodes = [node for graph in reachable([main]) for node in graph.nodes]
    branches = [graph for node in nodes if node.op == "IF" for graph in node.subgraphs]
    others = [_entry(palette, "other")] if random.random() < 0.5 else []
    return [main, *others, *random.sample(branches, min(len(branches), 1))]


def _shapes(graph, sizes):
    return [[sizes.get(size, size) for size in tensor.shape] for tensor in graph.inputs]


def choose_shapes(random, graph):
    names = dict.fromkeys(size for t in graph.inputs for size in t.shape if is_free(size))
    sizes = {name: random.choice([0, 1, 1, 2, 2, 3, 3, 5, 17]) for name in names}
    if sizes and random.random() < 0.15:
        sizes = {name: size or 1 for name, size in sizes.items()}
        growing = random.choice(list(sizes))
        widths = [numpy_dtype(tensor.dtype).itemsize for tensor in graph.inputs]
        while sizes[growing] < IN_PLACE_BYTES and all(
            prod(shape) * width < IN_PLACE_BYTES
            for shape, width in zip(_shapes(graph, sizes), widths)
        ):
            sizes[growing] *= 2
    return _shapes(graph, sizes)


def _choose_run(random, case, graph, shapes):
    for tensor, shape in zip(graph.inputs, shapes):
        check_size(tensor.dtype, shape)
    run = Run(graph, [random_array(random, t.dtype, s) for t, s in zip(graph.inputs, shapes)])
    if graph is not case.main or (case.signatures and random.random() < 0.5):
        run.signature = graph.name
    if random.random() < 0.6:  # The rest are plain calls, which have a path of their own.
        run.by_name, run.layout = random.random() < 0.4, random.choice(LAYOUTS)
        run.out = random.choice([None, None, "contiguous", "contiguous", "strided", "inputs"])
    run.failing, run.reset_first = random.random() < 0.2, random.random() < 0.1
    return run


def answer(run, calls):
    """Sets `run.expected`, and returns the kernels' state afterwards, or None if it is unknown."""
    # A run that failed may have got to any of the kernels with state.
    run.reset_first |= calls is None
    evaluation = Evaluation(() if run.reset_first else calls, run.failing)
    try:
        run.expected = evaluation.run(run.graph, run.inputs)
    except Failed:
        run.expected = None
        nodes = [node for graph in reachable([run.graph]) for node in graph.nodes]
        if any(node.op.startswith("Tally") for node in nodes):
            return None
    return evaluation.calls


def mixed_case(seed):
    random = Random(seed)
    palette = _palette(random)
    case = Case(main := _entry(palette, "main"), _signatures(palette, main))
    case.replacing, case.prepare_first = random.random() < 0.5, random.random() < 0.3
    case.threads = random.choice([1, 1, 1, 2])
    # Few shapes for each entry, so that runs repeat them and return to them.
    entries = case.signatures or [main]
    shapes = {graph: [choose_shapes(random, graph) for _ in range(3)] for graph in entries}
    calls = ()
    for _ in range(random.randint(3, 8)):
        graph = random.choice(entries)
        try:
            run = _choose_run(random, case, graph, random.choice(shapes[graph]))
            calls = answer(run, calls)
        except TooLarge:
            continue
        case.runs.append(run)
    return case
