"""Arm boards under qemu-user, each with nothing but its C and C++ libraries."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import nnpkg
from nnpkg.runtime.loading.library_checks import RUNTIME_LIBRARY

from helpers import STRICT, need_module, need_tool, sh, write

HERE = Path(__file__).parent
# LiteRT reads the processor's features here, and qemu would show it this machine's file.
CORTEX_A53 = """\
processor\t: {}
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd03
CPU revision\t: 4

"""


class Board(NamedTuple):
    target: str
    triple: str
    runner: tuple[str, ...]
    engine: Path | None = None

    @property
    def options(self):
        """For `nnpkg test`."""
        engine = ["--engine", self.engine] if self.engine else []
        return ["--target", self.target, "--runner", shlex.join(self.runner), *engine]

    def deploy(self, package, **options):
        options |= {"target": self.target, "engine": self.engine, "force": True}
        return nnpkg.deploy(package, "deployed", **options).resolve()

    def call(self, *command, status=0):
        return sh(*self.runner, *command, env={}, status=status)

    def command(self, folder, inputs):
        for at, array in enumerate(inputs):
            np.save(f"in{at}.npy", array)
        return [folder / "run", "-o", "out", "-i", *(f"in{at}.npy" for at in range(len(inputs)))]

    def run(self, folder, inputs):
        count = len(self.call(*self.command(folder, inputs)).stdout.splitlines())
        return [np.load(f"out/{at}.npy") for at in range(count)]

    def build_app(self, source, folder):
        """With GCC, against the headers and the library of a deployed folder."""
        compiler = need_tool(f"{self.triple}-{'gcc' if source.endswith('.c') else 'g++'}")
        libraries = [f"-L{folder}/lib", "-lnnpkg", f"-Wl,-rpath,{folder}/lib"]
        sh(compiler, "-O2", *STRICT, f"-I{folder}/include", HERE / source, *libraries, "-o", "app")
        return Path("app").resolve()


def armhf_root():
    """Debian's packages of TFLite for armv7l, unpacked."""
    folder = os.environ.get("NNPKG_ARMHF_ROOT")
    return (
        Path(folder) if folder else pytest.skip("NNPKG_ARMHF_ROOT is not set: `make test-boards`")
    )


def _runner(emulator, processor, libraries, root):
    need_module("ziglang")
    (root / "lib").mkdir()
    for path in libraries.iterdir():
        if RUNTIME_LIBRARY.fullmatch(path.name):
            (root / "lib" / path.name).symlink_to(path)
    return need_tool(emulator), "-cpu", processor, "-L", str(root)


def write_cpuinfo(root):
    write(root / "proc/cpuinfo", "".join(map(CORTEX_A53.format, range(os.cpu_count()))))


def aarch64(root):
    triple = "aarch64-linux-gnu"
    loader = sh(need_tool(f"{triple}-g++"), "-print-file-name=ld-linux-aarch64.so.1").stdout.strip()
    write_cpuinfo(root)
    runner = _runner("qemu-aarch64", "cortex-a53", Path(loader).resolve().parent, root)
    return Board("aarch64-linux", triple, runner)


def armv7l(root):
    triple = "arm-linux-gnueabihf"
    libraries = armhf_root() / "usr/lib" / triple
    # Debian's armhf does not promise NEON.
    runner = _runner("qemu-arm", "cortex-a9,neon=off", libraries, root)
    return Board("armv7l-linux", triple, runner, libraries / "libtensorflow-lite.so")
