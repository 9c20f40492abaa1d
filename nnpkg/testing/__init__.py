"""Checks for the authors of kernels and providers."""

from .conformance import check_provider
from .opcheck import opcheck

__all__ = ["check_provider", "opcheck"]
