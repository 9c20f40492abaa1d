"""Libraries for Android, darwin and 32-bit Arm, from real compilers."""

import os
import shutil
import struct
import sys
from pathlib import Path

import pytest

import nnpkg

from builder import chain
from helpers import archive, cli, codes, handmade, need_module, need_tool, sh, shared_library, write

pytestmark = [pytest.mark.python_independent, pytest.mark.unsanitized]

ARCH = os.uname().machine
PLAIN = "void OpEval(float *x) { for (int i = 0; i < 64; ++i) x[i] += 1; }"
USES_LIBC = "#include <errno.h>\nvoid OpEval(void) { errno = 0; }"


def report_for(library, target, suffix=None):
    shutil.rmtree("p", ignore_errors=True)
    handmade("p", {"m.tflite": chain("Op")})
    name = f"p/custom_op/libOp.{target}-release{suffix or Path(library).suffix}"
    write(name, Path(library).read_bytes())
    return nnpkg.validate("p", target=target)


@pytest.mark.parametrize("build", [shared_library, archive])
def test_a_glibc_library_for_android(build):
    library = build(write("k.c", USES_LIBC), "-fPIC")
    report = report_for(library, f"{ARCH}-android")
    assert codes(report) == {"library-system"} and "Android NDK" in str(report)
    with pytest.raises(nnpkg.PackageError, match="built for glibc"):
        nnpkg.pack("p/m.tflite", "q", ops=[library], targets=[f"{ARCH}-android"])


def test_a_library_that_calls_no_c_library_for_android():
    report = report_for(archive(write("k.c", PLAIN), "-fPIC"), f"{ARCH}-android")
    assert report and codes(report, "warning") == {"library-system"}
    # The NDK's compiler signs its objects in this way.
    signed = write("k.c", PLAIN + '__asm__(".ident \\"Android clang version 18\\"");')
    assert not report_for(archive(signed, "-fPIC", name="ndk.a"), f"{ARCH}-android").findings
    targets = [f"{ARCH}-android", f"{ARCH}-linux"]
    package = nnpkg.pack("p/m.tflite", "q", ops=["libkernel.a", "ndk.a"], targets=targets)
    android, linux = sorted(package.glob("custom_op/*"))
    assert b"Android" in android.read_bytes() and b"Android" not in linux.read_bytes()


@pytest.fixture(scope="module")
def mac(tmp_path_factory):
    need_module("ziglang")
    folder = tmp_path_factory.mktemp("mac")
    zig = (sys.executable, "-m", "ziglang")
    cc = (*zig, "cc", "-target", "aarch64-macos", "-O2", write(folder / "k.c", PLAIN))
    sh(*cc, "-c", "-o", folder / "k.o")
    sh(*zig, "ar", "--format=darwin", "rcs", folder / "k.a", folder / "k.o")
    sh(*cc, "-shared", "-nostdlib", "-o", folder / "k.dylib")
    content = (folder / "k.dylib").read_bytes()
    header = struct.pack(">7I", 0xCAFEBABE, 1, 0x100000C, 0, 4096, len(content), 12)
    write(folder / "universal.so", header.ljust(4096, b"\0") + content)
    return folder


@pytest.mark.parametrize("name", ["k.a", "k.dylib", "universal.so"])
def test_a_darwin_library(mac, name):
    assert not report_for(mac / name, "aarch64-darwin").findings
    assert codes(report_for(mac / name, "x86_64-darwin")) == {"library-arch"}
    report = report_for(mac / name, "aarch64-linux")
    assert codes(report) == {"library-system"} and "Mach-O library for darwin" in str(report)
    with pytest.raises(nnpkg.PackageError, match="Mach-O"):
        nnpkg.Registry().load(mac / name)
    (packed,) = nnpkg.pack("p/m.tflite", "q", ops=[mac / name]).glob("custom_op/*")
    assert packed.stem == "libOp.aarch64-darwin-release"


def test_a_truncated_darwin_library(mac):
    content = (mac / "k.dylib").read_bytes()
    for size in (6, 40, 2000):
        report = report_for(write("cut.so", content[:size]), "aarch64-darwin")
        assert "library-format" in codes(report)


def test_an_elf_library_for_darwin():
    report = report_for(archive(write("k.c", PLAIN), "-fPIC"), f"{ARCH}-darwin")
    assert codes(report) == {"library-system"} and "only Mach-O" in str(report)


@pytest.mark.parametrize("flags", [(), ("--shared",)])
def test_zig_keeps_to_the_armhf_baseline(flags):
    need_module("ziglang")
    library = cli("build", write("k.c", PLAIN), "--target", "armv7l", "-o", ".", *flags).stdout
    attributes = sh(need_tool("readelf"), "-A", library.strip()).stdout
    assert "Tag_FP_arch: VFPv3-D16" in attributes and "SIMD" not in attributes
    assert "library-neon" not in codes(report_for(library.strip(), "armv7l-linux"), "note")


def test_a_library_that_needs_neon():
    compiler = need_tool("arm-linux-gnueabihf-gcc")
    library = archive(write("k.c", PLAIN), "-fPIC", "-mfpu=neon", compiler=compiler)
    assert "library-neon" in codes(report_for(library, "armv7l-linux"), "note")
