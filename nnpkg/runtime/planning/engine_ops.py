"""The custom ops that LiteRT and XNNPACK have kernels for."""

from __future__ import annotations

import struct

from ...spec.model import Node

POOLING = ("MaxPoolingWithArgmax2D", "MaxUnpooling2D")
KV_CACHE = "odml.update_kv_cache"  # It keeps state between runs.
# The engine's wheel has these, but registers them only on request.
GENAI_OPS = (KV_CACHE, "odml.update_external_kv_cache", "odml.scaled_dot_product_attention")
ENGINE_OPS = {
    "TFLite_Detection_PostProcess", "Mfcc", "AudioSpectrogram", "NumericVerify",
    "aeq.hadamard_rotation", *GENAI_OPS,
}  # fmt: skip


def engine_has(node: Node) -> bool:
    return node.op in ENGINE_OPS and node.version == 1


def xnnpack_has(node: Node) -> bool:
    if node.op in POOLING and len(node.raw_options) >= 24:
        _, *sizes, activation = struct.unpack_from("<6i", node.raw_options)
        return sizes[:2] == sizes[2:] and sizes[:2] != [1, 1] and not activation
    return node.op == "Convolution2DTransposeBias"
