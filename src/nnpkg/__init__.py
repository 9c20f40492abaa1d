"""Pack, validate and run TFLite models together with their custom ops.

The names here, and those in `nnpkg.providers` and `nnpkg.testing`, are the public
interface. Everything else is internal.
"""

from typing import TYPE_CHECKING, Any

from .runtime.delegate import delegate
from .runtime.kernel import CustomKernelRegistrationInfo, Kernel
from .runtime.paths import get_include
from .runtime.registry import Registry
from .runtime.session import Session
from .spec.errors import (
    Error,
    InputError,
    KernelError,
    PackageError,
    TrustError,
    UnresolvedOpError,
)
from .spec.model import Node
from .spec.tensor import Quantization, TensorSpec

if TYPE_CHECKING:
    from . import providers, testing
    from .tools.pack import pack
    from .tools.validate import validate

__version__ = "0.1.0"
__all__ = [
    "CustomKernelRegistrationInfo",
    "Error",
    "InputError",
    "Kernel",
    "KernelError",
    "Node",
    "PackageError",
    "Quantization",
    "Registry",
    "Session",
    "TensorSpec",
    "TrustError",
    "UnresolvedOpError",
    "delegate",
    "get_include",
    "pack",
    "providers",
    "testing",
    "validate",
]

# Tracebacks and pickles then name the public place.
for _public in (Error, InputError, KernelError, PackageError, TrustError, UnresolvedOpError):
    _public.__module__ = __name__


def __getattr__(name: str) -> Any:
    """An app that only runs models does not pay for importing the tools."""
    from importlib import import_module

    if name in ("pack", "validate"):
        return getattr(import_module(f"nnpkg.tools.{name}"), name)
    if name in ("providers", "testing"):
        return import_module(f"nnpkg.{name}")
    raise AttributeError(f"module 'nnpkg' has no attribute {name!r}")
