"""C programs that are built outside the checkout, and run in an empty environment."""

import json
import os
import shlex
import shutil

import pytest

import nnpkg

from builder import fill_from
from c_apps import IS_SANITIZED, soak
from helpers import FILL_FROM, SAMPLES, STRICT, cli, data, need_tool, sh

pytestmark = pytest.mark.python_independent

FILLED = "1 2 3" + " 1.1" * 7 + " (10 values)\n"


def with_cmake(config_folder):
    shutil.copytree(SAMPLES / "c_app", "source")
    options = [f"-Dnnpkg_DIR={config_folder}", f"-DCMAKE_C_FLAGS={shlex.join(STRICT)}"]
    sh(need_tool("cmake"), "-S", "source", "-B", "built", *options)
    sh("cmake", "--build", "built")
    return "built/app"


@pytest.mark.unsanitized
def test_the_sample_with_cmake():
    app = with_cmake(cli("config", "--cmakedir").stdout.strip())
    package = nnpkg.pack(fill_from().save(), "p", ops=[FILL_FROM], shared=True)
    digest = json.loads(cli("inspect", package, "--json").stdout)["trust_digest"]
    assert digest in sh(app, package, env={}, status=1).stderr
    assert sh(app, package, digest, env={}).stdout == FILLED


@pytest.mark.unsanitized
def test_the_sample_with_pkg_config():
    environment = os.environ | {"PKG_CONFIG_PATH": cli("config", "--pkgconfigdir").stdout.strip()}
    asked = [need_tool("pkg-config"), "nnpkg"]
    assert sh(*asked, "--modversion", env=environment).stdout.strip() == nnpkg.__version__
    flags = shlex.split(sh(*asked, "--cflags", "--libs", env=environment).stdout)
    sh("cc", "-std=c99", "-pedantic", *STRICT, SAMPLES / "c_app/app.c", *flags, "-o", "app")
    assert "(65536 values)" in sh("./app", data("models/selfie*"), env={}).stdout
    failed = sh("./app", data("models/selfie*"), env={"NNPKG_ENGINE": "absent.so"}, status=1)
    assert "the engine cannot be loaded: absent.so" in failed.stderr


@pytest.mark.unsanitized
def test_the_sample_against_a_deployed_folder(package):
    folder = nnpkg.deploy(package, "d", trust=True).resolve()
    app, digest = with_cmake(folder / "lib/cmake/nnpkg"), (folder / "trusted-digest").read_text()
    assert str(folder) in sh("ldd", app).stdout
    assert sh(app, folder / "package", digest.strip(), env={}).stdout == FILLED


def test_config_needs_an_option():
    assert "Give --cflags" in cli("config", status=2).stderr


def test_long_use_holds_on_to_nothing():
    for before, after in soak(*((1_000_000, 5_000) if IS_SANITIZED else (100_000, 300))):
        assert before[1:] == after[1:]
        assert IS_SANITIZED or after[0] - before[0] < 512  # They hold freed memory back.
