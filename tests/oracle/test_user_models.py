"""Models that TensorFlow converts here, against what they give before the conversion."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import nnpkg

from helpers import sh
from oracle.client import tensorflow_environment, tensorflow_python

SCRIPT = Path(__file__).with_name("conversion.py")
MODELS = SCRIPT.with_name("user_models.py")
NAMES = re.findall(r"^@model\ndef (\w+)", MODELS.read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("converted")
    sh(tensorflow_python(), SCRIPT, made, env=tensorflow_environment())
    return made


@pytest.mark.parametrize("name", NAMES)
def test_converted_model_gives_its_sources_outputs(folder, name):
    with nnpkg.Session(folder / f"{name}.tflite") as session:
        outputs = session.signatures["serving_default"].outputs
        for inputs, expected in 2 * pickle.loads((folder / f"{name}.pickle").read_bytes()):
            for spec, got in zip(outputs, session.run(inputs, "serving_default"), strict=True):
                wanted = np.asarray(expected[spec.name], got.dtype)
                assert got.shape == wanted.shape, spec.name
                if got.dtype.kind in "fc":
                    np.testing.assert_allclose(got, wanted, 1e-4, 1e-4, err_msg=spec.name)
                else:
                    np.testing.assert_array_equal(got, wanted, spec.name)
