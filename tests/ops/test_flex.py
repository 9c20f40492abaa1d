import json

import numpy as np
import pytest
from flatbuffers import flexbuffers
from scipy import special

import nnpkg
from nnpkg.testing import opcheck

from builder import chain
from helpers import X, cli, registry, run, same

VALUES = np.array([[-30, -0.9, -1e-4, 0], [0.3, 2, np.inf, np.nan]])
UNARY = {
    "Erf": special.erf,
    "Erfc": special.erfc,
    "Softplus": lambda x: -special.log_expit(-x),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Tan": np.tan,
    "Selu": lambda x: 1.05070098736 * np.where(x > 0, x, 1.67326324235 * special.expm1(x)),
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Log1p": special.log1p,
    "Expm1": special.expm1,
    "IsNan": lambda x: x != x,
    "IsInf": lambda x: abs(x) == np.inf,
    "IsFinite": lambda x: x - x == 0,
}


def check(name, inputs, expected, tolerance=0, **flags):
    """In both forms: a NodeDef with these bool attributes, and the converter's map."""

    def field(number, body):
        return bytes([number << 3 | 2, len(body)]) + body

    attributes = {"T": b"\x30\x01"} | {key: bytes([5 << 3, value]) for key, value in flags.items()}
    definition = field(2, name.encode()) + b"".join(
        field(5, field(1, key.encode()) + field(2, value)) for key, value in attributes.items()
    )
    flex = bytes(flexbuffers.Dumps([name, definition.decode()]))
    for op, options in ((f"Flex{name}", flex), (name, {"T": 0, **flags})):
        (got,) = opcheck(None, op, inputs, [expected], options=options)
        np.testing.assert_allclose(
            got, expected, rtol=tolerance, atol=tolerance / 1000, strict=True
        )


@pytest.mark.parametrize("name", UNARY)
@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 3e-3), ("f4", 1e-6), ("f8", 1e-10)])
def test_unary(name, dtype, tolerance):
    x = VALUES.astype(dtype)
    with np.errstate(all="ignore"):
        expected = UNARY[name](x.astype("f8"))
        check(name, [x], expected if expected.dtype == bool else expected.astype(dtype), tolerance)


GRID = np.int32([[1, 2, 3], [4, 5, 6], [7, 8, 9]])


def test_ops_with_operands():
    one = np.int32(1)
    check("AddV2", [GRID[:, :1], GRID[0]], GRID + 1)
    check("ClipByValue", [GRID, one * 3, one * 5], np.int32([[3, 3, 3], [4, 5, 5], [5, 5, 5]]))
    check(
        "Roll",
        [GRID, np.int64([1, -1]), np.int32([0, -1])],
        np.int32([[8, 9, 7], [2, 3, 1], [5, 6, 4]]),
    )
    check("MatrixBandPart", [GRID, one * 0, -one], np.triu(GRID))
    check(
        "MatrixBandPart", [GRID[None], one, one * 0], np.int32([[[1, 0, 0], [4, 5, 0], [0, 8, 9]]])
    )
    for exclusive, reverse, row in (
        (0, 0, [4, 20, 120]),
        (1, 0, [1, 4, 20]),
        (0, 1, [120, 30, 6]),
        (1, 1, [30, 6, 1]),
    ):
        check("Cumprod", [GRID[1:2], -one], np.int32([row]), exclusive=exclusive, reverse=reverse)
    with pytest.raises(nnpkg.KernelError, match="axis 5 is out of bounds"):
        check("Cumprod", [GRID, one * 5], GRID)


def test_someone_s_own_op_of_the_same_name_is_left_alone():
    with pytest.raises(nnpkg.UnresolvedOpError, match="Erf .* is for other nodes"):
        run(chain("Erf", options={"mine": 1}), [X])
    same(run(chain("Erf", options={"T": 0}), [X], registry(Erf=np.negative)), [-X])


def test_the_listing():
    listed = {row["op"]: row["kind"] for row in json.loads(cli("ops", "--json").stdout)["ops"]}
    assert listed["FlexErf"] == "python" and list(listed.values()).count("native") == 16


def test_the_tokenizer_pads_its_rows():
    expected = np.array([[b"a", b"\xff\x1c"], [b"c", b""]], object)
    same(
        opcheck(
            None, "tftext:WhitespaceTokenizer", [np.array([b" a\n\xff\x1c", b"c"])], [expected]
        ),
        [expected],
    )
