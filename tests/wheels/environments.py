"""The wheels that `make wheels` built, and clean environments that have only one of them."""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from boards.emulation import write_cpuinfo
from helpers import ROOT, need_tool, sh

ARCHES = ("x86_64", "aarch64")
_ARM_LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")
_ARM_PYTHON = "3.11"
_PIP = (sys.executable, "-m", "pip")


def wheel(arch):
    found = list((ROOT / "dist").glob(f"*_{arch}.whl")) or pytest.skip("run `make wheels` first")
    (path,) = found
    return path


@dataclass(frozen=True)
class Environment:
    interpreter: tuple
    compiler: str
    install: tuple  # pip's command.
    emulator: tuple = ()  # For other programs than Python.

    def add(self, *requirements):
        sh(*self.install, "--quiet", "--no-compile", "--only-binary=:all:", *requirements)
        return self

    def run(self, *command):
        return sh(*self.emulator, *command, env={}).stdout

    def python(self, *arguments, **variables):
        """With no other variables, so that neither a compiler nor this checkout is found."""
        variables = {"PATH": "/nonexistent", "HOME": os.getcwd(), **variables}
        return sh(*self.interpreter, *arguments, env=variables).stdout

    def nnpkg(self, *arguments, **variables):
        return self.python("-m", "nnpkg", *arguments, **variables)


def for_x86_64(folder):
    path, interpreter = wheel("x86_64"), folder / "bin/python"
    sh(sys.executable, "-m", "venv", "--without-pip", folder)
    install = (*_PIP, "--python", interpreter, "install")
    return Environment((interpreter,), "gcc", install).add(path)


def for_aarch64(folder):
    """conda-forge's Python, on Debian's C library."""
    path, qemu = wheel("aarch64"), need_tool("qemu-aarch64")
    if not (_ARM_LIBRARIES / "libstdc++.so.6").exists():
        pytest.skip("libstdc++6-arm64-cross is not installed")
    root, prefix = folder / "root", folder / "python"
    write_cpuinfo(root)
    (root / "lib").symlink_to(_ARM_LIBRARIES)
    source = ("--override-channels", "--channel=conda-forge", "--platform=linux-aarch64")
    create = (need_tool("micromamba"), "create", "--yes", "--quiet", "--no-pyc", *source)
    sh(*create, "--prefix", prefix, f"python={_ARM_PYTHON}")
    install = (
        *(*_PIP, "install", f"--target={prefix}/lib/python{_ARM_PYTHON}/site-packages"),
        *(f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "_2_27", "2014")),
        f"--python-version={_ARM_PYTHON}",
    )
    emulator = (qemu, "-cpu", "cortex-a53", "-L", str(root))
    # Python starts itself through sys.executable, which must therefore go through qemu.
    script = prefix / "bin/emulated"
    command = shlex.join([*emulator, "-0", str(script), str(prefix / "bin/python")])
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    return Environment((script,), "aarch64-linux-gnu-gcc", install, emulator).add(path)
