"""Public models with Flex ops and no recorded outputs, against TensorFlow's Interpreter."""

import subprocess

import numpy as np
import pytest

import nnpkg

from helpers import ROOT, data, sh
from oracle.client import tensorflow_environment, tensorflow_python


@pytest.mark.parametrize("name", ["musicMDRNN*", "multi_add_flex*", "softplus_flex*"])
def test_model_agrees_with_tensorflows_interpreter(name):
    path, random = data(f"models/{name}"), np.random.default_rng(0)
    with nnpkg.Session(path) as session:
        shapes = [[3 if n < 0 else n for n in spec.shape_signature] for spec in session.inputs]
        inputs = [random.standard_normal(shape, np.float32) for shape in shapes]
        got = session.run(inputs)
    np.savez("inputs.npz", *inputs)
    peer = [ROOT / "benchmarks" / "tensorflow_peer.py", path, "inputs.npz", "theirs.npz"]
    sh(tensorflow_python(), *peer, env=tensorflow_environment(), stdin=subprocess.DEVNULL)
    for ours, theirs in zip(got, np.load("theirs.npz").values(), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-5, 1e-5, strict=True)
