"""The native bridge through ctypes, and views of its memory."""

from __future__ import annotations

import ctypes as c
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np

from ..spec.builtin_ops import IF, WHILE
from ..spec.errors import Error, InputError
from ..spec.model import Model
from ..spec.subgraph_calls import subgraph_calls
from ..spec.tensor import STRING, Array, Shape, decode, numpy_dtype
from .paths import native_folder

# As in native/api.h.
ACTIONS = 6
PYTHON_PREPARE, MAY_BE_DYNAMIC, MODEL_OPTIONS = 1, 2, 4
_VARIABLE = 2

_int, _size, _pointer, _text = c.c_int32, c.c_size_t, c.c_void_p, c.c_char_p


def _struct(name: str, /, **fields: Any) -> Any:
    return type(name, (c.Structure,), {"_fields_": list(fields.items())})


_Tensor = _struct(
    "Tensor", size=_size, data=_pointer, bytes=_size, count=_size, dims=c.POINTER(_int),
    rank=_int, dtype=_int, flags=_int,
)  # fmt: skip
_String = _struct("String", data=_text, size=_size)
_Host = _struct(
    "Host", size=_size, fail=c.PYFUNCTYPE(_int, _pointer, _text),
    set_shape=c.PYFUNCTYPE(_int, _pointer, _int, _int, _pointer),
    set_dynamic=c.PYFUNCTYPE(_int, _pointer, _int),
    set_strings=c.PYFUNCTYPE(_int, _pointer, _int, _pointer),
)  # fmt: skip
_Tensors = c.POINTER(c.POINTER(_Tensor))
_Node = _struct(
    "Node", size=_size, host=c.POINTER(_Host), state=_pointer, scratch=_pointer, inputs=_Tensors,
    outputs=_Tensors, num_inputs=_int, num_outputs=_int, options=_pointer, options_size=_size,
    version=_int, threads=_int,
)  # fmt: skip
_Step = _struct(
    "Step", op=_pointer, eval=_pointer, guard=_pointer, label=_text, indices=_text, options=_text,
    options_size=_size, num_nodes=_int, num_inputs=_int, num_outputs=_int, subgraph=_int,
    version=_int, flags=_int,
)  # fmt: skip
_Landmark = _struct("Landmark", name=_text, index=_int, dtype=_int)


@cache
def _library() -> Any:
    try:
        library = c.CDLL(os.path.join(native_folder(), "libbridge.so"))
    except OSError as error:
        raise Error(f"nnpkg's bridge cannot be loaded: {error}. Install nnpkg again.") from None
    for name, result, *arguments in (
        ("create", _pointer, c.py_object, c.py_object, _int),
        ("release", None, _pointer),
        ("add_subgraph", None, _pointer, _int, _int, _pointer, _int),
        ("add_call", None, _pointer, _int, _int, _int, _int, _int),
        ("set_ends", None, _pointer, _int, _pointer, _int, _int),
        ("enter", _int, _pointer, _int),
        ("copy_kernel", _pointer),
        ("unclaimed", _int, _pointer),
        ("set_text", _int, _pointer, _int, _int, _text, _size),
        ("add_step", _pointer, _pointer, _pointer),
        ("delegate", _pointer, _pointer),
        ("reset", _int, _pointer),
        ("watch", None, _pointer, _pointer, _size),
        ("forget_views", None, _pointer),
        ("take_log", _text),
        ("take_failure", _text, _pointer, _pointer),
        ("tensor", None, _pointer, _int, _int, _pointer),
        ("in_arena", _int, _pointer, _int, _int),
        ("is_static", _int, _pointer, _int),
        ("survey", None, _pointer, _pointer),
        ("surveyed", c.POINTER(_int), _pointer, _int, _pointer),
        ("observe", None, _pointer, _int, _pointer, _int),
        ("take_events", c.POINTER(c.c_int64), _pointer, _pointer),
    ):
        function = getattr(library, "nnb_" + name)
        function.restype, function.argtypes = result, arguments
    return library


class Memory(NamedTuple):
    """A tensor's place in native memory, at one moment."""

    address: int  # 0 for a dynamic output that has no shape yet.
    size: int
    shape: Shape
    type: int
    variable: bool


def _memory(tensor: Any) -> Memory:
    shape = tuple(tensor.dims[: tensor.rank]) if tensor.rank else ()
    return Memory(tensor.data or 0, tensor.bytes, shape, tensor.dtype, tensor.flags & _VARIABLE > 0)


class Loan:
    """The base of every array over native memory. While it lives, so does its `owner`."""

    def __init__(self, memory: Memory, writable: bool, owner: object) -> None:
        self.owner, self._memory, dtype = owner, memory, numpy_dtype(memory.type)
        # The protocol has no words for numpy's extension types, so those start as bytes.
        self._direct = dtype.isbuiltin == 1 and memory.type != STRING
        self.__array_interface__ = {
            "version": 3,
            "typestr": dtype.str if self._direct else "|u1",
            "shape": memory.shape if self._direct else (memory.size,),
            "data": (memory.address or id(self), not writable),
        }
        if memory.size and not memory.address:
            raise MemoryError("the engine gave a tensor no memory")

    def array(self) -> Array:
        """A view; but a copy for strings, and for types below 8 bits."""
        raw = np.asarray(self)
        return raw if self._direct else decode(raw, self._memory.type, self._memory.shape)


class NativeEntry(NamedTuple):
    op: int = 0  # An nnpkg_op, or
    eval: int = 0  # an nnfw_custom_eval.
    guard: int = 0


class Observer(NamedTuple):
    """See nnb_observe. `current` is a writable buffer of four bytes."""

    timed: bool = False
    current: Any = None
    poison: int = -1


class NodeHandle:
    """A step's nnpkg_node, with the host functions that a native kernel would call."""

    def __init__(self, address: int) -> None:
        self._address, self._node = address, _Node.from_address(address)

    @property
    def threads(self) -> int:
        return int(self._node.threads)

    def inputs(self) -> list[Memory | None]:
        tensors = self._node.inputs[: self._node.num_inputs]
        return [_memory(tensor[0]) if tensor else None for tensor in tensors]

    def output(self, index: int) -> Memory:
        return _memory(self._node.outputs[index][0])

    def watch(self, objects: Sequence[object]) -> None:
        """The caller keeps them alive for as long as it may be asked to eval."""
        addresses = np.array(list(map(id, objects)), np.uintp).tobytes()
        _library().nnb_watch(self._address, addresses, len(objects))

    def fail(self, message: str) -> None:
        self._node.host[0].fail(self._address, message.encode(errors="backslashreplace"))

    def set_shape(self, index: int, shape: Sequence[int]) -> None:
        dims = np.array(shape, np.int32).tobytes()
        self._check(self._node.host[0].set_shape(self._address, index, len(shape), dims))

    def set_dynamic(self, index: int) -> None:
        self._check(self._node.host[0].set_dynamic(self._address, index))

    def set_strings(self, index: int, strings: Sequence[bytes]) -> None:
        array = (_String * len(strings))(*((string, len(string)) for string in strings))
        self._check(self._node.host[0].set_strings(self._address, index, array))

    @staticmethod
    def _check(status: int) -> None:
        if status:
            raise Refused


class Refused(Exception):
    """The bridge refused a call, and has the reason."""


class Bridge:
    """Owns the native bridge. The engine keeps its own reference for as long as it needs one."""

    handle = 0

    def __init__(self, model: Model, threads: int) -> None:
        self._api = _library()
        self.actions: list[Callable[[], None] | None] = []
        self.raised: list[BaseException] = []
        self.handle = self._api.nnb_create(self.actions, self.raised, threads)
        for subgraph in range(model.num_subgraphs):
            first, count = int(model.tensor_bounds[subgraph]), model.num_tensors(subgraph)
            marks = [
                (model.tensor_names.bytes_of(first + at)[:4096], at, model.types[first + at])
                for at in ({0, count // 2, count - 1} if count else ())
            ]
            offered = model.is_offered(subgraph)
            array = (_Landmark * len(marks))(*marks)
            self._api.nnb_add_subgraph(self.handle, offered, count, array, len(marks))
        for row, callees in subgraph_calls(model).items():
            if (code := model.node_builtins[row]) in (IF, WHILE):
                subgraph = int(model.node_graphs[row])
                node = row - int(model.node_bounds[subgraph])
                self._api.nnb_add_call(self.handle, subgraph, node, int(code == WHILE), *callees)
            for callee in callees:
                inputs, outputs = model.graph_inputs.row(callee), model.graph_outputs.row(callee)
                ends = np.array(inputs + outputs, np.int32).tobytes()
                self._api.nnb_set_ends(self.handle, callee, ends, len(inputs), len(outputs))

    def close(self) -> None:
        handle, self.handle = self.handle, 0
        if handle:
            self._api.nnb_release(handle)

    __del__ = close

    def _get_native_delegate_pointer(self) -> int:
        """What the engine's Interpreter asks of a delegate."""
        return int(self._api.nnb_delegate(self.handle))

    def add_step(
        self,
        entry: NativeEntry,
        label: str,
        subgraph: int,
        indices: tuple[Sequence[int], Sequence[int], Sequence[int]],
        options: bytes,
        version: int,
        flags: int,
    ) -> NodeHandle:
        packed = np.array([index for part in indices for index in part], np.int32).tobytes()
        step = _Step(
            *entry,
            label.encode(),
            packed,
            options,
            len(options),
            *map(len, indices),
            subgraph,
            version,
            flags,
        )
        address = self._api.nnb_add_step(self.handle, c.addressof(step))
        if not address:
            raise Refused
        return NodeHandle(address)

    def enter(self, subgraph: int) -> bool:
        """Before it runs as a signature. True if a node has called it since it last did."""
        return bool(self._api.nnb_enter(self.handle, subgraph))

    def unclaimed(self) -> int:
        """The first step whose nodes another delegate took, or -1."""
        return int(self._api.nnb_unclaimed(self.handle))

    def set_strings(self, subgraph: int, index: int, strings: Sequence[bytes]) -> None:
        ends = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
        if ends[-1] >= 1 << 31:
            raise InputError("The strings of one input may take at most 2 GiB.")
        data = b"".join([np.append(len(strings), ends).astype("<i4").tobytes(), *strings])
        if self._api.nnb_set_text(self.handle, subgraph, index, data, len(data)):
            raise MemoryError

    def reset(self) -> bool:
        return not self._api.nnb_reset(self.handle)

    def forget_views(self) -> None:
        self._api.nnb_forget_views(self.handle)

    def take_failure(self) -> tuple[int, str] | None:
        step = _int()
        message = self._api.nnb_take_failure(self.handle, c.addressof(step))
        return None if message is None else (step.value, message.decode(errors="replace"))

    def tensor(self, subgraph: int, index: int) -> Memory:
        tensor = _Tensor()
        self._api.nnb_tensor(self.handle, subgraph, index, c.addressof(tensor))
        return _memory(tensor)

    def is_static(self, subgraph: int) -> bool:
        return bool(self._api.nnb_is_static(self.handle, subgraph))

    def in_arena(self, subgraph: int, indices: Sequence[int]) -> bool:
        return all(self._api.nnb_in_arena(self.handle, subgraph, index) for index in indices)

    def survey(self, delegate: int) -> None:
        self._api.nnb_survey(self.handle, delegate)

    def surveyed(self, subgraph: int) -> list[int]:
        count = _size()
        nodes = self._api.nnb_surveyed(self.handle, subgraph, c.addressof(count))
        return nodes[: count.value] if count.value else []

    def observe(self, observer: Observer) -> None:
        self._current = None if observer.current is None else _int.from_buffer(observer.current)
        address = None if self._current is None else c.addressof(self._current)
        self._api.nnb_observe(self.handle, observer.timed, address, observer.poison)

    def take_events(self) -> Array:
        """Rows of step, start and end, in nanoseconds of the monotonic clock."""
        count = _size()
        events = self._api.nnb_take_events(self.handle, c.addressof(count))
        return np.array(events[: 3 * count.value] if count.value else [], np.int64).reshape(-1, 3)


@cache
def array_function(name: str) -> Callable[..., bool]:
    """One of native/arrays.cc. They trust their callers for every argument but the first."""
    make = c.PYFUNCTYPE(c.py_object, _text)(("nnb_function", _library()))
    return cast(Callable[..., bool], make(name.encode()))


def copy_kernel() -> NativeEntry:
    return NativeEntry(_library().nnb_copy_kernel())


def take_engine_log() -> str:
    return str(_library().nnb_take_log().decode(errors="replace"))


def function_address(function: object) -> int | None:
    """None if it is not a C function pointer."""
    if isinstance(function, c.CFUNCTYPE(None).__mro__[1]):  # The base of them all.
        return c.cast(cast(Any, function), _pointer).value or 0
    return None


def exchange(first: str, second: str) -> bool:
    """Swaps two paths in one step. False if the system or file system cannot."""
    rename = getattr(c.CDLL(None), "renameat2", None)
    at_cwd, swap = -100, 2
    return bool(
        rename and not rename(at_cwd, os.fsencode(first), at_cwd, os.fsencode(second), swap)
    )


def leak(value: object) -> None:
    """Keeps a value from ever being destroyed, even at exit."""
    c.pythonapi.Py_IncRef(c.py_object(value))
