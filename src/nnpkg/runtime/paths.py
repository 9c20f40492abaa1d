"""Where the files that ship with nnpkg are."""

from __future__ import annotations

import os
import sys

_RUNTIME = os.path.dirname(__file__)
GUARD_SOURCE = os.path.join(_RUNTIME, "native", "guard.cc")
PYTHON_OPS = os.path.join(os.path.dirname(_RUNTIME), "ops")


def get_include() -> str:
    """The folder with nnpkg_kernel.h, nnpkg_options.h and the nnfw headers."""
    return os.path.join(_RUNTIME, "include")


def native_folder() -> str:
    # The variable lets the tests use a build with sanitizers. An editable install keeps
    # the compiled files apart from the sources.
    roots = [*sys.modules["nnpkg"].__path__, *(os.path.join(entry, "nnpkg") for entry in sys.path)]
    folders = [os.path.join(root, "_native") for root in roots]
    return os.environ.get("_NNPKG_NATIVE") or next(filter(os.path.isdir, folders), folders[0])
