"""What an execution provider is written against."""

from .runtime.graph import Graph, Group
from .runtime.opencl.provider import OpenCL
from .runtime.provider import DeviceKernel, DeviceMemory, Provider

__all__ = ["DeviceKernel", "DeviceMemory", "Graph", "Group", "OpenCL", "Provider"]
