"""Every op of the library against `tf.raw_ops`."""

import importlib
import pkgutil
import zlib

import numpy as np
import pytest

from nnpkg.runtime.loading.op_library import library_kernels

from helpers import ROOT, sh
from oracle import cases
from oracle.calls import program
from oracle.checking import FORMS, check_form
from oracle.client import Oracle, tensorflow_environment, tensorflow_python

GENERATORS = {
    f"{family.name}.{name}": value
    for family in pkgutil.iter_modules(cases.__path__)
    for name, value in vars(importlib.import_module(f"oracle.cases.{family.name}")).items()
    if getattr(value, "yields_cases", False)
}


def cases_of(name):
    return GENERATORS[name](np.random.default_rng(zlib.crc32(name.encode())))


@pytest.fixture(scope="module")
def oracle():
    yield (made := Oracle())
    made.close()


def summary(value):
    if isinstance(value, list):
        return f"[{', '.join(map(summary, value))}]"
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype}{list(value.shape)}" + f"={value.tolist()}" * (value.size <= 8)
    return repr(value)[:80]


def fault(case, answer):
    if "invalid" in answer:
        return f"TensorFlow cannot run this case: {answer['invalid']}"
    if case.must_fail != bool(answer["error"]):
        return f"TensorFlow {'does not fail' if case.must_fail else 'fails: ' + answer['error']}"
    for form in FORMS:
        try:
            check_form(case, answer, form)
        except Exception as error:
            return f"in the form '{form}': {type(error).__name__}: {str(error)[:700]}"
    return None


@pytest.mark.parametrize("name", GENERATORS)
def test_op_agrees_with_tensorflow(oracle, name):
    faults = []
    for case in cases_of(name):
        steps = program(case)
        if found := fault(case, oracle.ask(steps)):
            arguments = ", ".join(f"{key}={summary(value)}" for key, value in steps[-1][1].items())
            faults.append(f"{case.op}({arguments})\n    {found}")
    if faults:
        pytest.fail(f"{len(faults)} cases:\n" + "\n".join(faults[:8]), pytrace=False)


def test_every_op_has_a_case_with_a_result():
    good = (case for name in GENERATORS for case in cases_of(name) if not case.must_fail)
    covered = {f"Flex{op}" for case in good for op, _ in program(case)}
    assert not {k.id for k in library_kernels() if k.id.startswith("Flex")} - covered


def test_the_table_of_attributes_is_tensorflows():
    script = ROOT / "tests" / "oracle" / "op_table.py"
    printed = sh(tensorflow_python(), script, env=tensorflow_environment()).stdout
    assert printed == (ROOT / "nnpkg" / "spec" / "tensorflow_ops.json").read_text()
