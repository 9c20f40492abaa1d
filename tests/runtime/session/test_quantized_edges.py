"""An edge between a float model and a quantized one, beside onert."""

import numpy as np
import pytest

import nnpkg

from builder import Model
from helpers import on_onert, run, same

VALUES = np.float32([0.25, -0.75, 1.3, 500])


def one_op(op, source, target, **options):
    model = Model()
    x, y = (
        model.input((4,), source[0], quant=source[1]),
        model.tensor((4,), target[0], quant=target[1]),
    )
    shape = [model.const([4], "int32")] * (op == "RESHAPE")
    return model.output(model.builtin(op, [x, *shape], [y], **options))


@pytest.mark.parametrize(
    ("dtype", "zero", "top"),
    # Through the sanitizer's dlopen, onert finds no back end.
    [pytest.param("uint8", 100, 77.5, marks=pytest.mark.unsanitized), ("int8", 3, 62)],
)
def test_values_are_quantized_and_dequantized_on_the_way(dtype, zero, top):
    real, quantized = ("float32", None), (dtype, ([0.5], [zero]))
    models = [
        one_op("RESHAPE", kind, kind).save(f"{at}.tflite")
        for at, kind in enumerate((real, quantized, real))
    ]
    package = nnpkg.pack(models, "p", connect=["0:0:0=1:0:0", "1:0:0=2:0:0"])
    assert nnpkg.validate(package)
    expected = np.float32([0.5, -1, 1.5, top])
    same(run(package, [VALUES]), [expected])
    if dtype == "uint8":  # onert has no other.
        same([on_onert(package, VALUES)], [expected])


def test_an_integer_without_a_scale_is_no_real_value():
    kinds = ("float32", None), ("int8", None)
    models = [one_op("RESHAPE", kind, kind).save(f"{kind[0]}.tflite") for kind in kinds]
    with pytest.raises(nnpkg.PackageError, match="output 0:0:0 is float32"):
        nnpkg.pack(models, "p", connect=["0:0:0=1:0:0"])
