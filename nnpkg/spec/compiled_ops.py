"""Custom ops that hold code for an accelerator. A vendor's compiler puts them in a model."""

from __future__ import annotations

from typing import NamedTuple


class Accelerator(NamedTuple):
    hardware: str
    compiler: str


COMPILED_OPS = {
    "edgetpu-custom-op": Accelerator("Coral's Edge TPU", "edgetpu_compiler"),
    "ethos-u": Accelerator("Arm's Ethos-U", "Vela"),
    "NeutronGraph": Accelerator("NXP's Neutron", "neutron-converter"),
    "DISPATCH_OP": Accelerator("a vendor's accelerator", "LiteRT's compiler plugin"),
}
