"""The programs in samples/."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from builder import chain
from helpers import FILLED, SAMPLES, TEN, X, need_module, need_tool, same, sh


def test_the_python_app_sample(package):
    assert (
        sh(sys.executable, SAMPLES / "FillFrom/app.py", package).stdout
        == "1.0 2.0 3.0" + " 1.1" * 7 + "\n"
    )


@pytest.mark.python_independent
def test_the_ray_sample(package):
    need_module("ray")
    os.mkdir("in")
    for number in range(4):
        np.save(f"in/{number}.npy", TEN * number if number else X)
    # Ray looks around the network when it starts, so give it one with nothing but loopback.
    isolated = [
        need_tool("unshare"),
        "-rn",
        "sh",
        "-c",
        f'{need_tool("ip")} link set lo up && exec "$@"',
        "-",
    ]
    if subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("network namespaces are not available")
    done = sh(
        *isolated,
        sys.executable,
        SAMPLES / "batch/ray_batch.py",
        package,
        "in",
        "out",
        "--trust",
        "--workers",
        2,
        status=1,
        env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"},
    )
    assert "0.npy: Input 0" in done.stdout and "3 of 4 done" in done.stdout
    same([np.load("out/1.npz")["arr_0"]], [FILLED])


@pytest.mark.unsanitized
def test_the_sample_provider_installs_and_runs():
    shutil.copytree(SAMPLES / "provider", "source")
    sh(sys.executable, "-m", "pip", "install", "--target", "site", "./source")
    environment = os.environ | {"PYTHONPATH": os.path.abspath("site")}
    np.save("x.npy", X)
    command = [
        sys.executable,
        "-m",
        "nnpkg",
        "run",
        chain("ABS", "SQUARE", "NEG").save(),
        "-i",
        "x.npy",
    ]
    assert "-1 -4 -9 -16" in sh(*command, "--provider", "sample", env=environment).stdout
    code = "import nnpkg; print(nnpkg.testing.check_provider('sample'))"
    assert int(sh(sys.executable, "-c", code, env=environment).stdout) > 0
