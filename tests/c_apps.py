"""Building C programs on libnnpkg, and its long-run check."""

import os
import shlex
import warnings

import nnpkg
from nnpkg.tools.c_flags import settings
from nnpkg.tools.deploy.engine import installed_engine

from builder import chain
from helpers import NATIVE, STRICT, sh, write

IS_SANITIZED = "_NNPKG_NATIVE" in os.environ


def build_app(source, *more, name="app"):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A build with sanitizers lies far from LiteRT.
        flags = settings()
    sanitizers = shlex.split("-fsanitize=address,undefined" * IS_SANITIZED)
    sh(
        "cc",
        "-O2",
        *STRICT,
        *sanitizers,
        source,
        *flags["cflags"],
        *flags["libs"],
        *more,
        "-o",
        name,
    )
    return os.path.abspath(name)


def soak(runs, cycles):
    """For the runs and for the cycles: memory in KiB, threads and descriptors, before and after."""
    model = chain("FailIfNegative", "Positive", "AddOne", "NEG", shape=(-1,)).save()
    config = write("threads.cfg", "NUM_THREADS=2")
    package = nnpkg.pack(model, "soak", ops=[NATIVE / "kernels.c"], shared=True, config=config)
    # With no Python in the process, the sanitizers can look for leaks too.
    environment = {"NNPKG_ENGINE": str(installed_engine())} if IS_SANITIZED else {}
    done = sh(build_app(NATIVE / "soak_c_api.c"), package, runs, cycles, env=environment)
    rows = [list(map(int, line.split())) for line in done.stdout.splitlines()]
    return rows[:2], rows[2:]
