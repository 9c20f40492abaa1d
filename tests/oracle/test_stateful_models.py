"""Converted models keep their state as their sources do, and lose it on a reset."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import nnpkg

from helpers import sh
from oracle.client import tensorflow_environment, tensorflow_python

NAMES = ("Tables", "Embedding", "Noise", "Rows")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made, script = (
        tmp_path_factory.mktemp("stateful"),
        Path(__file__).with_name("stateful_models.py"),
    )
    sh(tensorflow_python(), script, made, *NAMES, env=tensorflow_environment(), cwd=made)
    return made


@pytest.mark.parametrize("name", NAMES)
def test_calls_give_what_the_source_gives(folder, name):
    with nnpkg.Session(folder / f"{name}.tflite", trust=True) as session:
        for _ in range(2):
            for signature, x, expected in pickle.loads((folder / f"{name}.pickle").read_bytes()):
                specs = session.signatures[signature].outputs
                for spec, got in zip(specs, session.run([x], signature), strict=True):
                    wanted, where = np.asarray(expected[spec.name]), f"{signature}: {spec.name}"
                    np.testing.assert_allclose(got, wanted, 1e-5, 1e-5, err_msg=where)
                    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), where
            session.reset()
