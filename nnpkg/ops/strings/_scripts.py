"""The script of a character, by ICU's numbers."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np

from .._tensorflow import Array
from ._rows import each

# The ISO 15924 code of each number. A dash is for one that no character has.
_CODES = """
    Zyyy Zinh Arab Armn Beng Bopo Cher Copt Cyrl Dsrt Deva Ethi Geor Goth Grek Gujr Guru Hani Hang
    Hebr Hira Knda Kana Khmr Laoo Latn Mlym Mong Mymr Ogam Ital Orya Runr Sinh Syrc Taml Telu Thaa
    Thai Tibt Cans Yiii Tglg Hano Buhd Tagb Brai Cprt Limb Linb Osma Shaw Tale Ugar - Bugi Glag
    Khar Sylo Talu Tfng Xpeo Bali Batk - Brah Cham - - - - Egyp - - - Hmng Hung - Java Kali - -
    Lepc Lina Mand - Mero Nkoo Orkh Perm Phag Phnx Plrd - - - - - - Vaii - Xsux - Zzzz Cari - Lana
    Lyci Lydi Olck Rjng Saur Sgnw Sund - Mtei Armi Avst Cakm - Kthi Mani Phli Phlp - Prti Samr
    Tavt - - Bamu Lisu - Sarb Bass Dupl Elba Gran - - Mend Merc Narb Nbat Palm Sind Wara - - Mroo
    Nshu Shrd Sora Takr Tang - Hluw Khoj Tirh Aghb Mahj Ahom Hatr Modi Mult Pauc Sidd Adlm Bhks
    Marc Newa Osge - - - Gonm Soyo Zanb Dogr Gong Maka Medf Rohg Sogd Sogo Elym Hmnp Nand Wcho
    Chrs Diak Kits Yezi
""".split()  # noqa: SIM905
_UNKNOWN = _CODES.index("Zzzz")


@cache
def _pattern() -> Any:
    import regex

    groups = (rf"(?P<{code}>\p{{Script={code}}})" for code in _CODES if code != "-")
    return regex.compile("|".join(groups))


@lru_cache(maxsize=1 << 16)
def _script(code_point: int) -> int:
    if not 0 <= code_point <= 0x10FFFF:
        return -1
    match = _pattern().match(chr(code_point))
    return _CODES.index(match.lastgroup) if match else _UNKNOWN


def scripts(code_points: Array) -> Array:
    """-1 for what is no code point."""
    return each(_script, code_points, np.int32)
