"""Runs a FillFrom package with the app's own eval function: python app.py PKG."""

import sys
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

import nnpkg


def fill_from(params: Any, userdata: bytearray) -> None:
    options = flexbuffers.Loads(userdata)
    x, y = params.inputs[0].allocation, params.outputs[0].allocation
    if not 0 <= options["idx"] < x.size:
        raise IndexError("idx is out of range")
    y[...] = x
    y.flat[options["idx"] :] = options["val"]


if __name__ == "__main__":
    # No trust is needed: the app's kernel comes before the package's.
    with nnpkg.Session(sys.argv[1]) as session:
        info = nnpkg.CustomKernelRegistrationInfo(eval_function=fill_from)
        session.register_custom_op_info("FillFrom", info)
        (result,) = session.run([np.arange(1, 11, dtype=np.float32)])
    print(*result)
