"""Preparing and running one signature of a loaded model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ...spec.tensor import Array, Shape, TensorSpec
from . import extension
from .free_dimensions import prepare_at_some_size


class SignatureRunner:
    """`native` does the work of a run; a Session calls it directly once it exists."""

    def __init__(
        self,
        native: extension.Runner,
        inputs: Sequence[TensorSpec],
        for_empty: Callable[[], SignatureRunner],
    ) -> None:
        """`for_empty` gives the runner for empty inputs, if `native` does not take those."""
        self.native, self._inputs, self._for_empty = native, inputs, for_empty

    def prepare(self, given: Mapping[int, Shape]) -> Sequence[Shape] | None:
        """Allocates for the shapes `given` by position, and guesses the other free sizes.

        Returns the inputs' shapes, or None if no guess suited the model.
        """
        if not given and (present := self.native.shapes()[0]) is not None:
            return present
        free = (spec for at, spec in enumerate(self._inputs) if at not in given)
        guessed = any(-1 in spec.shape_signature for spec in free)
        return prepare_at_some_size(lambda s: self.native.prepare(s, guessed), self._inputs, given)

    def output_shapes(self) -> Sequence[Shape] | None:
        """After `prepare`. None if only a run can tell."""
        return self.native.shapes()[1]

    def run(self, inputs: list[Array], out: list[Array] | None = None) -> list[Array]:
        """Takes arrays that have been checked against the signature."""
        results = self.native.run(inputs, out)
        return self._for_empty().run(inputs, out) if results is None else results
