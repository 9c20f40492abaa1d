"""Puts the suppliers of kernels in their order, and plans a package with them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from ..spec.errors import Finding, KernelError, PackageError, UnresolvedOpError, errors_in
from ..spec.kernel_file import KernelFile
from ..spec.package import Package, collecting
from ..spec.target import Target
from .kernel import Kernel
from .loader import kernels_of, python_kernels, resolve
from .op_library import native_library, python_library
from .plan import APP, LIBRARY, PACKAGE, Plan, Shelf, make_plan
from .trust import Trust, require_trust

if TYPE_CHECKING:
    from .provider import Provider


class Suppliers:
    """Reads what the package offers for a target, without running any of it."""

    def __init__(
        self,
        package: Package,
        target: Target,
        build_type: str = "release",
        app: Sequence[Kernel] = (),
        providers: Sequence[Provider] = (),
    ) -> None:
        self._package, self._target = package, target
        self._app, self._providers = [resolve(kernel) for kernel in app], providers
        self.unreadable: list[Finding] = []
        self._offers: dict[KernelFile, list[Kernel]] = {}
        for file in package.code_for(target, build_type):
            with collecting(self.unreadable):
                self._offers[file] = kernels_of(file, file.declarations)

    def plan(self, position: int, subgraphs: Collection[int] | None = None) -> Plan:
        packaged = [kernel for kernels in self._offers.values() for kernel in kernels]
        return make_plan(
            self._package.models[position],
            [
                Shelf(APP, lambda: self._app),
                *self._providers,
                Shelf(PACKAGE, lambda: packaged),
                Shelf(LIBRARY, native_library),
                Shelf(LIBRARY, python_library),
            ],
            subgraphs,
        )

    def files_used(self, plans: Sequence[Plan]) -> list[KernelFile]:
        used = {step.kernel for plan in plans for step in plan.steps if step.supplier == PACKAGE}
        return [file for file, kernels in self._offers.items() if used.intersection(kernels)]

    def check(self, plans: Sequence[Plan]) -> None:
        if any(plan.missing for plan in plans):
            from .unresolved import unresolved

            if errors := errors_in(self.unreadable):
                raise PackageError(*errors)  # The kernel is likely in there.
            raise UnresolvedOpError(*unresolved(self._package, plans, self._target))
        if problems := [problem for plan in plans for problem in plan.problems]:
            raise KernelError(*problems[:20])

    def runnable_plans(self, wanted: Mapping[int, Collection[int]], trust: Trust) -> list[Plan]:
        """Plans with nothing missing, whose Python files have been imported.

        `wanted` has the subgraphs to plan, by the model's position.
        """
        imported: set[KernelFile] = set()
        while True:
            plans = [self.plan(position, subgraphs) for position, subgraphs in wanted.items()]
            self.check(plans)
            used = self.files_used(plans)
            require_trust(self._package, used, trust)
            pending = [file for file in used if file.is_python and file not in imported]
            if not pending:
                return plans
            # Only now do their conditions exist, and those may change the plan.
            for file in pending:
                declared = {offer.id for offer in file.declarations}
                self._offers[file] = [
                    kernel
                    for kernel in python_kernels(file)
                    if declared & {kernel.id, kernel._declaration.name}
                ]
                imported.add(file)
