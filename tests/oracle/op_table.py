"""Prints nnpkg/spec/tensorflow_ops.json from TensorFlow's registry. Run it with TensorFlow."""

import importlib
import json
import re

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.framework import test_ops

# Ops for input pipelines, accelerators and clusters, which no .tflite file has.
ELSEWHERE = re.compile(
    "^_|Dataset|Iterator|TPU|Xla|BoostedTrees|Collective|Nccl|Cudnn|Queue|Reader|Summary|Rpc|"
    "Accumulator|Barrier|Debug|feed|DTensor|Mkl|Quantized|TRT|Stage|Sdca|^Test|^Risc|"
    "SparseCore|Tpu"
)


def plain(value, kind):
    if kind.startswith("list("):
        return [plain(item, kind[5:-1]) for item in value]
    if kind == "type":
        return tf.as_dtype(value).name
    if kind == "shape":
        return None if value.unknown_rank else [dim.size for dim in value.dim]
    return value.decode() if kind == "string" else value


def default(attr):
    item = attr.type.removeprefix("list(").removesuffix(")")
    field = item if item in ("type", "shape") else item[0]
    owner = attr.default_value if item == attr.type else attr.default_value.list
    return plain(getattr(owner, field), attr.type)


def entry(op):
    optional = [a for a in op.attr if a.HasField("default_value") and "tensor" not in a.type]
    found = {
        "defaults": {attr.name: default(attr) for attr in optional},
        "required": [attr.name for attr in op.attr if not attr.HasField("default_value")],
        "types": [attr.name for attr in op.attr if attr.type == "type"],
    }
    return {key: value for key, value in found.items() if value}


def main():
    importlib.import_module("tensorflow_text")
    registry = op_def_pb2.OpList.FromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList()))
    for_tests = vars(test_ops).keys() - {"Any"}  # That one is `typing`'s, and also a real op.
    lines = [
        f"{json.dumps(op.name)}: {json.dumps(entry(op))}"
        for op in sorted(registry.op, key=lambda op: op.name)
        if not (ELSEWHERE.search(op.name) or op.name in for_tests)
        and not any("func" in attr.type for attr in op.attr)
    ]
    print("{\n" + ",\n".join(lines) + "\n}")


if __name__ == "__main__":
    main()
