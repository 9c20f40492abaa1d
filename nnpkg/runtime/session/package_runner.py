"""What a Session does. The tools use this directly, since they need more than is public."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ...spec.errors import Error, InputError, ProviderError
from ...spec.interface import (
    Interface,
    input_aliases,
    interface_of,
    main_signature,
    package_interface,
)
from ...spec.model import Signature
from ...spec.package import Package, StrPath, open_package
from ...spec.tensor import Array, Shape
from ..engine import extension
from ..kernels.kernel import BaseKernel
from .arguments import checked_inputs, checked_shapes, in_order
from .lifetime import Exclusive
from .model_loader import ModelLoader
from .options import Options

if TYPE_CHECKING:
    from .pipeline import Pipeline

_T = TypeVar("_T")


class _EntryPoint(NamedTuple):
    signature: Signature
    interface: Interface
    aliases: Mapping[str, int]  # Further names of inputs.


class PackageRunner(Exclusive):
    _loader: ModelLoader | None = None  # None once it is closed.

    def __init__(self, path: StrPath, options: Options) -> None:
        options.check()
        package = open_package(path)
        self.options = options
        self._loader = loader = ModelLoader(package, options)
        self.registered = loader.registered
        model = package.models[loader.positions[0]]
        main = main_signature(model)
        self._pipeline: Pipeline | None = None
        self._entry_points: dict[str | None, _EntryPoint] = {}
        if loader.wiring:
            from .pipeline import Pipeline

            any_shape = options.any_shape
            self._pipeline = Pipeline(loader.wiring, package.models, loader.positions, any_shape)
            self._entry_points[None] = _EntryPoint(main, package_interface(package, None), {})
        else:
            for key, signature in [(None, main), *model.signatures.items()]:
                aliases = {} if key is not None else input_aliases(model, main)
                self._entry_points[key] = _EntryPoint(
                    signature, interface_of(model, signature), aliases
                )
        super().__init__()

    @property
    def loader(self) -> ModelLoader:
        if self._loader is None:
            raise Error("This Session is closed. Open another.")
        return self._loader

    @property
    def package(self) -> Package:
        return self.loader.package

    @property
    def signature_keys(self) -> list[str]:
        return [key for key in self._entry_points if key is not None]

    def _entry_point(self, key: str | None) -> _EntryPoint:
        if not isinstance(key, str | None) or key not in self._entry_points:
            known = ", ".join(map(repr, self.signature_keys)) or "none"
            raise InputError(f"There is no signature {key!r}. The model has: {known}.")
        return self._entry_points[key]

    def interface(self, key: str | None = None) -> Interface:
        return self._entry_point(key).interface

    def shapes_by_position(self, shapes: Any, key: str | None = None) -> dict[int, Shape]:
        """Checks the shapes that a caller gives for inputs by name."""
        _, interface, aliases = self._entry_point(key)
        return checked_shapes(shapes, interface.inputs, aliases, self.options.any_shape)

    def _with_fallback(self, action: Callable[[], _T]) -> _T:
        """Runs `action` alone, and again for as long as a provider can be dropped for its error."""

        def attempts() -> _T:
            while True:
                try:
                    return action()
                except ProviderError as error:
                    if not self.loader.fall_back(error):
                        raise

        return self.exclusively(attempts)

    def register(self, kernel: BaseKernel) -> None:
        self.exclusively(lambda: self.loader.register(kernel))

    def load(self, key: str | None = None) -> None:
        """Loads one signature's kernels, and allocates nothing yet."""
        self._with_fallback(lambda: self.loader.load(self._entry_point(key).signature.subgraph))

    def prepare(self, shapes: Any, key: str | None, others: bool) -> Sequence[Shape] | None:
        """Prepares a signature, and perhaps the `others`. Returns its input shapes, if any fit."""
        return self._with_fallback(lambda: self._prepare(shapes, key, others))

    def _prepare(self, shapes: Any, key: str | None, others: bool) -> Sequence[Shape] | None:
        loader, signature = self.loader, self._entry_point(key).signature
        given, is_first = self.shapes_by_position(shapes, key), not loader.plans
        models = loader.load(None if others else signature.subgraph)
        try:
            if self._pipeline:
                return self._pipeline.prepare(models, given)
            for other, _, _ in self._entry_points.values() if others else ():
                if other.subgraph != signature.subgraph:
                    models[0].runner(other).prepare({})
            return models[0].runner(signature).prepare(given)
        except BaseException:
            if is_first:  # The app may register other kernels, and try again.
                loader.forget()
            raise

    def run(self, inputs: Any, key: str | None = None, out: Any = None) -> list[Array]:
        results = self.gate.run(inputs, key, out)
        return self.checked_run(inputs, key, out) if results is None else results

    def checked_run(self, inputs: Any, key: str | None, out: Any) -> list[Array]:
        """For a first run, and for arguments that are wrong or need converting."""
        return self._with_fallback(lambda: self._checked_run(inputs, key, out))

    def _checked_run(self, given: Any, key: str | None, out: Any) -> list[Array]:
        loader, (signature, interface, aliases) = self.loader, self._entry_point(key)
        models = loader.load(signature.subgraph)
        ordered = in_order(given, interface.inputs, "input", aliases)
        inputs = checked_inputs(ordered, interface.inputs, self.options.any_shape)
        if out is not None:
            out = list(in_order(out, interface.outputs, "output", {}))
        if self._pipeline:
            return self._pipeline.run(models, inputs, out)
        runner = models[0].runner(signature)
        if not (self.options.fallback and loader.providers):  # Only Python can fall back.
            self.direct_runners[key] = runner.native
        return runner.run(inputs, out)

    def reset(self) -> None:
        def reset() -> None:
            for model in self.loader.models:
                model.reset()

        self.exclusively(reset)

    def close(self) -> None:
        self.exclusively(self.__del__)

    def __enter__(self) -> PackageRunner:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        loader, self._loader = self._loader, None
        if loader:
            loader.forget()

    def forked(self, was_running: bool) -> None:
        if (old := self._loader) and (was_running or old.threads > 1 or old.providers):
            extension.leak(old)  # Its teardown would wait for threads that are not here.
            self.direct_runners.clear()
            self._loader = ModelLoader(old.package, self.options)
            self._loader.registered, self._loader.observers = old.registered, old.observers
