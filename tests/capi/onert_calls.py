"""Prints the statuses and results of sequences of calls, right and wrong: onert_calls LIBRARY."""

import ctypes
import json
import random
import sys

import numpy as np

from c_api import Info, Session, buffer

NEW, LOADED, PREPARED, RUNNING, FINISHED = STATES = range(5)


class Calls:
    """Each public method makes one call on `package`, which has float32[2, 4] in and out."""

    def __init__(self, library):
        self.session, self.state = Session(on=library), NEW
        self.x, self.y = np.arange(-6, 6, dtype="f"), np.zeros(12, "f")
        self.number, self.info = ctypes.c_uint(), Info()

    def _call(self, name, *arguments, then=None):
        status = self.session.status(name, *arguments)
        if not status and then is not None:
            self.state = then
        return status

    def _number(self, name, *arguments):
        status = self._call(name, *arguments, ctypes.byref(self.number))
        return status or [self.number.value]

    def _info(self, side, index=0):
        status = self._call(f"{side}_tensorinfo", index, ctypes.byref(self.info))
        return status or [self.info.dtype, *self.info.dims[: self.info.rank]]

    def _resize(self, *shape):
        return self._call("set_input_tensorinfo", 0, ctypes.byref(Info.of(shape)))

    def table(self):
        call, register = self._call, ctypes.byref(ctypes.c_void_p(1))
        return {
            "load": lambda: call("load_model_from_file", b"package", then=LOADED),
            "load a bare model": lambda: call("load_model_from_file", b"m.tflite", then=LOADED),
            "load nothing": lambda: call("load_model_from_file", b"absent"),
            "load a folder": lambda: call("load_model_from_file", b"."),
            "load NULL": lambda: call("load_model_from_file", None),
            "register": lambda: call("register_custom_op_info", b"Op", register),
            "backends": lambda: call("set_available_backends", b"acl_cl;cpu"),
            "backends NULL": lambda: call("set_available_backends", None),
            "prepare": lambda: call("prepare", then=PREPARED),
            "input size": lambda: self._number("input_size"),
            "output size": lambda: self._number("output_size"),
            "input size NULL": lambda: call("input_size", None),
            "input info": lambda: self._info("input"),
            "output info": lambda: self._info("output"),
            "input info 1": lambda: self._info("input", 1),
            "output info 1": lambda: self._info("output", 1),
            "output info NULL": lambda: call("output_tensorinfo", 0, None),
            "input index": lambda: self._number("input_tensorindex", b"x"),
            "output index": lambda: self._number("output_tensorindex", b"y"),
            "input index unknown": lambda: self._number("input_tensorindex", b"y"),
            "input index NULL": lambda: self._number("input_tensorindex", None),
            "resize": lambda: self._resize(3, 4),
            "resize back": lambda: self._resize(2, 4),
            "resize to 0": lambda: self._resize(0, 4),
            "resize to rank 0": lambda: self._resize(),
            "resize to rank 7": lambda: self._resize(*[1] * 7),
            "resize NULL": lambda: call("set_input_tensorinfo", 0, None),
            "set input": lambda: call("set_input", 0, 0, *buffer(self.x)),
            "set input 1": lambda: call("set_input", 1, 0, *buffer(self.x)),
            "set input NULL": lambda: call("set_input", 0, 0, None, ctypes.c_size_t(4)),
            "set short input": lambda: call("set_input", 0, 0, *buffer(self.x[:7])),
            "set output": lambda: call("set_output", 0, 0, *buffer(self.y)),
            "set output 1": lambda: call("set_output", 1, 0, *buffer(self.y)),
            "set output of 8": lambda: call("set_output", 0, 0, *buffer(self.y[:8])),
            "run": lambda: call("run", then=FINISHED) or self.y[:8].tolist(),
            "run async": lambda: call("run_async", then=RUNNING),
            "await": lambda: call("await", then=FINISHED) or self.y[:8].tolist(),
            "version": lambda: self._number("query_info_u32", 0),
            "unknown query": lambda: self._number("query_info_u32", 7),
        }

    def make(self, name):
        """Leaves out the calls that crash onert."""
        crashes = (
            (self.state == NEW and " index" in name)
            or (self.state == RUNNING and name.startswith("resize"))
            or (self.state in (PREPARED, FINISHED) and name == "run async" and not self.is_ready)
        )
        return "left out" if crashes else self.table()[name]()

    @property
    def is_ready(self):
        return self.session.status("run") == 0


def sequences(names):
    ready = ["load", "prepare", "set input", "set output"]
    for start in ([], ready[:1], ready[:2], ready, [*ready, "run async"], [*ready, "run"]):
        yield from ([*start, name] for name in names)
    chance = random.Random(0)
    for _ in range(150):
        yield chance.choices([*names, *4 * ready, *4 * ["run"]], k=30)


if __name__ == "__main__":
    for sequence in sequences(list(Calls(sys.argv[1]).table())):
        calls = Calls(sys.argv[1])
        print(json.dumps([[name, calls.make(name)] for name in sequence]), flush=True)
        calls.make("await")
