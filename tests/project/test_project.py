"""The project's shape: imports, public names, installs, and the commands in its docs."""

import ast
import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest

import nnpkg

from helpers import ROOT, SAMPLES, need_module, need_tool, python, sh

SOURCE = ROOT / "nnpkg"
ALLOWED = {
    "spec": {"spec"},
    "runtime": {"spec", "runtime"},
    "ops": {"", "ops"},  # Only `import nnpkg`, and its own helpers.
    "tools": {"spec", "runtime", "tools"},
}


def imports(path):
    package = ".".join(path.relative_to(SOURCE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", ALLOWED)
def test_import_direction(folder):
    for path in (SOURCE / folder).rglob("*.py"):
        used = {f"{name}.".split(".")[1] for name in imports(path) if name.split(".")[0] == "nnpkg"}
        assert used <= ALLOWED[folder], path


@pytest.mark.parametrize(
    ("library", "owners"),
    [("ai_edge_litert", ["engine.py"]), ("ctypes", ["bridge.py", "shared_library.py"])],
)
def test_few_modules_import(library, owners):
    users = [p.name for p in SOURCE.rglob("*.py") if any(n.startswith(library) for n in imports(p))]
    assert sorted(users) == owners


def test_a_warm_run_imports_nothing_slow(package):
    code = """
        nnpkg.Session("FillFrom", trust=True).prepare()
        print({"tflite", "elftools", "h5py", "zipfile", "subprocess"} & set(sys.modules))"""
    python(code)
    assert python(code).stdout == "set()\n"


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for module in (nnpkg, nnpkg.providers, nnpkg.testing):
        assert [
            name for name in module.__all__ if name not in manual or not hasattr(module, name)
        ] == []


def test_every_finding_code_is_in_the_manual():
    source = "".join(path.read_text() for path in SOURCE.rglob("*.py"))
    families = (
        "model|manifest|config|wiring|library|entry|op|kernel|zip|engine|file|needs|digest|path"
    )
    used = set(re.findall(rf'"((?:{families})-[a-z-]+)"', source)) - {
        "model-types",
        "model-connect",
    }
    assert used - set(re.findall(r"`([a-z-]+)`", (ROOT / "docs/validate.md").read_text())) == set()


@pytest.mark.parametrize("page", ["quick-start.md", "add-a-device.md"])
def test_a_guide_s_commands(page):
    """A block that starts with a comment naming a file is that file; a `sh` block is run."""
    need_module("ziglang")
    os.symlink(SAMPLES, "samples")
    environment = os.environ | {
        "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    }
    output = ""
    for language, block in re.findall(
        r"```(\w*)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL
    ):
        if language == "sh":
            done = sh("sh", "-ec", block, env=environment)
            output = done.stdout + done.stderr
        elif language == "text":
            assert all(part.strip() in output for part in block.split("...")), output
        elif name := re.match(r"(?:#|//) (\S+\.\w+)\n", block):
            Path(name[1]).write_text(block)
        elif edit := re.match(r"(?:#|//) In (\S+), in place of the line", block):
            lines = Path(edit[1]).read_text().splitlines(keepends=True)
            body = block.partition("\n")[2]
            Path(edit[1]).write_text(
                "".join(body if "not implemented" in line else line for line in lines)
            )
    assert output


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job(way):
    if way == "wheel":
        need_module("build")
        sh(sys.executable, "-m", "build", ROOT, "--outdir", "dist")  # Through an sdist.
        (source,) = Path("dist").glob("*.whl")
    else:
        need_tool("git")
        source = (
            f"git+file://{ROOT}" if (ROOT / ".git").exists() else pytest.skip("not a git checkout")
        )
    sh(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", source)
    # Without `site`, an editable install cannot stand in for this one.
    path = os.pathsep.join(
        [os.path.abspath("site"), *(p for p in sys.path if p.endswith("-packages"))]
    )
    command, options = (
        [sys.executable, "-S", "-m", "nnpkg"],
        {"env": os.environ | {"PYTHONPATH": path}},
    )
    sh(sys.executable, SAMPLES / "FillFrom/make_model.py", "--input", "x.npy")
    sh(
        *command,
        "pack",
        "FillFrom.tflite",
        "--op",
        SAMPLES / "FillFrom/kernel.cc",
        "-o",
        "p",
        **options,
    )
    sh(*command, "validate", "p", "--strict", **options)
    assert "1 2 3 1.1 1.1" in sh(*command, "run", "p", "--trust", "-i", "x.npy", **options).stdout
    assert "PosenetDecoderOp" in sh(*command, "ops", **options).stdout
    assert Path("site/nnpkg/runtime/providers/opencl/layers.cl").exists()
