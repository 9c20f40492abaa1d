"""Finding sizes at which a model with free dimensions can be prepared.

A file declares 1 for each free dimension, which a pool or a strided convolution may refuse.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from ...spec.errors import Error, ProviderError
from ...spec.tensor import Shape, TensorSpec

_SIZES = (32, 240, 224, 48_000)  # Multiples of all small block sizes, and a length of sound.
# Complaints that name no numbers, and so stay the same even if a size is the cause.
_VAGUE = re.compile("XNNPACK|was not true|overflow", re.IGNORECASE)
_MAX_ELEMENTS = 1 << 24


def _candidates(specs: Sequence[TensorSpec], given: Mapping[int, Shape]) -> Iterator[list[Shape]]:
    def filled(spec: TensorSpec, size: int, with_batch: bool) -> Shape:
        return tuple(
            size if wanted < 0 and (axis or with_batch) else declared
            for axis, (wanted, declared) in enumerate(zip(spec.shape_signature, spec.shape))
        )

    yield (first := [given.get(at, spec.shape) for at, spec in enumerate(specs)])
    seen = [first]
    for with_batch in (False, True):
        for size in _SIZES:
            shapes = [given.get(at, filled(s, size, with_batch)) for at, s in enumerate(specs)]
            if shapes not in seen and max(map(math.prod, shapes)) <= _MAX_ELEMENTS:
                seen.append(shapes)
                yield shapes


def prepare_at_some_size(
    prepare: Callable[[list[Shape]], None], specs: Sequence[TensorSpec], given: Mapping[int, Shape]
) -> list[Shape] | None:
    """Calls `prepare` with the shapes `given` by position and guesses for the others.

    Returns the first shapes that it takes. If it takes none, and its complaint is always the
    same and precise, the sizes are not to blame and that is raised. Otherwise the result is None.
    """
    errors: list[Error] = []
    for shapes in _candidates(specs, given):
        try:
            prepare(shapes)
            return shapes
        except ProviderError:
            raise
        except Error as error:
            errors.append(error)
    if len(errors) == 1 or (len(set(map(str, errors))) == 1 and not _VAGUE.search(str(errors[0]))):
        raise errors[0]
    return None
