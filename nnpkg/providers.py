"""What an execution provider is written against."""

from .runtime.planning.graph import Graph, Group
from .runtime.providers.opencl.provider import OpenCL
from .runtime.providers.provider import DeviceKernel, DeviceMemory, Provider

__all__ = ["DeviceKernel", "DeviceMemory", "Graph", "Group", "OpenCL", "Provider"]
