"""Pack, validate and run TFLite models together with their custom ops.

The names here, and those in `nnpkg.providers` and `nnpkg.testing`, are the public
interface. Everything else is internal.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import providers, testing
    from .runtime.kernels.kernel import Kernel
    from .runtime.kernels.nnfw import CustomKernelRegistrationInfo
    from .runtime.loading.registry import Registry
    from .runtime.paths import get_include
    from .runtime.session.session import Session
    from .runtime.session.stock_interpreter import delegate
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


_HOMES = {
    "runtime.session.stock_interpreter": ["delegate"],
    "runtime.kernels.kernel": ["Kernel"],
    "runtime.kernels.nnfw": ["CustomKernelRegistrationInfo"],
    "runtime.paths": ["get_include"],
    "runtime.loading.registry": ["Registry"],
    "runtime.session.session": ["Session"],
    "spec.errors": [name for name in __all__ if name.endswith("Error")],
    "spec.model": ["Node"],
    "spec.tensor": ["Quantization", "TensorSpec"],
    "tools.pack": ["pack"],
    "tools.validate": ["validate"],
}


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that nobody waits for parts that they do not need."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module 'nnpkg' has no attribute {name!r}")
    home = next((home for home, names in _HOMES.items() if name in names), None)
    module = import_module(f"nnpkg.{home or name}")
    globals()[name] = getattr(module, name) if home else module
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
