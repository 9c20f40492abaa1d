"""Running a package."""

from __future__ import annotations

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from ..spec.config import MAX_THREADS
from ..spec.declaration import Declaration
from ..spec.errors import Error, InputError, KernelError
from ..spec.kernel_file import check_entry
from ..spec.manifest import Port
from ..spec.model import Signature
from ..spec.package import StrPath, open_package
from ..spec.subgraph_calls import entry_points, reachable
from ..spec.target import BUILD_TYPES, Target
from ..spec.tensor import Array, Shape, TensorSpec
from ..spec.wiring import across_edge
from .at_exit import call_last
from .bridge import Observer, function_address, leak
from .entry import Shortcut
from .interface import (
    Interface,
    checked_inputs,
    checked_shapes,
    deliver,
    in_order,
    interface_of,
    main_signature,
    package_interface,
)
from .kernel import CustomKernelRegistrationInfo, Kernel
from .plan import Plan
from .registry import Registry
from .stage import Stage
from .suppliers import Suppliers
from .trust import Trust, check_trust_argument

if TYPE_CHECKING:
    from .provider import Provider

DEFAULT_THREADS = 1
_T = TypeVar("_T")
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _busy(_: object) -> NoReturn:
    """A Session's shortcut while it is at work. Only its own kernels can get to call it."""
    raise Error("A kernel cannot use the Session that is running it. Open another.")


class Session:
    """A package directory, a zip or a bare model, ready to run. Threads may share one.

    `ops` holds the app's kernels. `trust` allows the package's own code: True, or the
    digest that `nnpkg inspect` prints. `providers` are names or Provider objects, by
    priority; with `fallback`, one that fails is dropped with a warning. `model` picks
    one of several models, and `build_type` the libraries to prefer. `any_shape` lets
    an input differ from the model in its fixed dimensions too.
    """

    _stages: Sequence[Stage] = ()

    def __init__(
        self,
        path: StrPath,
        *,
        ops: Registry | None = None,
        trust: Trust = False,
        threads: int | None = None,
        providers: Sequence[Provider | str] | None = None,
        fallback: bool = False,
        model: int | str | None = None,
        build_type: str = "release",
        any_shape: bool = False,
    ) -> None:
        check_trust_argument(trust)
        if threads is not None and threads not in range(1, MAX_THREADS + 1):
            raise Error(f"threads is {threads!r}. Give a whole number from 1 to {MAX_THREADS}.")
        if build_type not in BUILD_TYPES:
            raise Error(f"build_type is {build_type!r}. Give {' or '.join(BUILD_TYPES)}.")
        if ops is not None and not isinstance(ops, Registry):
            raise KernelError(f"ops is a {type(ops).__name__}. Give an nnpkg.Registry.")
        self._package = package = open_package(path)
        self._path = os.path.abspath(path)
        self._ops, self._infos, self._trust = ops, Registry(), trust
        self._wanted = [providers] if isinstance(providers, str) else list(providers or ())
        self._options = {
            "threads": threads,
            "fallback": fallback,
            "model": model,
            "build_type": build_type,
            "any_shape": any_shape,
        }
        self._any_shape = bool(any_shape)
        self._threads = int(threads or package.config.threads or DEFAULT_THREADS)
        self._positions = package.choose(model)
        self._wiring = package.manifest.wiring if model is None else None
        self._model = package.models[self._positions[0]]
        self._main = main_signature(self._model)
        self._interface = package_interface(package, None if self._wiring else self._positions[0])
        self._signatures = {} if self._wiring else self._model.signatures
        self._interfaces = {
            key: interface_of(self._model, s) for key, s in self._signatures.items()
        }

        self._lock, self._closed = threading.RLock(), False
        self._providers: list[Provider | str] = list(self._wanted)
        self._plans: list[Plan] = []
        self._refusals: dict[int | None, Error] = {}  # By entry point, and for all of them.
        self._shortcut: Shortcut | None = None
        self._next_shortcut: Shortcut | None = None
        self._observers: dict[int, Observer] = {}  # By position among the stages.
        _sessions.add(self)

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self._interface.inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return self._interface.outputs

    @property
    def signatures(self) -> dict[str, Interface]:
        """Each signature's `inputs` and `outputs`, under the names that it gives them."""
        return dict(self._interfaces)

    def register_custom_op_info(self, id: str, info: CustomKernelRegistrationInfo) -> None:
        """Registers an nnfw-style kernel. Call it before `prepare()`."""
        function = getattr(info, "eval_function", None)
        address = function_address(function)
        if not (isinstance(id, str) and id) or not callable(function) or address == 0:
            raise KernelError(
                f"Cannot register {id!r}. Give an op id and a CustomKernelRegistrationInfo "
                "with a function, or a C function pointer that is not NULL."
            )
        if address:
            check_entry(id, getattr(function, "__name__", ""), self._path)
        kernel = Kernel(Declaration(id), "pointer" if address else "nnfw", function)
        kernel._shape = getattr(info, "shape_function", None)

        def register() -> None:
            if self._plans:
                raise KernelError(f"It is too late to register {id}: do it before prepare().")
            Registry()._add([*(self._ops or ()), kernel])
            self._infos._add([kernel])

        self._exclusively(register)

    def prepare(
        self, shapes: Mapping[str, Sequence[int]] | None = None, signature: str | None = None
    ) -> None:
        """Resolves the ops, loads their kernels and allocates. The first run does so otherwise.

        `shapes` gives inputs' shapes by name. With `signature`, only that one is prepared.
        """
        self._exclusively(self._prepare, shapes, signature)

    def run(
        self,
        inputs: Sequence[Any] | Mapping[str, Any],
        signature: str | None = None,
        out: Sequence[Array] | Mapping[str, Array] | None = None,
    ) -> list[Array]:
        """Takes a list in model order or a dict by name, and returns the outputs in order.

        The caller owns the results. With `out`, they are copied into those arrays.
        """
        # `with` and keyword-only arguments would be a tenth of a small model's run.
        try:
            self._lock.acquire()
            shortcut = self._shortcut
            if shortcut is not None and signature is None and out is None:
                try:
                    self._shortcut = _busy
                    results = shortcut(inputs)
                    self._shortcut = shortcut
                except BaseException:
                    self._shortcut = shortcut if shortcut is _busy else None
                    raise
                if results is not None:
                    return results
            return self._exclusively(self._run, inputs, signature, out)
        finally:
            try:  # noqa: SIM105
                self._lock.release()
            except RuntimeError:
                pass  # Ctrl-C came while it waited for the lock.

    def reset(self) -> None:
        """Returns kernels' state and the model's variables to how they were at the start."""

        def reset() -> None:
            for stage in self._stages:
                stage.reset()

        self._exclusively(reset)

    def close(self) -> None:
        """Frees the engine, after any run on another thread. It may be called again."""
        with self._lock:
            if self._shortcut is _busy:
                _busy(None)
            self._closed, self._shortcut = True, None
            self._unload()
            self._plans, self._providers = [], []
            for name in ("_package", "_model"):
                self.__dict__.pop(name, None)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._unload()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the recipe, and no state: the copy opens the package for itself."""
        options = {
            **self._options,
            "ops": self._ops,
            "trust": self._trust,
            "providers": self._wanted,
        }
        for kernel in self._infos:
            if kernel._style == "pointer":
                raise KernelError(f"The C pointer for {kernel.id} cannot be pickled. Use ops.load.")
        return _reopen, (self._path, options, self._infos)

    def _exclusively(self, action: Callable[..., _T], *arguments: Any) -> _T:
        with self._lock:
            if self._closed:
                raise Error("This Session is closed. Open another.")
            if self._shortcut is _busy:
                _busy(None)
            try:
                self._shortcut, self._next_shortcut = _busy, None
                while True:
                    try:
                        return action(*arguments)
                    except KernelError as error:
                        if not self._fall_back(error):
                            raise
            finally:
                self._shortcut, self._next_shortcut = self._next_shortcut, None

    def _fall_back(self, error: KernelError) -> bool:
        failed = getattr(error, "provider", None)
        if not self._options["fallback"] or failed not in self._providers:
            return False
        warnings.warn(f"{error} Going on without that provider.", RuntimeWarning, stacklevel=4)
        self._providers.remove(failed)
        self._unload()
        self._plans = []
        return True

    def _unload(self) -> None:
        stages, self._stages = self._stages, ()
        for stage in stages:
            stage.close()

    def _prepare(self, shapes: Any, key: str | None, only: bool = False) -> list[Shape] | None:
        """Returns the inputs' shapes, if some were found that the model takes."""
        signature, interface = self._find_signature(key)
        aliases = self._aliases() if key is None else {}
        given = checked_shapes(
            {} if shapes is None else shapes, interface.inputs, aliases, self._any_shape
        )
        only = only or key is not None
        first_time = not self._plans
        self._load(signature.subgraph if only else None)
        try:
            if self._wiring:
                return self._prepare_wired(given)
            for other in () if only else self._signatures.values():
                if other.subgraph:
                    self._stages[0].entry(other).prepare_somehow({})
            return self._stages[0].entry(signature).prepare_somehow(given)
        except BaseException:
            if first_time:  # The app may register other kernels, and try again.
                self._unload()
                self._plans = []
            raise

    def _prepare_wired(self, given: Mapping[int, Shape]) -> list[Shape] | None:
        assert self._wiring
        known = {self._wiring.inputs[at]: shape for at, shape in given.items()}
        for position, stage in zip(self._positions, self._stages):
            entry = stage.entry(main_signature(stage.plan.model))
            own = {port.position: shape for port, shape in known.items() if port.model == position}
            shapes = entry.prepare_somehow(own)
            known.update((Port(position, 0, at), shape) for at, shape in enumerate(shapes or ()))
            # A size that was only guessed must not be forced on the next model.
            results = entry.output_shapes() if given else None
            for source, sink in self._wiring.edges:
                if results and source.model == position:
                    known[sink] = results[source.position]
        found = [known[port] for port in self._wiring.inputs if port in known]
        return found if len(found) == len(self._wiring.inputs) else None

    def _load(self, subgraph: int | None) -> None:
        """Loads the kernels, or raises why that entry point cannot run. None asks for all."""
        if not self._stages or any(stage.spoiled for stage in self._stages):
            self._unload()
            if self._plans:
                self._start(self._plans)
            else:
                self._load_what_can_run(subgraph)
        if subgraph in self._refusals:
            raise self._refusals[subgraph].with_traceback(None)

    def _load_what_can_run(self, wanted: int | None) -> None:
        """A signature that lacks a kernel, or trust for one, does not stop the others."""
        entries = [0] if self._wiring else entry_points(self._model)
        refusals: dict[int | None, Error] = {}

        def loads(subgraph: int | None) -> bool:
            self._unload()
            try:
                self._start(self._plan(entries if subgraph is None else [subgraph]))
            except Error as error:
                if subgraph == wanted or len(entries) == 1 or hasattr(error, "provider"):
                    raise
                refusals[subgraph] = error
            return subgraph not in refusals

        try:
            if not loads(None):
                usable = [subgraph for subgraph in entries if loads(subgraph)]
                self._unload()
                self._start(self._plan(usable))
        except BaseException:
            self._plans = []
            raise
        self._refusals = refusals
        used = {id(step.provider) for plan in self._plans for step in plan.steps}
        for provider in self._providers:
            if id(provider) not in used and not isinstance(provider, str):
                message = f"The provider '{provider.name}' takes no node of {self._package.path}."
                warnings.warn(message, RuntimeWarning, stacklevel=6)

    def _start(self, plans: list[Plan]) -> None:
        try:
            for at, plan in enumerate(plans):
                self._stages = [*self._stages, Stage(plan, self._threads, self._observers.get(at))]
        except BaseException:
            self._unload()
            raise
        self._plans = plans

    def _plan(self, entries: Collection[int] = (0,)) -> list[Plan]:
        app = Registry()
        app._add([*(self._ops or ()), *self._infos])
        providers: list[Provider] = []
        for at, wanted in enumerate(self._providers):
            from .provider import make_provider

            providers.append(make_provider(wanted))
            self._providers[at] = providers[-1]
        build_type = str(self._options["build_type"])
        suppliers = Suppliers(self._package, Target.host(), build_type, list(app), providers)
        models = self._package.models
        subgraphs = {at: reachable(models[at], entries) for at in self._positions}
        return suppliers.runnable_plans(subgraphs, self._trust)

    def _aliases(self) -> dict[str, int]:
        """The positions of the first subgraph's inputs, by the names in its signatures."""
        positions = {index: at for at, (_, index) in enumerate(self._main.inputs)}
        first = (found for found in self._signatures.values() if found.subgraph == 0)
        return {name: positions[index] for found in first for name, index in found.inputs}

    def _find_signature(self, key: str | None) -> tuple[Signature, Interface]:
        if key is None:
            return self._main, self._interface
        if key not in self._signatures:
            known = ", ".join(map(repr, self._signatures)) or "none"
            raise InputError(f"There is no signature {key!r}. The model has: {known}.")
        return self._signatures[key], self._interfaces[key]

    def _run(self, given: Any, key: str | None, out: Any) -> list[Array]:
        signature, interface = self._find_signature(key)
        aliases = self._aliases() if key is None and isinstance(given, Mapping) else {}
        self._load(signature.subgraph)
        ordered = in_order(given, interface.inputs, "input", aliases)
        inputs = checked_inputs(ordered, interface.inputs, self._any_shape)
        if out is not None:
            out = list(in_order(out, interface.outputs, "output", {}))
        if self._wiring:
            results = self._run_wired(inputs, out is None)
        else:
            entry = self._stages[0].entry(signature)
            results = entry.run(inputs, out)
            # The shortcut has no way to fall back.
            if key is None and not (self._providers and self._options["fallback"]):
                self._next_shortcut = entry.shortcut
        return results if out is None else deliver(results, out)

    def _run_wired(self, inputs: list[Array], copy: bool) -> list[Array]:
        assert self._wiring
        given, made = dict(zip(self._wiring.inputs, inputs)), dict[Port, Array]()
        sources = {sink: source for source, sink in self._wiring.edges}

        def fed(source: Port, sink: TensorSpec) -> Array:
            spec = self._package.models[source.model].outputs()[source.position]
            return across_edge(made[source], spec, sink)

        for position, stage in zip(self._positions, self._stages):
            model = stage.plan.model
            ports = [Port(position, 0, at) for at in range(len(model.inputs()))]
            arrays = [
                given[port] if port in given else fed(sources[port], spec)
                for port, spec in zip(ports, model.inputs())
            ]
            entry = stage.entry(main_signature(model))
            results = entry.run(checked_inputs(arrays, model.inputs(), self._any_shape), [])
            made.update((Port(position, 0, at), array) for at, array in enumerate(results))
        return [made[port].copy() if copy else made[port] for port in self._wiring.outputs]

    def _after_fork(self) -> None:
        """The child has none of the parent's other threads: neither workers nor a lock's owner."""
        free = self._lock.acquire(blocking=False)
        if free and self._shortcut is _busy:  # One of its own kernels forked.
            self._lock.release()
            return
        self._lock = threading.RLock()
        if not free or self._threads > 1 or self._providers:
            leak(dict(vars(self)))  # Its teardown would wait for those threads.
            self._stages, self._shortcut, self._plans = (), None, []
            self._providers = list(self._wanted)


def _reopen(path: str, options: dict[str, Any], infos: Registry) -> Session:
    session = Session(path, **options)
    session._infos = infos
    return session


def _after_fork() -> None:
    for session in list(_sessions):
        session._after_fork()


def _before_exit() -> None:
    """Python ends a daemon thread abruptly, which the engine's frames do not survive."""
    if any(thread.daemon for thread in threading.enumerate()):
        for session in list(_sessions):
            if session._lock.acquire(timeout=10):
                leak(session)  # Other threads now wait for the lock for good.


os.register_at_fork(after_in_child=_after_fork)
call_last(_before_exit)
