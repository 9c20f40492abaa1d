"""An OpenCL device: its memory, its programs, and launching a kernel."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ...spec.errors import KernelError
from ...spec.tensor import Array

# One size for all launches: some drivers compile a kernel again for each.
_GROUP = 64


@cache
def _opencl() -> Any:
    try:
        import pyopencl
    except ImportError:
        raise KernelError("it needs pyopencl: run `pip install pyopencl`.") from None
    return pyopencl


@cache
def _context(wanted: str) -> Any:
    cl, devices = _opencl(), []
    try:
        for platform in cl.get_platforms():
            devices += platform.get_devices()
    except cl.Error:
        pass
    if not devices:
        raise KernelError("there is no OpenCL device. Install a driver, such as pocl-opencl-icd.")
    devices.sort(key=lambda device: not device.type & cl.device_type.GPU)
    for at, device in enumerate(devices):
        if wanted == str(at) if wanted.isdecimal() else wanted.lower() in device.name.lower():
            return cl.Context([device])
    listing = ", ".join(f"{at}: {device.name}" for at, device in enumerate(devices))
    raise KernelError(f"no device is '{wanted}'. There are {listing}.")


@lru_cache(maxsize=512)
def _program(context: Any, source: str) -> Any:
    cl = _opencl()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            # A binary from pyopencl's cache would lack the names of the arguments.
            return cl.Program(context, source).build(["-cl-kernel-arg-info"], cache_dir=False)
    except cl.Error as error:
        raise KernelError(f"its OpenCL source does not compile:\n{error}") from None


class Device:
    """A DeviceMemory. Its one queue runs commands in order."""

    def __init__(self, wanted: str) -> None:
        self.cl, self.context = _opencl(), _context(wanted)
        self.queue = self.cl.CommandQueue(self.context)

    def allocate(self, size: int) -> Any:
        return self.cl.Buffer(self.context, self.cl.mem_flags.READ_WRITE, max(size, 4))

    def upload(self, buffer: Any, array: Array) -> None:
        if array.size:
            self.cl.enqueue_copy(self.queue, buffer, array)

    def download(self, buffer: Any, array: Array) -> None:
        if array.size:
            self.cl.enqueue_copy(self.queue, array, buffer)

    def program(self, source: str) -> Any:
        return _program(self.context, source)


class Launch:
    """One kernel with its scalar arguments, which follow its buffers."""

    def __init__(
        self, device: Device, source: str, name: str, items: int, scalars: Sequence[Any] | None
    ) -> None:
        """Our own kernels take the number of items first, and return beyond it."""
        if items >= 1 << 31:
            raise KernelError("a tensor has more than 2^31 elements.")
        self.device, self.items, self.exact = device, items, scalars is None
        self.kernel = device.cl.Kernel(device.program(source), name)
        self.scalars: list[Any] = [
            np.float32(value) if isinstance(value, float) else np.int32(value)
            for value in (() if scalars is None else (items, *scalars))
        ]
        self._bound: Sequence[Any] = ()

    def __call__(self, buffers: Sequence[Any]) -> None:
        if not self.items:
            return
        if len(buffers) != len(self._bound) or any(
            a is not b for a, b in zip(buffers, self._bound)
        ):
            for at, argument in enumerate((*buffers, *self.scalars)):
                self.kernel.set_arg(at, argument)
            self._bound = buffers
        sizes = (
            ((self.items,), None)
            if self.exact
            else ((-(-self.items // _GROUP) * _GROUP,), (_GROUP,))
        )
        self.device.cl.enqueue_nd_range_kernel(self.device.queue, self.kernel, *sizes)
