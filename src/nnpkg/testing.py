"""Checks for the authors of kernels and providers."""

from .tools.conformance import check_provider
from .tools.opcheck import opcheck

__all__ = ["check_provider", "opcheck"]
