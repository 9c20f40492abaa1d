"""What `help`, `dir`, an editor and a type checker make of the public names."""

import dataclasses
import inspect
import os
import pydoc
import re
import sys
from functools import cached_property

import pytest

import nnpkg

from helpers import ROOT, need_module, python, sh, write

MODULES = (nnpkg, nnpkg.providers, nnpkg.testing)
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}
CLASSES = {name: value for name, value in PUBLIC.items() if inspect.isclass(value)}
MEMBERS = {
    f"{name}.{attribute}": member
    for name, cls in CLASSES.items()
    for attribute, member in vars(cls).items()
    if attribute[0] != "_"
    and (inspect.isfunction(member) or isinstance(member, property | cached_property))
}
EVERYTHING = PUBLIC | MEMBERS


def docstring(name):
    """A method that overrides another may share its docstring."""
    owner, _, attribute = name.partition(".")
    if attribute:
        return inspect.getdoc(getattr(PUBLIC[owner], attribute)) or ""
    return inspect.cleandoc(PUBLIC[name].__doc__ or "")


def names_to_explain(value):
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
    if value in (nnpkg.Session, nnpkg.providers.OpenCL) or inspect.isfunction(value):
        return [name for name in inspect.signature(value).parameters if name != "self"]
    return getattr(value, "_fields", ())


@pytest.mark.parametrize("name", EVERYTHING)
def test_a_docstring_explains_the_arguments_and_the_result(name):
    value, text = EVERYTHING[name], docstring(name)
    assert text
    explained = re.findall(r"^    \**(\w+): ", text, re.MULTILINE)
    assert [missing for missing in names_to_explain(value) if missing not in explained] == []
    if inspect.isfunction(value):
        assert ("\nReturns:" in text) == (value.__annotations__["return"] not in (None, "None"))


def test_import_and_dir_load_nothing():
    code = """
import sys, nnpkg
assert set(dir(nnpkg)) == {*nnpkg.__all__, "__version__"}
print([name for name in sys.modules if name.startswith(("nnpkg.", "numpy"))])"""
    assert sh(sys.executable, "-c", code).stdout == "[]\n"


def test_help_shows_every_name_before_any_is_imported():
    text = python("help(nnpkg)").stdout
    for name in nnpkg.__all__:
        if not inspect.ismodule(PUBLIC[name]):
            assert docstring(name).splitlines()[0] in text, name


def test_help_on_a_session_is_enough_to_start():
    text = pydoc.render_doc("nnpkg.Session", renderer=pydoc.plaintext)
    assert all(part in text for part in ("Args:", "Raises:", "session.run([x])", "prepare("))


def test_an_editor_completes_the_names():
    need_module("jedi")
    code = """
import jedi
jedi.settings.cache_directory = "cache"

def complete(text):
    script = jedi.Script("import nnpkg; " + text, environment=jedi.InterpreterEnvironment())
    return {found.name: found for found in script.complete()}

print(*complete("nnpkg."), *complete("nnpkg.providers."), *complete("nnpkg.testing."))
print(complete("nnpkg.Session('model.tflite').")["run"].docstring())"""
    # Without `site`, since jedi cannot follow the import hook of an editable install.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    names, _, help_text = sh(sys.executable, "-S", "-c", code, env=environment).stdout.partition(
        "\n"
    )
    assert set(names.split()) >= set(PUBLIC)
    assert docstring("Session.run") in help_text


def test_a_type_checker_knows_the_names_and_no_others():
    need_module("mypy")
    script = """\
        import nnpkg

        ops = nnpkg.Registry()
        with nnpkg.Session("m", ops=ops, providers=[nnpkg.providers.OpenCL()]) as session:
            shape: tuple[int, ...] = session.run([[1.0]])[0].shape
        nnpkg.testing.check_provider("opencl")
        nnpkg.Sesion("m")
        nnpkg.Session("m", threads="4")
        from nnpkg import Registy
        """
    # Errors inside a package are not shown to its users either.
    options = ["--strict", "--follow-imports=silent", write("app.py", script)]
    environment = os.environ | {"MYPYPATH": str(ROOT)}
    report = sh(sys.executable, "-m", "mypy", *options, status=1, env=environment).stdout
    errors = re.findall(r"app.py:(\d+): error: .*\[([a-z-]+)\]", report)
    assert errors == [("7", "attr-defined"), ("8", "arg-type"), ("9", "attr-defined")], report
