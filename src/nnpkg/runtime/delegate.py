"""nnpkg's kernels for an Interpreter that the user owns."""

from __future__ import annotations

from ..spec.errors import refusal
from ..spec.package import StrPath, open_package
from ..spec.subgraph_calls import entry_points, reachable
from ..spec.target import Target
from .dispatch import Dispatcher
from .plan import Plan
from .registry import Registry
from .repairs import unsafe_outputs
from .suppliers import Suppliers
from .trust import Trust, check_trust_argument


class _Delegate:
    """Each Interpreter asks once for the pointer, and gets kernels with state of their own."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._dispatchers = plan, list[Dispatcher]()

    def _get_native_delegate_pointer(self) -> int:
        self._dispatchers.append(dispatcher := Dispatcher(self._plan, 0))
        return dispatcher.bridge._get_native_delegate_pointer()


def delegate(path: StrPath, *, ops: Registry | None = None, trust: Trust = False) -> object:
    """An entry for `experimental_delegates` of a stock Interpreter on the same model.

    `path` is that model, or a package whose first model it is. A kernel's failure
    arrives as the Interpreter's RuntimeError, with the op, node and message.
    """
    check_trust_argument(trust)
    package = open_package(path)
    if package.manifest.wiring:
        message = "it wires several models together, and an Interpreter runs one"
        raise refusal("model-unknown", package.path, message, "Use nnpkg.Session.")
    suppliers = Suppliers(package, Target.host(), app=list(ops or ()))
    model = package.models[0]
    for row, _, position in unsafe_outputs(model, always=True):
        message = f"a stock Interpreter gets output {position} of {model.node(row)} wrong"
        raise refusal("engine-refuses", model.place, message, "Use nnpkg.Session.")
    (plan,) = suppliers.runnable_plans({0: reachable(model, entry_points(model))}, trust)
    return _Delegate(plan)
