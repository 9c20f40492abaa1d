"""onert through its C API: its Python binding cannot register a custom op."""

import ctypes
import importlib.util
import os
from pathlib import Path

import numpy as np


class Onert:
    """Float32 packages with one input and one output."""

    def __init__(self, package, output_shape, kernels=None):
        folder = Path(importlib.util.find_spec("onert").origin).parent
        self._library = ctypes.CDLL(str(folder / "native/libonert.so"))
        self._session = ctypes.c_void_p()
        assert self._library.nnfw_create_session(ctypes.byref(self._session)) == 0
        for op, function in (kernels or {}).items():
            info = ctypes.cast(function, ctypes.c_void_p)
            self._call("register_custom_op_info", op.encode(), ctypes.byref(info))
        self._call("load_model_from_file", os.fsencode(package))
        self._call("prepare")
        self.output = np.empty(output_shape, np.float32)
        self._bind("set_output", self.output)

    def _call(self, name, *arguments):
        assert getattr(self._library, f"nnfw_{name}")(self._session, *arguments) == 0, name

    def _bind(self, name, array):
        self._call(name, 0, 0, ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes))

    def set_input(self, array):
        self._input = array
        self._bind("set_input", array)

    def run(self):
        self._call("run")
        return self.output
