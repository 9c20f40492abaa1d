"""A Flex node's attributes, as each kind of kernel and the tools get them."""

import json
import struct

import numpy as np
import pytest

import nnpkg

from builder import Model, chain, flex_bytes
from helpers import NATIVE, X, cli, data, registry, run, shared_library, write


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """Protobuf's wire format, written out so that the test does not share our descriptors."""
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    return varint(number << 3) + varint(value)


def flex(op, **attributes):
    entries = (field(5, field(1, key.encode()) + field(2, v)) for key, v in attributes.items())
    return flex_bytes(op, field(2, op.encode()) + b"".join(entries))


def shape(*sizes):
    return b"".join(field(2, field(1, size)) for size in sizes)


def tensor(dtype, sizes, values):
    return field(8, field(1, dtype) + field(2, shape(*sizes)) + values)


def options_of(op, raw):
    seen = {}
    run(chain(op, options=raw), [X], registry(**{op: lambda x, **all: seen.update(all) or x}))
    return seen


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (field(2, "gr\u00fcn".encode()), "gr\u00fcn"),
        (field(2, b"\xff\0"), b"\xff\0"),
        (field(2, b""), ""),
        (field(3, -5), -5),
        (field(3, 0), 0),
        (field(4, 0.5), 0.5),
        (field(5, 0), False),
        (field(6, 19), "float16"),
        (field(7, shape(2, -1)), [2, -1]),
        (field(7, b""), []),
        (field(7, field(3, 1)), None),
        (field(1, b""), []),
        (field(1, field(3, varint(1) + varint(-2))), [1, -2]),
        (field(1, field(6, bytes([1, 7]))), ["float32", "string"]),
        (field(1, field(2, b"a") + field(2, b"b")), ["a", "b"]),
        (field(1, field(7, shape(3)) + field(7, field(3, 1))), [[3], None]),
        (tensor(3, [2], field(4, struct.pack("<2i", 4, -1))), np.int32([4, -1])),
        (tensor(1, [3], field(5, 1.0) + field(5, 2.0)), np.float32([1, 2, 2])),
        (tensor(9, [1, 2], b""), np.int64([[0, 0]])),
        (tensor(19, [], field(13, 0x3C00)), np.array(1, np.float16)),
        (tensor(8, [1], field(9, 1.0) + field(9, 2.0)), np.complex64([1 + 2j])),
        (tensor(7, [2], field(8, b"a\0")), np.array([b"a\0"] * 2, object)),
    ],
)
def test_each_kind_of_attribute(value, expected):
    got = options_of("FlexAcme", flex("Acme", a=value, _private=field(3, 1)))
    assert list(got) == ["a"] and type(got["a"]) is type(expected)
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(got["a"], expected, strict=True)
    else:
        assert got["a"] == expected


def test_tensorflows_defaults_come_before_the_kernels_own():
    ops = registry(FlexLeakyRelu=lambda x, *, alpha=9: x * 0 + alpha)
    for raw, alpha in ((flex("LeakyRelu"), 0.2), (flex("LeakyRelu", alpha=field(4, 3.0)), 3)):
        assert run(chain("FlexLeakyRelu", options=raw), [X], ops)[0][0] == np.float32(alpha)


def test_someones_own_op_that_starts_with_flex_keeps_its_options():
    assert options_of("Flexible", {"a": 1}) == {"a": 1}
    assert options_of("Flexible", ["not", "ours"]) == {}


LEVEL_1 = """
#include <nnpkg_kernel.h>
#include <nnpkg_options.h>
static nnpkg_status eval(nnpkg_node *node) {
  double alpha = (double)node->options_size;
  nnpkg_as_float(nnpkg_get(nnpkg_options(node->options, node->options_size), "alpha"), &alpha);
  *(float *)node->outputs[0]->data = (float)alpha;
  return NNPKG_OK;
}
NNPKG_LIBRARY(NNPKG_OP("FlexLeakyRelu", "", 1, 0, "%s", NULL, NULL, eval, NULL, NULL));
"""


def test_c_kernels_get_a_map_at_level_two_or_by_their_schema():
    raw = flex("LeakyRelu", alpha=field(4, 3.0))
    model = chain("FlexLeakyRelu", shape=(), options=raw)
    for source, expected in (
        (NATIVE / "level2_kernels.c", 3),
        (write("raw.c", LEVEL_1 % "(float32 x) -> (float32)"), len(raw)),
        (write("asks.c", LEVEL_1 % "(float32 x, *, float alpha = 9) -> (float32)"), 3),
    ):
        assert run(model, [0], registry(shared_library(source))) == [expected]


def test_an_nnfw_kernel_gets_the_bytes():
    raw, seen = flex("LeakyRelu", alpha=field(4, 3.0)), []
    with nnpkg.Session(chain("FlexLeakyRelu", options=raw).save()) as session:
        info = nnpkg.CustomKernelRegistrationInfo(lambda _, userdata: seen.append(bytes(userdata)))
        session.register_custom_op_info("FlexLeakyRelu", info)
        session.run([X])
    assert seen == [raw]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (flex_bytes("Acme", b"\x2a\x7f"), "NodeDef is damaged"),
        (flex("Acme", a=tensor(1, [3], field(4, b"1234"))), "NodeDef is damaged"),
        (flex("Acme", a=tensor(1, [-1], b"")), "negative size"),
        (flex("Acme", a=tensor(1, [1 << 30, 1 << 30], field(5, 1.0))), "unfold into more"),
        (flex("Acme", a=field(1, 3 * tensor(1, [1 << 21], field(5, 1.0)))), "unfold into more"),
    ],
)
def test_damaged_attributes_are_refused_by_node(raw, message):
    with pytest.raises(nnpkg.PackageError, match=rf"FlexAcme.*{message}"):
        nnpkg.Session(chain("FlexAcme", options=raw).save())


def test_inspect_shows_the_attributes():
    found = json.loads(cli("inspect", data("converted/argmaxpool.tflite"), "--json").stdout)
    (node,) = found["models"][0]["custom_nodes"]
    assert node["options"]["ksize"] == [1, 2, 2, 1] and node["options"]["T"] == "float32"
    raw = flex("Acme", value=tensor(1, [3], b""), model=field(2, b"\xff" * 9999))
    shown = cli("inspect", chain("FlexAcme", options=raw).save()).stdout
    assert "float32[3]" in shown and len(shown) < 2000


@pytest.mark.parametrize("language", ["python", "c"])
def test_new_writes_kernels_that_take_attributes_and_objects(language):
    model = Model()
    raw = flex("Acme", width=field(3, 4), T=field(6, 1))
    made = model.custom("FlexAcme", [model.input()], [model.tensor((), "variant")], raw)
    path = model.output(model.custom("Open", [made], [model.tensor()])).save()
    cli("new", path, "-o", "out", "--lang", language)
    suffix = {"python": "py", "c": "c"}[language]
    ops = registry(*(f"out/{name}_kernel.{suffix}" for name in ("FlexAcme", "Open")))
    assert "int width" in ops["FlexAcme"].declaration.schema_text
    with pytest.raises(nnpkg.KernelError, match="FlexAcme.*not implemented"):
        run(path, [X], ops)
