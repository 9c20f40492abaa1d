"""The same graphs through libnnpkg: with native kernels only, and only the main subgraph."""

import os
import shutil
from pathlib import Path

import numpy as np

from nnpkg.spec.package import open_package
from nnpkg.spec.target import Target
from nnpkg.tools.deploy.package import deployed_package
from nnpkg.tools.deploy.plan import native_plan

from . import kernels
from .cases import answer, mixed_case
from .checking import assert_same
from .evaluation import TooLarge
from .values import PACKED
from .writing import write_model
from c_api import Refused, Session
from helpers import HOST, handmade, write


def c_case(seed):
    case = mixed_case(seed)
    nodes = [node for graph in case.graphs() for node in graph.nodes]
    custom = [node for node in nodes if not node.op.isupper()]
    for node in custom:
        node.op = node.op.partition("_")[0] + "_native"
    ends = [t for each in (case.main, *custom) for t in (*each.inputs, *each.outputs)]
    runs = [run for run in case.runs if run.graph is case.main and all(x.size for x in run.inputs)]
    case.runs, calls = [], ()
    for run in [] if any(tensor.dtype in PACKED for tensor in ends) else runs:
        run.reset_first = False
        try:
            calls = answer(run, calls)
        except TooLarge:
            continue
        case.runs.append(run)
        if calls is None:  # The kernels' state is unknown, and the C API has no reset.
            break
    return case


def _package(case, libraries):
    shutil.rmtree("p", ignore_errors=True)
    handmade("p", {"m.tflite": write_model(case.main, case.signatures)}, configs=["c"])
    write("p/metadata/c", f"NUM_THREADS={case.threads}")
    for name in ["table_kernels", *["replacing_kernels"] * case.replacing]:
        write(f"p/custom_op/lib{name}.{HOST}-release.so", (libraries / f"{name}.so").read_bytes())
    if case.replacing:  # That needs a plan.
        package, host = open_package("p"), Target.host()
        files, _ = deployed_package(package, native_plan(package, host, False), host, None)
        for name, blob in files.items():
            write(Path("p", name), blob.data)
    return "p"


def check_in_c(case, libraries):
    if not case.runs:
        return
    session, buffers = Session(_package(case, libraries), trust=True).call("prepare"), {}
    for number, run in enumerate(case.runs):
        os.environ.pop(kernels.FAIL_VARIABLE, None)
        if run.failing:
            os.environ[kernels.FAIL_VARIABLE] = "1"
        for at, expected in enumerate(run.expected or ()):
            if expected.dtype != object and (run.out or at in buffers):
                buffers[at] = np.full(expected.shape, 77).astype(expected.dtype)
                session.bind("output", at, buffers[at])
        try:
            results = session.run(run.inputs)
        except Refused as error:
            if run.expected is None and kernels.FAILURE in str(error):
                continue
            raise
        assert run.expected is not None, "a kernel's failure was not reported"
        for at, got in [*enumerate(results), *buffers.items()]:
            assert_same(got, run.expected[at], f"in run {number}, output {at}")
