"""The one-node cases from the original implementations."""

import numpy as np
import pytest

from nnpkg import Quantization, TensorSpec
from nnpkg.testing import opcheck

from helpers import data


@pytest.mark.parametrize(
    ("family", "count", "tolerance"),
    [
        ("l2m", 4, 1e-4),
        ("ttb", 1, 1e-4),
        ("tl2", 1, 1e-4),
        ("tconv", 5, 1e-4),
        ("pool", 4, 1e-4),
        ("unpool", 1, 1e-4),
        ("posenet", 1, 1e-3),
    ],
)
def test_cases(family, count, tolerance):
    cases = [np.load(path) for path in data("golden").glob(f"op_{family}*.npz")]
    assert len(cases) == count
    for case in cases:
        inputs, outputs = (
            [case[key] for key in case if key.startswith(side)] for side in ("in", "out")
        )
        forms = [inputs]
        if "quant" in case:
            pairs = list(zip(inputs, case["quant"].tolist()))
            forms = [
                [
                    TensorSpec(x.shape, x.dtype, Quantization((s,), (int(z),)), value=x)
                    for x, (s, z) in pairs
                ],
                [(x.astype("f4") - z) * np.float32(s) for x, (s, z) in pairs],
            ]
        for form in forms:
            node = {"options": case["options"].tobytes(), "version": int(case["version"])}
            for got, expected in zip(
                opcheck(None, str(case["op"]), form, outputs, **node), outputs
            ):
                np.testing.assert_allclose(got, expected, atol=tolerance, rtol=0)
