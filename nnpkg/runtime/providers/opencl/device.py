"""An OpenCL device: its memory, its programs, and launching a kernel."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ....spec.errors import KernelError
from ....spec.tensor import Array

# One size for all launches: some drivers compile a kernel again for each.
_GROUP = 64
MAX_ELEMENTS = (1 << 31) - _GROUP  # Kernels count in int, up to the end of the last group.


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
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):  # A driver without its hardware must not hide the others.
                devices += platform.get_devices()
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
    cl, flags = _opencl(), ["-cl-kernel-arg-info"]
    # Otherwise a GPU's 21 / 7 may be just under 3, which FLOOR makes 2.
    if context.devices[0].single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        flags.append("-cl-fp32-correctly-rounded-divide-sqrt")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            # A binary from pyopencl's cache would lack the names of the arguments.
            return cl.Program(context, source).build(flags, cache_dir=False)
    except cl.Error as error:
        raise KernelError(f"its OpenCL source does not compile:\n{error}") from None


def check_elements(count: int) -> None:
    if count > MAX_ELEMENTS:
        raise KernelError(
            f"a tensor has {count} elements, and the kernels reach {MAX_ELEMENTS}. "
            "Use smaller inputs, or run without this provider."
        )


class Device:
    """A DeviceMemory. Its one queue runs commands in order."""

    def __init__(self, wanted: str) -> None:
        self.cl, self.context = _opencl(), _context(wanted)
        self.queue = self.cl.CommandQueue(self.context)
        self.hardware = hardware = self.context.devices[0]
        self.pointer_bytes: int = hardware.address_bits // 8
        self.max_argument_bytes: int = hardware.max_parameter_size
        self.max_buffer_bytes: int = hardware.max_mem_alloc_size
        self.max_group: int = min(hardware.max_work_group_size, hardware.max_work_item_sizes[0])

    def takes_arguments(self, buffers: int, scalars: int) -> bool:
        """Whether a kernel may have that many buffers and 4-byte scalars."""
        return buffers * self.pointer_bytes + scalars * 4 <= self.max_argument_bytes

    def allocate(self, size: int) -> Any:
        if size > self.max_buffer_bytes:
            raise KernelError(
                f"a tensor needs {size} bytes, and the device's largest buffer has "
                f"{self.max_buffer_bytes}. Use smaller inputs, or run without this provider."
            )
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
        """Our own kernels take the number of items first, and return beyond it.

        A user's kernel has None for `scalars`, and runs exactly `items` times.
        """
        check_elements(items)
        self.device, self.items = device, items
        self.kernel = device.cl.Kernel(device.program(source), name)
        self._sizes = self._exact_sizes() if scalars is None else self._padded_sizes()
        self.scalars: list[Any] = [
            np.float32(value) if isinstance(value, float) else np.int32(value)
            for value in (() if scalars is None else (items, *scalars))
        ]
        self._bound: Sequence[Any] = ()

    def _group_info(self, key: str) -> Any:
        code = getattr(self.device.cl.kernel_work_group_info, key)
        return self.kernel.get_work_group_info(code, self.device.hardware)

    def _largest_group(self) -> int:
        """A kernel that needs many registers has a lower limit than its device."""
        return int(min(self.device.max_group, self._group_info("WORK_GROUP_SIZE")))

    def _padded_sizes(self) -> tuple[Any, Any]:
        group = min(_GROUP, self._largest_group())
        return (-(-self.items // group) * group,), (group,)

    def _exact_sizes(self) -> tuple[Any, Any]:
        group, *others = self._group_info("COMPILE_WORK_GROUP_SIZE")
        if not group:
            return (self.items,), None
        if others != [1, 1] or self.items % group or group > self._largest_group():
            raise KernelError(
                f"its reqd_work_group_size must be (N, 1, 1), where N divides the output's "
                f"{self.items} elements and is at most {self._largest_group()}."
            )
        return (self.items,), (group,)

    def __call__(self, buffers: Sequence[Any]) -> None:
        if not self.items:
            return
        if len(buffers) != len(self._bound) or any(
            a is not b for a, b in zip(buffers, self._bound)
        ):
            for at, argument in enumerate((*buffers, *self.scalars)):
                self.kernel.set_arg(at, argument)
            self._bound = buffers
        self.device.cl.enqueue_nd_range_kernel(self.device.queue, self.kernel, *self._sizes)
