"""nnpkg's kernels for an Interpreter that the user owns."""

from __future__ import annotations

from ...spec.errors import refusal
from ...spec.package import StrPath, open_package
from ...spec.subgraph_calls import entry_points, reachable
from ...spec.target import Target
from ..engine.delegate import PlanDelegate
from ..engine.repairs import unsafe_outputs
from ..loading.package_kernels import PackageKernels
from ..loading.registry import Registry, kernels_in
from ..loading.trust import Trust
from ..planning.plan import Plan
from .options import Options


class _Delegate:
    """Each Interpreter asks once for the pointer, and gets kernels with state of their own."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._delegates = plan, list[PlanDelegate]()

    def _get_native_delegate_pointer(self) -> int:
        self._delegates.append(PlanDelegate(self._plan, threads=0))
        return self._delegates[-1].native.pointer()


def delegate(path: StrPath, *, ops: Registry | None = None, trust: Trust = False) -> object:
    """Gives nnpkg's kernels to a stock LiteRT Interpreter.

    A kernel's failure arrives as that Interpreter's RuntimeError, with the op, node and message.

    Args:
        path: The Interpreter's model, or a package whose first model it is.
        ops: The app's own kernels, as for `Session`.
        trust: Allows the package's own code and access to files, as for `Session`.

    Returns:
        An entry for the Interpreter's `experimental_delegates`. Put it first.

    Raises:
        PackageError: The package cannot be read, or a stock Interpreter cannot run it rightly.
        UnresolvedOpError: Some ops have no kernel.
        TrustError: The package's own code or access to files is needed, and is not allowed.
        KernelError: A kernel does not fit its node.

    Example:
        Interpreter(path, experimental_delegates=[nnpkg.delegate(path, ops=ops)])
    """
    Options(ops, trust).check()
    package = open_package(path)
    if package.manifest.wiring:
        message = "it wires several models together, and an Interpreter runs one"
        raise refusal("model-unknown", package.path, message, "Use nnpkg.Session.")
    model = package.models[0]
    for row, _, position in unsafe_outputs(model, always=True):
        message = f"a stock Interpreter gets output {position} of {model.node(row)} wrong"
        raise refusal("engine-refuses", model.place, message, "Use nnpkg.Session.")
    kernels = PackageKernels(package, Target.host(), app=kernels_in(ops))
    (plan,) = kernels.runnable_plans({0: reachable(model, entry_points(model))}, trust)
    return _Delegate(plan)
