"""Loads the extension module, and puts it in this module's place. See extension.pyi."""

import os
import sys
from importlib.util import module_from_spec, spec_from_file_location

from ...spec.errors import Error
from ..paths import PACKAGE, native_folder


def _source_digest(folder):
    """As CMakeLists.txt computes it."""
    import hashlib

    digests = ""
    for part in ("core", "python"):
        for name in sorted(os.listdir(os.path.join(folder, part))):
            if name.endswith((".cc", ".h")) and not name.startswith("."):
                with open(os.path.join(folder, part, name), "rb") as file:
                    digests += hashlib.sha256(file.read()).hexdigest()
    return hashlib.sha256(digests.encode()).hexdigest()


def _load():
    clone = os.path.dirname(PACKAGE)
    in_clone = os.path.exists(os.path.join(clone, "native", "core", "core.h"))
    remedy = f"Run `pip install .` in {clone}" if in_clone else "Install nnpkg again"
    try:
        spec = spec_from_file_location(__name__, os.path.join(native_folder(), "extension.abi3.so"))
        spec.loader.exec_module(module := module_from_spec(spec))
    except ImportError as error:
        raise Error(f"nnpkg's compiled part cannot be loaded: {error}. {remedy}.") from None
    if in_clone and _source_digest(os.path.join(clone, "native")) != module.SOURCE_DIGEST:
        raise Error(
            f"Python takes nnpkg from {clone}, but {native_folder()} was compiled from other "
            f"sources. {remedy}, or start Python in another folder."
        )
    return module


sys.modules[__name__] = _load()
