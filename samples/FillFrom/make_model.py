"""Writes FillFrom.tflite: one custom node on float32[10], with idx=3 and val=1.1."""

import argparse
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers


def build(op: str, options: dict[str, object], size: int = 10) -> bytes:
    def tensor(name: str) -> schema.TensorT:
        return schema.TensorT(shape=[size], type=schema.TensorType.FLOAT32, name=name)

    custom = schema.BuiltinOperator.CUSTOM
    node = schema.OperatorT(inputs=[0], outputs=[1], customOptions=flexbuffers.Dumps(options))
    graph = schema.SubGraphT(
        tensors=[tensor("input"), tensor("output")], inputs=[0], outputs=[1], operators=[node]
    )
    code = schema.OperatorCodeT(deprecatedBuiltinCode=custom, builtinCode=custom, customCode=op)
    model = schema.ModelT(
        version=3, operatorCodes=[code], subgraphs=[graph], buffers=[schema.BufferT()]
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", default=Path("FillFrom.tflite"))
    parser.add_argument("--idx", type=int, default=3)
    parser.add_argument("--input", type=Path, help="also write the input 1..10 to this .npy file")
    arguments = parser.parse_args()
    options = {"idx": arguments.idx, "val": float(np.float32(1.1))}
    arguments.output.write_bytes(build("FillFrom", options))
    if arguments.input:
        np.save(arguments.input, np.arange(1, 11, dtype=np.float32))
