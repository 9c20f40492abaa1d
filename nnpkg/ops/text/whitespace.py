"""TensorFlow Text's ops."""

import re
from typing import Any

import numpy as np

import nnpkg

ops = nnpkg.Registry()

# Unicode's White_Space. Python's own \s takes four control characters more.
_TOKEN = re.compile(r"[\S\x1c-\x1f]+")


@ops.op("tftext:WhitespaceTokenizer", version=1, schema="(string text) -> (string)", dynamic=True)
def whitespace_tokenizer(text: Any) -> Any:
    """Adds an axis of tokens, padded with empty strings."""
    rows = [_TOKEN.findall(item.decode(errors="surrogateescape")) for item in text.flat]
    tokens = np.full((len(rows), max(map(len, rows), default=0)), b"", object)
    for target, row in zip(tokens, rows):
        target[: len(row)] = [token.encode(errors="surrogateescape") for token in row]
    return tokens.reshape(*text.shape, tokens.shape[1])
