"""Running several models whose outputs feed each other's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...spec.interface import main_signature
from ...spec.manifest import Port, Wiring
from ...spec.model import Model
from ...spec.tensor import Array, Shape, TensorSpec
from ...spec.wiring import across_edge
from ..engine.failures import check_out
from ..engine.loaded_model import LoadedModel
from .arguments import checked_inputs


class Pipeline:
    """The loaded models that its methods take follow `positions`, the order in which they run."""

    def __init__(
        self, wiring: Wiring, models: Sequence[Model], positions: Sequence[int], any_shape: bool
    ) -> None:
        self._wiring, self._positions, self._any_shape = wiring, positions, any_shape
        self._signatures = {at: main_signature(models[at]) for at in positions}
        self._inputs = {at: models[at].inputs() for at in positions}
        self._feeders: dict[Port, tuple[Port, TensorSpec]] = {
            sink: (source, models[source.model].outputs()[source.position])
            for source, sink in wiring.edges
        }

    def prepare(
        self, loaded: Sequence[LoadedModel], given: Mapping[int, Shape]
    ) -> Sequence[Shape] | None:
        known = {self._wiring.inputs[at]: shape for at, shape in given.items()}
        for position, model in zip(self._positions, loaded):
            runner = model.runner(self._signatures[position])
            own = {port.position: shape for port, shape in known.items() if port.model == position}
            shapes = runner.prepare(own)
            known.update((Port(position, 0, at), shape) for at, shape in enumerate(shapes or ()))
            # A size that was only guessed must not be forced on the next model.
            results = runner.output_shapes() if given else None
            for source, sink in self._wiring.edges:
                if results and source.model == position:
                    known[sink] = results[source.position]
        found = [known[port] for port in self._wiring.inputs if port in known]
        return found if len(found) == len(self._wiring.inputs) else None

    def run(
        self, loaded: Sequence[LoadedModel], inputs: list[Array], out: list[Array] | None
    ) -> list[Array]:
        given, made = dict(zip(self._wiring.inputs, inputs)), dict[Port, Array]()

        def value(port: Port, spec: TensorSpec) -> Array:
            if port in given:
                return given[port]
            source, source_spec = self._feeders[port]
            return across_edge(made[source], source_spec, spec)

        for position, model in zip(self._positions, loaded):
            runner, specs = model.runner(self._signatures[position]), self._inputs[position]
            arrays = [value(Port(position, 0, at), spec) for at, spec in enumerate(specs)]
            results = runner.native.run(arrays, None)
            if results is None:
                results = runner.run(checked_inputs(arrays, specs, self._any_shape))
            made.update((Port(position, 0, at), array) for at, array in enumerate(results))
        ports = self._wiring.outputs
        results = [made[p].copy() if p in ports[:at] else made[p] for at, p in enumerate(ports)]
        if out is None:
            return results
        check_out(results, out)
        for result, target in zip(results, out):
            target[...] = result
        return out
