import numpy as np

from oracle.calls import call, cases

WIDE = ("float32", "float64")
POINTS = np.array([0, 0.01, 0.3, 0.5, 0.99, 1, 2, 3.7, 9, -0.4, -1, -2.5, -3, np.nan])
BESSELS = [f"Bessel{kind}{order}" for kind in "IJKY" for order in "01"]
BESSELS += [f"Bessel{kind}{order}e" for kind in "IK" for order in "01"]


@cases
def one_input(rng):
    for op in ("Lgamma", "Digamma", *BESSELS):
        # TensorFlow's K and Y give the largest float or NaN, by no rule, where they have no value.
        x = POINTS[POINTS > 0] if op[6:7] in ("K", "Y") else POINTS
        for dtype in ("float16", *WIDE):
            yield call(op, x=x.astype(dtype))
    for op in ("Erfinv", "Ndtri", "Dawsn", "Expint", "FresnelCos", "FresnelSin", "Spence"):
        for dtype in WIDE:
            yield call(op, x=POINTS.astype(dtype))
    for op in ("Lgamma", "Digamma"):
        yield call(op, x=np.float32([np.inf, -np.inf]))
        yield call(op, x=np.float32([]))


@cases
def more_inputs(rng):
    for dtype in WIDE:
        x = POINTS.astype(dtype)
        yield call("Igamma", a=x[:, None], x=x)
        yield call("Igammac", a=x[:, None], x=x)
        yield call("Zeta", x=np.array([[0.5], [1], [1.5], [2], [3], [4]], dtype), q=x)
        yield call("Polygamma", a=np.array([[0], [1], [2], [3], [1.5], [-1]], dtype), x=x)
        a, b, at = np.meshgrid(*[np.array([-1, 0, 0.3, 1, 4], dtype)] * 3)
        yield call("Betainc", a=a, b=b, x=at)
        yield call("Betainc", a=np.array(2, dtype), b=np.array(0.5, dtype), x=x)
    yield call("Betainc", a=x[:2], b=x[:1], x=x[:2]).fails()
    yield call("Igamma", a=x[:2], x=x[:3]).fails()
