"""Who runs each node, and why. Session, validate and inspect all ask here."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..spec.errors import Finding, KernelError
from ..spec.model import Model, Node
from ..spec.tensor import dtype_name
from .kernel import Kernel

if TYPE_CHECKING:
    from .graph import Graph, Group
    from .provider import Provider

APP, PACKAGE, LIBRARY, ENGINE = "app", "package", "library", "engine"
POOLING = ("MaxPoolingWithArgmax2D", "MaxUnpooling2D")
_NNFW_TYPES = ("float32", "int32", "uint8", "bool", "int64", "int8", "int16")


class Shelf(NamedTuple):
    """One supplier's kernels, best first, fetched only if some node still needs one."""

    supplier: str
    kernels: Callable[[], Sequence[Kernel]]


class Step(NamedTuple):
    """One call. `node` stands for all the `members`. The engine's steps have no kernel."""

    node: Node
    members: tuple[int, ...]
    supplier: str
    reason: str
    kernel: Any = None  # A Kernel, or whatever a provider returned.
    provider: Provider | None = None
    group: Group | None = None  # For the provider to compile.

    @property
    def bridged(self) -> bool:
        return self.kernel is not None or self.group is not None


class Plan(NamedTuple):
    model: Model
    steps: list[Step]  # Within a subgraph, in an order in which they can run.
    missing: list[tuple[Node, str]]  # With a word on any kernel that came close.
    problems: list[Finding]
    graphs: dict[int, Graph]  # Made only if a pattern or provider needed them.
    subgraphs: Collection[int] | None = None  # Those that were planned, if not all.


def _holds(kernel: Kernel, node: Node) -> bool:
    try:
        return kernel._when is None or bool(kernel._when(node))
    except Exception as error:
        raise KernelError(f"{node}: its condition raised {error!r}") from error


def _unfit(kernel: Kernel, node: Node, model: Model) -> Iterator[str]:
    yield from kernel._declaration.problems(node)
    nnfw = kernel._style == "pointer" or kernel._declaration.entry
    first = model.tensor_bounds[node.subgraph]
    for side, tensors in (("input", node.inputs), ("output", node.outputs)):
        for at, tensor in enumerate(tensors):
            if tensor is None:
                continue
            name = dtype_name(tensor.dtype)
            if tensor.dtype.names or model.sparse[first + tensor.index]:
                kind = name if tensor.dtype.names else "sparse"
                yield f"{side} {at} is a {kind} tensor, which no kernel can take"
            elif (nnfw and name not in _NNFW_TYPES) or (kernel._style, name) == ("nnfw", "string"):
                yield f"{side} {at} is {name}, which the nnfw interface lacks"
            elif nnfw and len(tensor.shape) > 6:
                yield f"{side} {at} has rank {len(tensor.shape)}, and the nnfw interface stops at 6"


class _Planner:
    def __init__(self, model: Model, subgraphs: Collection[int] | None) -> None:
        self.model = model
        self.plan = Plan(model, [], [], [], {}, subgraphs)
        planned = range(model.num_subgraphs) if subgraphs is None else sorted(subgraphs)
        self.taken: dict[int, set[int]] = {subgraph: set() for subgraph in planned}
        self.hints: dict[Node, str] = {}
        self.to_group: dict[int, dict[int, Provider]] = {}

    def graphs(self) -> Iterator[tuple[Graph, set[int]]]:
        from .graph import Graph

        for subgraph, taken in self.taken.items():
            if subgraph not in self.plan.graphs:
                self.plan.graphs[subgraph] = Graph(self.model, subgraph)
            yield self.plan.graphs[subgraph]._without(taken), taken

    def free_custom_nodes(self) -> list[Node]:
        nodes = (node for node in self.model.custom_nodes if node.subgraph in self.taken)
        return [node for node in nodes if node.index not in self.taken[node.subgraph]]

    def take(self, step: Step) -> None:
        self.taken[step.node.subgraph].update(step.members)
        self.plan.steps.append(step)

    def problem(self, code: str, node: Node, message: str, remedy: str) -> None:
        self.plan.problems.append(Finding(code, self.model.place, f"{node}: {message}", remedy))

    def choose(self, named: Sequence[Kernel], node: Node, supplier: str) -> Kernel | None:
        fitting = [k for k in named if k._declaration.has_version(node.version)]
        if named and not fitting:
            versions = ", ".join(dict.fromkeys(k._declaration.versions for k in named))
            self.hints.setdefault(node, f"the {supplier}'s kernel is for version {versions}")
        usable = [kernel for kernel in fitting if _holds(kernel, node)]
        if fitting and not usable:
            self.hints.setdefault(node, f"the {supplier}'s kernel of that name is for other nodes")
        if len({kernel.id for kernel in usable}) > 1:
            ids = (f"{node.options.get('domain')}:{node.op}", node.op)
            exact = [kernel for wanted in ids for kernel in usable if kernel.id == wanted]
            if not exact:
                names = sorted({kernel.id for kernel in usable})
                self.problem(
                    "op-ambiguous",
                    node,
                    f"it could mean {' or '.join(names)}",
                    f"Take one only, as in --op {names[0]}=FILE, or give the node that full name.",
                )
            usable = exact or usable
        return usable[0] if usable else None

    def offer_shelf(self, shelf: Shelf) -> None:
        nodes = self.free_custom_nodes()
        kernels = shelf.kernels() if nodes or shelf.supplier != LIBRARY else ()
        named = {
            op: [k for k in kernels if k._declaration.names(op)] for op in {n.op for n in nodes}
        }
        for node in nodes:
            if not (kernel := self.choose(named[node.op], node, shelf.supplier)):
                continue
            problems = list(_unfit(kernel, node, self.model))
            if problems and shelf.supplier == LIBRARY:
                self.hints.setdefault(node, f"the library's kernel does not fit: {problems[0]}")
                continue
            for message in problems:
                self.problem("kernel-unfit", node, message, "Change the kernel or the model.")
            self.take(Step(node, (node.index,), shelf.supplier, _origin(kernel, shelf), kernel))

        replacing = [kernel for kernel in kernels if kernel._declaration.pattern]
        for kernel in sorted(replacing, key=lambda kernel: -len(kernel._declaration.pattern)):
            from .patterns import matches

            for graph, taken in self.graphs():
                for members, node in matches(graph, kernel, taken):
                    if not any(_unfit(kernel, node, self.model)) and _holds(kernel, node):
                        indices = tuple(member.index for member in members)
                        self.take(
                            Step(node, indices, shelf.supplier, _origin(kernel, shelf), kernel)
                        )

    def offer_provider(self, provider: Provider) -> None:
        from .engine_providers import EngineSide
        from .provider import blaming

        for graph, taken in self.graphs():
            with blaming(provider, "to choose its nodes"):
                wanted = set(provider.get_capability(graph))
                if not wanted <= set(graph._all):
                    raise KernelError("get_capability must return nodes of the graph it was given.")
                for node in filter(wanted.__contains__, graph.nodes):
                    step = Step(node, (node.index,), provider.name, "claimed", None, provider)
                    if isinstance(provider, EngineSide):
                        self.take(step)
                    elif graph._has_effects(node):
                        raise KernelError(f"{node} has state or control flow; leave it out.")
                    elif (kernel := provider.kernel(node)) is not None:
                        unfit = (
                            _unfit(kernel, node, self.model) if isinstance(kernel, Kernel) else ()
                        )
                        for message in unfit:
                            raise KernelError(f"{node}: {message}.")
                        self.take(step._replace(kernel=kernel, reason="a static kernel"))
                    else:
                        taken.add(node.index)
                        self.to_group.setdefault(node.subgraph, {})[node.index] = provider

    def group(self) -> Callable[[Step], tuple[int, ...]]:
        """Makes the providers' groups, and returns the key that orders all steps."""
        level: dict[int, list[int]] = {}
        for subgraph, owners in self.to_group.items():
            from .graph import connected, levels, make_group
            from .patterns import fused_node

            graph = self.plan.graphs[subgraph]
            owner_ids = [id(owners.get(node.index)) for node in graph._all]
            level[subgraph] = levels(graph, owner_ids)
            nodes = [node for node in graph._all if node.index in owners]
            for members in connected(graph, nodes, list(zip(owner_ids, level[subgraph]))):
                group, provider = make_group(graph, members), owners[members[0].index]
                node = fused_node(members, group.inputs, group.outputs)
                indices = tuple(member.index for member in members)
                self.take(
                    Step(node, indices, provider.name, "a compiled group", None, provider, group)
                )

        def order(step: Step) -> tuple[int, ...]:
            subgraph, last = step.node.subgraph, step.members[-1]
            return subgraph, level[subgraph][last] if subgraph in level else 0, last

        return order

    def finish(self) -> Plan:
        self.plan.steps.sort(key=self.group())
        for node in self.free_custom_nodes():
            from .engine_providers import engine_has

            if engine_has(node):
                self.take(Step(node, (node.index,), ENGINE, "LiteRT has this op built in"))
            else:
                self.plan.missing.append((node, self.hints.get(node, "")))
        pooling = [s for s in self.plan.steps if s.node.op in POOLING and s.node.custom]
        if len({step.bridged for step in pooling}) > 1:
            self.problem(
                "kernel-unfit",
                pooling[0].node,
                "XNNPACK numbers pooling indices in its own way",
                f"Have {' and '.join(POOLING)} both run by it, or neither.",
            )
        return self.plan


def _origin(kernel: Kernel, shelf: Shelf) -> str:
    if shelf.supplier == LIBRARY:
        return "nnpkg's op library has it, and nothing ahead of that does"
    if file := kernel._file:
        return f"{file.name} offers it"
    return "the app registered it"


def make_plan(
    model: Model, suppliers: Sequence[Shelf | Provider], subgraphs: Collection[int] | None = None
) -> Plan:
    """Offers the nodes to each supplier in turn. What nobody takes is the engine's."""
    planner = _Planner(model, subgraphs)
    for supplier in suppliers:
        if isinstance(supplier, Shelf):
            planner.offer_shelf(supplier)
        else:
            planner.offer_provider(supplier)
    return planner.finish()
