"""The rules for running a package's own code, and for letting a model read or write files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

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


def require_trust(
    package: Package, files: Iterable[KernelFile], file_ops: Sequence[str], trust: Trust
) -> None:
    """`files` is the package's code that would run, and `file_ops` the ops that reach the disk."""
    needs = []
    if names := ", ".join(sorted({file.name for file in files})):
        needs.append(
            f"{package.path} needs its own code, which would run with your rights: {names}."
        )
    if file_ops:
        ops = ", ".join(file_ops)
        needs.append(f"{package.path} reads or writes files, which its model may choose: {ops}.")
    if not needs or trust is True:
        return
    # The digest of the code says nothing about paths. The other one covers the code too.
    digest = package.files_digest if file_ops else package.trust_digest
    if trust and (trust.lower() == digest or trust.lower() == package.files_digest):
        return
    pinned = "The model or its code" if file_ops else "That code"
    raise TrustError(
        *needs,
        *([f"{pinned} is not what you pinned ({trust})."] if trust else []),
        f"Its digest is {digest}.",
        "If you trust it, pass --trust (trust=True), or pin that digest with --trust-digest "
        '(trust="sha256:...").',
    )
