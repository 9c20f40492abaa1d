"""What the wheels' compiled files need from the system, and where they look for it."""

import io
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from wheels.environments import ARCHES, wheel

pytestmark = pytest.mark.parametrize("arch", ARCHES)
NATIVE = "nnpkg/_native/"


def binaries(arch):
    with zipfile.ZipFile(wheel(arch)) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    return {
        name.removeprefix(NATIVE): ELFFile(io.BytesIO(content))
        for name, content in contents.items()
        if content.startswith(b"\x7fELF")
    }


def tags(binary, kind):
    found = binary.get_section_by_name(".dynamic").iter_tags(f"DT_{kind.upper()}")
    return [getattr(tag, kind) for tag in found]


def test_it_asks_for_no_newer_system_than_litert_does(arch):
    assert f"-cp310-abi3-manylinux_2_27_{arch}" in wheel(arch).name


def test_exceptions_are_left_to_the_system_s_libraries(arch):
    for name, binary in binaries(arch).items():
        assert name.startswith("ops/") or name in ("extension.abi3.so", "lib/libnnpkg.so", "run")
        assert {"libstdc++.so.6", "libgcc_s.so.1"} <= set(tags(binary, "needed")), name
        symbols = binary.get_section_by_name(".dynsym")
        for wanted in ("__gxx_personality_v0", "_Unwind_Resume"):
            assert symbols.get_symbol_by_name(wanted)[0]["st_shndx"] == "SHN_UNDEF", name


def test_libraries_are_looked_for_only_beside_their_users(arch):
    found = binaries(arch)
    paths = {name: tags(each, "rpath") + tags(each, "runpath") for name, each in found.items()}
    assert {name: each for name, each in paths.items() if each} == {
        "lib/libnnpkg.so": ["$ORIGIN"],
        "run": ["$ORIGIN/lib"],
    }
    # A RUNPATH would not serve the libraries that the engine needs.
    assert not tags(found["lib/libnnpkg.so"], "runpath")


def test_it_has_what_an_app_and_a_cross_build_need(arch):
    wanted = "lib/cmake/nnpkg/nnpkg-config.cmake lib/pkgconfig/nnpkg.pc sources/capi/tables.inc"
    with zipfile.ZipFile(wheel(arch)) as archive:
        assert {NATIVE + name for name in wanted.split()} <= set(archive.namelist())
        assert archive.getinfo(NATIVE + "run").external_attr >> 16 & 0o100
