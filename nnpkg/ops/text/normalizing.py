"""Unicode's normal forms, case folding, and BERT's normalizer."""

from __future__ import annotations

import unicodedata
from functools import cache, lru_cache
from typing import Any

import nnpkg

from .._tensorflow import Array, declarer, require
from ..strings._rows import each, flat, splits_of
from ..strings._utf8 import CHARACTER, decoded, encoded
from ._config import longest, reading

ops = nnpkg.Registry()
op = declarer(ops)


@op("NormalizeUTF8", "string input", "string")
def normalize(x: Array, *, normalization_form: str) -> Array:
    form: Any = normalization_form.upper()
    require(form in ("NFC", "NFD", "NFKC", "NFKD"), f"there is no normalization_form {form!r}")
    # Invalid bytes stay as they are in TensorFlow's composed forms, and only in those.
    errors = "surrogateescape" if form.endswith("C") else "replace"
    return each(lambda text: encoded(unicodedata.normalize(form, text.decode(errors=errors))), x)


@lru_cache(maxsize=1 << 14)
def _folded(character: str) -> str:
    """Unicode's NFKC_Casefold, which repeats its three steps until nothing changes."""
    import regex

    before, text = "", character
    while text != before:
        before, text = text, unicodedata.normalize("NFKC", text).casefold()
        text = unicodedata.normalize(
            "NFKC", regex.sub(r"\p{Default_Ignorable_Code_Point}", "", text)
        )
    return text


@op("CaseFoldUTF8", "string input", "string", needs=["regex"])
def case_fold(x: Array) -> Array:
    def fold(text: bytes) -> bytes:
        if text.isascii():
            return text.lower()
        return encoded(unicodedata.normalize("NFC", "".join(map(_folded, decoded(text)))))

    return each(fold, x)


@op("FastBertNormalize", "string input_values, uint8 model", "string, int64, int64")
def bert_normalize(x: Array, model: Array, *, get_offsets: bool) -> tuple[Any, ...]:
    """Also gives the source's offset for each byte of the result, and for its end."""
    with reading(model) as config:
        trie, for_zero, pool = config.numbers(1, "I"), config.number(2), config.numbers(3, "B")

        @cache
        def replacement(character: bytes) -> bytes | None:
            end, value = (1, for_zero) if character == b"\0" else longest(trie, character) or (0, 0)
            # From the top: a bit for any change, 24 for its place in the pool, 6 for its length.
            if end < len(character) or not value >> 30 & 1:
                return None
            start = value >> 6 & 0xFFFFFF
            return bytes(pool[start : start + (value & 63)])

        texts, rows = [], []
        for text in x.flat:
            parts, offsets = [], list[int]()
            for match in CHARACTER.finditer(text):
                new = replacement(match[0])
                parts.append(match[0] if new is None else new)
                if get_offsets:
                    offsets += range(*match.span()) if new is None else [match.start()] * len(new)
            texts.append(b"".join(parts))
            rows.append([*offsets, len(text)])
    return (texts, flat(rows), splits_of(rows)) if get_offsets else (texts, [], [0] * (x.size + 1))
