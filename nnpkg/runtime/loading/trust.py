"""The rule for running a package's own code."""

from __future__ import annotations

from collections.abc import Iterable

from ...spec.errors import TrustError
from ...spec.kernel_file import KernelFile
from ...spec.package import Package

Trust = bool | str


def check_trust_argument(trust: object) -> None:
    # A string such as "false" must not count as permission.
    if not isinstance(trust, bool) and not (isinstance(trust, str) and trust.startswith("sha256:")):
        raise TrustError(
            f"trust is {trust!r}. Give True, False, or the digest that `nnpkg inspect` prints."
        )


def require_trust(package: Package, files: Iterable[KernelFile], trust: Trust) -> None:
    names = ", ".join(sorted({file.name for file in files}))
    if not names or trust is True or str(trust).lower() == package.trust_digest:
        return
    digest = package.trust_digest
    raise TrustError(
        f"{package.path} needs its own code, which would run with your rights: {names}.",
        *([f"That code is not what you pinned ({trust})."] if trust else []),
        f"Its digest is {digest}.",
        "If you trust it, pass --trust (trust=True), or pin that digest with --trust-digest "
        '(trust="sha256:...").',
    )
