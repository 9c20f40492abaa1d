"""Special functions, from scipy. Where TensorFlow has another domain, it is put right."""

from types import ModuleType
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import FLOAT, Array, broadcast, declarer
from ._formulas import Formula, require_one_shape, wide

ops = nnpkg.Registry()
op = declarer(ops)


def is_pole(x: Array) -> Any:
    """Of the gamma function."""
    return (x <= 0) & (x == np.floor(x))


def igamma(sp: ModuleType, a: Array, x: Array) -> Array:
    return np.where(x == 0, 0, np.where(a > 0, sp.gammainc(a, x), np.nan))


def zeta(sp: ModuleType, x: Array, q: Array) -> Array:
    """A pole has a sign only for an even power."""
    return np.where(is_pole(q) & (x > 1) & (x % 2 != 0), np.nan, sp.zeta(x, q))


def polygamma(sp: ModuleType, n: Array, x: Array) -> Array:
    higher = (-1) ** (n + 1) * sp.gamma(n + 1) * zeta(sp, n + 1, x)
    return np.where(n == 0, digamma(sp, x), np.where((n > 0) & (n % 1 == 0), higher, np.nan))


def digamma(sp: ModuleType, x: Array) -> Array:
    return np.where(is_pole(x), np.nan, sp.digamma(x))


def betainc(sp: ModuleType, a: Array, b: Array, x: Array) -> Array:
    require_one_shape(*[each for each in (a, b, x) if each.ndim] or [x])
    return np.where((a > 0) & (b > 0), sp.betainc(a, b, x), np.nan)


def declare(name: str, inputs: str, formula: Formula | str) -> None:
    """A formula is a name in `scipy.special`, or takes that module before the inputs."""
    schema = ", ".join(f"{FLOAT} {each}" for each in inputs.split())

    @op(name, schema, "any", shape=broadcast, needs=["scipy.special"])
    def body(*given: Array) -> Any:
        import scipy.special

        if isinstance(formula, str):
            return getattr(scipy.special, formula)(*map(wide, given))
        return formula(scipy.special, *map(wide, given))


UNARY: dict[str, Formula | str] = {
    "Erfinv": "erfinv", "Ndtri": "ndtri", "Dawsn": "dawsn", "Spence": "spence",
    "Lgamma": lambda sp, x: np.where(np.isinf(x), np.inf, sp.gammaln(x)),
    "Digamma": digamma,
    "Expint": lambda sp, x: np.where(x < 0, np.nan, sp.expi(x)),
    "FresnelSin": lambda sp, x: sp.fresnel(x)[0],
    "FresnelCos": lambda sp, x: sp.fresnel(x)[1],
    "BesselI0": "i0", "BesselI1": "i1", "BesselI0e": "i0e", "BesselI1e": "i1e",
    "BesselK0": "k0", "BesselK1": "k1", "BesselK0e": "k0e", "BesselK1e": "k1e",
    "BesselJ0": "j0", "BesselJ1": "j1", "BesselY0": "y0", "BesselY1": "y1",
}  # fmt: skip
for name, formula in UNARY.items():
    declare(name, "x", formula)
declare("Igamma", "a x", igamma)
declare("Igammac", "a x", lambda sp, a, x: np.where(a > 0, sp.gammaincc(a, x), np.nan))
declare("Zeta", "x q", zeta)
declare("Polygamma", "n x", polygamma)
declare("Betainc", "a b x", betainc)
